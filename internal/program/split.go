package program

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// ShellOnly is the characters that only a shell could carry out.
const ShellOnly = "|&;<>`$"

// Split divides a line into words as a POSIX shell would, expanding nothing. A character of refused must be quoted. On
// Windows a backslash is part of a path, and escapes nothing.
func Split(line, refused string) ([]string, error) {
	words := []string{}
	var word strings.Builder
	var quote rune
	var inWord, escaped bool
	for _, r := range line + " " {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'' && os.PathSeparator != '\\':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote, inWord = r, true
		case strings.ContainsRune(refused, r):
			return nil, fmt.Errorf("%q needs a shell, and programs run without one; quote it, or move the line to a script", r)
		case !strings.ContainsRune(" \t\r\n", r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if inWord {
		return nil, errors.New("the line ends inside quotes, or after a backslash")
	}
	return words, nil
}
