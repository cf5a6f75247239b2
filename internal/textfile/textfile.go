// Package textfile reads the text that people write, as their editors and shells save it.
//
//	text, err := textfile.Read("autoreject.conf")
//
// A byte order mark says whether the text is UTF-8 or UTF-16, and is dropped. Text without one is left as it is.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a file, in UTF-8.
func Read(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	return Decode(raw), err
}

// Decode returns saved text in UTF-8.
func Decode(raw []byte) []byte {
	text, _, _ := transform.Bytes(decoder(), raw) // the decoders replace what they cannot read, and never fail
	return text
}

// NewReader is Decode for a stream, such as standard input.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }
