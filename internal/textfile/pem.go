package textfile

import (
	"bytes"
	"os"
	"regexp"
)

// lineBreak matches the end of a line and the indentation of the next, in which a byte order mark is left where two
// files were joined.
var lineBreak = regexp.MustCompile(`(\r\n?|\n)[ \t\x{FEFF}]*`)

// ReadPEM is [Read] for a file of keys or certificates. See [DecodePEM].
func ReadPEM(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	return DecodePEM(raw), err
}

// DecodePEM is [Decode] for keys and certificates. It also removes the indentation that a block keeps when it is copied
// out of YAML or a web page. Data without a PEM block, such as DER, is returned as it is.
func DecodePEM(raw []byte) []byte {
	text := Decode(raw)
	if !bytes.Contains(text, []byte("-----BEGIN ")) {
		return raw
	}
	return lineBreak.ReplaceAll(bytes.TrimLeft(text, " \t"), []byte("\n"))
}
