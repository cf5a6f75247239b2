package wire

import (
	"bytes"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestReplaceText(t *testing.T) {
	with := func(text string) []byte {
		return Marshal(value.MapOf(text, []any{text, 97, []byte(text), 1.5, nil}, "n", value.MapOf(97, "x"+text)))
	}
	long := strings.Repeat("a", 300)
	shorten := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(long), []byte("b")) }
	if got := ReplaceText(with(long), shorten); !bytes.Equal(got, with("b")) {
		t.Errorf("got %q", got)
	}
}

func FuzzReplaceTextKeepsTheValue(f *testing.F) {
	f.Add(Marshal(value.MapOf("a", []any{"b", []byte("c"), 300})))
	f.Add([]byte("\xda\x01"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		after, errAfter := Unmarshal(ReplaceText(packed, bytes.Clone))
		if before, err := Unmarshal(packed); err == nil && (errAfter != nil || !bytes.Equal(Marshal(before), Marshal(after))) {
			t.Errorf("%v became %v, %v", before, after, errAfter)
		}
	})
}
