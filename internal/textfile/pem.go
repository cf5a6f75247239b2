package textfile

import (
	"bytes"
	"os"
	"regexp"
)

// A byte order mark starts a line where two files were joined.
var indentation = regexp.MustCompile(`(?m)^[ \t\x{FEFF}]+`)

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
	return indentation.ReplaceAll(text, nil)
}
