package program

import (
	"strings"
	"testing"
)

func FuzzSplitUndoesQuoting(f *testing.F) {
	f.Add("it's", `a "b" \c`)
	f.Add("", "\n")
	f.Add("a|b", "$HOME")
	f.Fuzz(func(t *testing.T, a, b string) {
		a, b = strings.ToValidUTF8(a, ""), strings.ToValidUTF8(b, "")
		_, _ = Split(a, "")
		line := "'" + strings.ReplaceAll(a, "'", `'\''`) + `' "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(b) + `"`
		if words, err := Split(line, ShellOnly); len(words) != 2 || words[0] != a || words[1] != b {
			t.Errorf("%q gave %q, %v", line, words, err)
		}
		if _, err := Split(line+" | c", ShellOnly); err == nil {
			t.Errorf("a pipe is taken after %q", line)
		}
	})
}
