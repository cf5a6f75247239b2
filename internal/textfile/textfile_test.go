package textfile

import (
	"io"
	"strings"
	"testing"
)

func TestSavedFormsGiveOneText(t *testing.T) {
	for name, saved := range map[string]string{
		"UTF-8":          "é\n",
		"UTF-8 with BOM": "\ufeffé\n",
		"UTF-16LE":       "\xff\xfe\xe9\x00\n\x00",
		"UTF-16BE":       "\xfe\xff\x00\xe9\x00\n",
	} {
		streamed, err := io.ReadAll(NewReader(strings.NewReader(saved)))
		if got := Decode([]byte(saved)); string(got) != "é\n" || string(streamed) != "é\n" || err != nil {
			t.Errorf("%s: decoded %q, streamed %q, %v", name, got, streamed, err)
		}
	}
}
