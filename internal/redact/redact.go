// Package redact takes join tokens and signed grains out of what is stored, shown or logged. It knows them by their
// form, so it finds them under any key and inside longer text.
//
//	redact.Text("minion join strait1_eyJzZWNyZXQi…") // minion join REDACTED-join-token-5f0c2a9e
//
// The digits are a digest of what was replaced, so that two keys of a map stay two. Nothing gets longer. A token that
// was encoded again, say in base64 or in an archive, is not found.
package redact

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// Package auth writes these forms. A token is JSON in base64, and its first field is the secret.
const (
	tokenStart = "strait1_eyJzZWNyZXQi"
	grainStart = "straitsig1."
)

// A token counts even if it is cut short, or folded within the 38 characters that hold its secret.
var credential = regexp.MustCompile(tokenStart + `(?:\s*[\w-]){12,38}[\w-]*|` + regexp.QuoteMeta(grainStart) + `[\w-]+\.\d+\.[\w-]{16,}`)

// Suspect reports whether b may hold a token or a signed grain. It is quick, allocates nothing, and works on msgpack.
func Suspect(b []byte) bool {
	return bytes.Contains(b, []byte(tokenStart)) || bytes.Contains(b, []byte(grainStart))
}

// Text returns text with a placeholder for each token and signed grain.
func Text(text string) string {
	if !strings.Contains(text, tokenStart) && !strings.Contains(text, grainStart) {
		return text
	}
	return credential.ReplaceAllStringFunc(text, placeholder)
}

func placeholder(secret string) string {
	kind := "signed-grain"
	if strings.HasPrefix(secret, tokenStart) {
		kind = "join-token"
	}
	digest := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("REDACTED-%s-%x", kind, digest[:4])
}

// Bytes is Text for bytes. It never changes b.
func Bytes(b []byte) []byte {
	if !Suspect(b) {
		return b
	}
	return []byte(Text(string(b)))
}

// NewWriter returns a writer that redacts each write by itself, which suits a log.
func NewWriter(w io.Writer) io.Writer { return writer{w} }

type writer struct{ to io.Writer }

func (w writer) Write(p []byte) (int, error) {
	if _, err := w.to.Write(Bytes(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}
