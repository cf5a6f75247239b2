package textfile

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CurlyQuotes are what word processors make of quotes. YAML and shells take them for part of the text.
const CurlyQuotes = "‘’‚“”„«»"

// TrimStray removes the blanks, quotes and invisible characters around a name.
func TrimStray(name string) string {
	return strings.TrimFunc(name, func(r rune) bool {
		return unicode.IsSpace(r) || isInvisible(r) || strings.ContainsRune(CurlyQuotes+"'\"`´", r)
	})
}

// isInvisible reports whether r is such as a byte order mark or a zero-width space.
func isInvisible(r rune) bool { return unicode.Is(unicode.Cf, r) }

// Entries returns the lines of a saved list that are neither blank nor comments, without the blanks and invisible
// characters around them. Its error continues a sentence that starts with the file's name.
func Entries(saved []byte) (entries []string, err error) {
	text := string(Decode(saved))
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("is not text, or is UTF-16 without a byte order mark; save it as UTF-8")
	}
	savedAsUTF8 := utf8.Valid(saved)
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || isInvisible(r) })
		if line == "" || line[0] == '#' {
			continue
		}
		// ASCII that is appended to UTF-16 reads as characters from U+0900 on.
		if !savedAsUTF8 && strings.ContainsFunc(line, func(r rune) bool { return r >= '\u0900' }) {
			return nil, errors.New("is not UTF-8, and has a line that seems to be in another encoding than the rest, " +
				"as after appending to UTF-16 with >>; save it as UTF-8, and check its last lines")
		}
		entries = append(entries, line)
	}
	return entries, nil
}
