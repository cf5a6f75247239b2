package lab

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// UTF16 returns text as Windows PowerShell writes it: in UTF-16, after a byte order mark.
func UTF16(text string) string {
	var saved []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		saved = binary.LittleEndian.AppendUint16(saved, unit)
	}
	return string(saved)
}

// Saved returns text in the forms that editors and shells save it in, by name.
func Saved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{"plain": text, "BOM and CRLF": "\ufeff" + crlf, "UTF-16": UTF16(crlf)}
}

// SavedPEM is Saved for keys and certificates, which may also be copied out of YAML with their indentation.
func SavedPEM(text string) map[string]string {
	forms := Saved(text)
	forms["indented"] = "    " + strings.ReplaceAll(text, "\n", "\n    ")
	return forms
}
