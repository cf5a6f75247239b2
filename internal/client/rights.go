package client

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/yaml"
)

// bareRights are words with commas or line breaks between them. They are not read as YAML, which takes no bare @jobs.
var bareRights = regexp.MustCompile(`^[^\s[{#]\S*((, *| *\r?\n\s*)[^\s#]\S*)*$`)

// yamlLine matches a line that is one word, but starts a document or a map.
var yamlLine = regexp.MustCompile(`(?m)(^---|:)\s*\n`)

// ParseRights returns the entries of a list of rights as a user has typed it: as bare words, or else as YAML.
func ParseRights(text string) ([]any, error) {
	words := strings.TrimSpace(text)
	if bareRights.MatchString(words) && !yamlLine.MatchString(words) {
		var entries []any
		for word := range strings.FieldsSeq(strings.ReplaceAll(words, ",", " ")) {
			entries = append(entries, textfile.TrimStray(word))
		}
		return entries, nil
	}
	entries, err := LoadRights(text)
	for _, entry := range entries {
		if name, _ := entry.(string); strings.ContainsFunc(name, unicode.IsSpace) { // YAML has joined some words
			return nil, fmt.Errorf("%.100q is not one function or right; put commas or line breaks between them", name)
		}
	}
	return entries, err
}

// LoadRights returns the entries of a list of rights in YAML.
func LoadRights(text string) ([]any, error) {
	loaded, err := yaml.LoadWithin([]byte(text), maxAliased)
	if err != nil {
		return nil, fmt.Errorf("%w; in YAML, what starts with @ or * needs quotes", err)
	}
	return value.AsList(loaded), nil
}
