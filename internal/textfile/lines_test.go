package textfile

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestEntriesAreWhatWasMeantOrAnError(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		saved, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		return saved
	}
	for saved, want := range map[string]string{
		"a\n\ufeffbad1\n":          "a bad1",
		"a\n\ufeff# note\nbad1":    "a bad1",
		"a\nbad1\u200b \u2060\r\n": "a bad1",
		"# caf\xe9\nbad1\n":        "bad1",
		"主机1\n":                    "主机1",
		utf16(unicode.LittleEndian, "# 主机\r\nmüller\r\n"):                              "müller",
		utf16(unicode.LittleEndian, "a\r\n") + utf16(unicode.LittleEndian, "bad1\r\n"): "a bad1",

		utf16(unicode.LittleEndian, "a\r\n") + "bad1\n":  "",
		utf16(unicode.LittleEndian, "a\r\n") + "bad12\n": "",
		utf16(unicode.BigEndian, "a\r\n") + "bad12\n":    "",
		"a\n" + utf16(unicode.LittleEndian, "bad1\r\n"):  "",
		"m\xfcller\n": "",
	} {
		entries, err := Entries([]byte(saved))
		if got := strings.Join(entries, " "); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", saved, got, err, want)
		}
	}
}
