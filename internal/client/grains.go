package client

import (
	"fmt"
	"regexp"
	"strings"

	"strait/internal/jobarg"
	"strait/internal/textfile"
	"strait/internal/yaml"
)

// maxAliased bounds the bytes that aliases may add to the YAML of a grain or of rights.
const maxAliased = 1 << 20

// curlyQuoted matches a curly quote where YAML would take a straight one to start a text.
var curlyQuoted = regexp.MustCompile(`(^|[\[{,:])\s*[` + textfile.CurlyQuotes + `]`)

// ParseGrain returns the value of a trusted grain as a user has typed it, on the command line or in the console.
func ParseGrain(key, text string) (any, error) {
	if strings.ContainsAny(key, textfile.CurlyQuotes) || curlyQuoted.MatchString(text) {
		return nil, fmt.Errorf("%s=%s has curly quotes, which would be taken for part of it; write ' instead", key, text)
	}
	if !IsDelimited(text) {
		return jobarg.Type(text), nil
	}
	v, err := yaml.LoadWithin([]byte(text), maxAliased) // salt would take a slip for text
	if err != nil {
		return nil, fmt.Errorf("the value of %s is not YAML: %w", key, err)
	}
	return v, nil
}

// IsDelimited reports whether the text of a grain starts as a list, a map or quoted text does.
func IsDelimited(text string) bool { return strings.IndexAny(text, `[{"'`) == 0 }
