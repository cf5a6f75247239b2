// Package field reads the fields of a user's request. They come from forms as well as from JSON, so a flag, a number or a
// list may be text. A bad value gets a refusal that names its field.
package field

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/jobarg"
	"strait/internal/outputter"
	"strait/internal/pyre"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/yaml"
)

// These bound the values in a request. One of two bytes takes some 70 of memory in JSON, and several hundred in YAML.
const (
	MaxValues     = 1_000_000
	MaxYAMLValues = 100_000
)

// maxWait bounds any time that a request gives.
const maxWait = 30 * 24 * time.Hour

// IsTrue is value.Truth, but for a form's "false".
func IsTrue(v any) bool {
	const longest = 64 // of the texts that are worth parsing
	if text, ok := v.(string); ok && len(text) <= longest {
		v = jobarg.Type(text)
	}
	return value.Truth(v)
}

// Number returns a field that must be from 0 to most, or 0 if it is absent.
func Number(fields *value.Map, name string, most float64) (float64, error) {
	v := fields.Get(name)
	if !value.Truth(v) {
		return 0, nil
	}
	n, err := strconv.ParseFloat(value.Str(v), 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > most {
		return 0, refusal.Invalidf("%s must be a number from 0 to %.0f, not %.50s", name, most, value.Repr(v))
	}
	return n, nil
}

// Seconds returns a field that is a time in seconds.
func Seconds(fields *value.Map, name string) (time.Duration, error) {
	n, err := Number(fields, name, maxWait.Seconds())
	return time.Duration(n * float64(time.Second)), err
}

// Words returns a list, or a text with commas, as texts.
func Words(v any) (list []string) {
	if text, ok := v.(string); ok {
		v = value.List(strings.Split(text, ","))
	}
	for _, item := range value.AsList(v) {
		list = append(list, strings.TrimSpace(value.Str(item)))
	}
	return list
}

// TypeWords is jobarg.Parse, within the limit of a body in YAML, which is what the words are.
func TypeWords(items []any) (args []any, kwargs *value.Map, err error) {
	count := 0
	for _, item := range items {
		text, _ := item.(string)
		count += yaml.Nodes([]byte(text))
	}
	if err := CheckCount(count, MaxYAMLValues); err != nil {
		return nil, nil, err
	}
	args, kwargs = jobarg.Parse(items, nil)
	return args, kwargs, nil
}

// MatchGlobs returns a test for any of some globs. Those with no wildcard may be any number.
func MatchGlobs(patterns []string) (func(name string) bool, error) {
	const maxGlobs = 32 << 10
	var globs []pyre.Glob
	plain, size := map[string]bool{}, 0
	for _, pattern := range patterns {
		if !pyre.IsGlob(pattern) {
			plain[pattern] = true
		} else if size += len(pattern); size <= maxGlobs {
			globs = append(globs, pyre.NewGlob(pattern))
		} else {
			return nil, refusal.Invalidf("the globs come to more than %d KiB", maxGlobs>>10)
		}
	}
	return func(name string) bool {
		return plain[name] || slices.ContainsFunc(globs, func(g pyre.Glob) bool { return g.Match(name) })
	}, nil
}

// Copy returns to, with those of the fields that from has.
func Copy(to, from *value.Map, fields ...string) *value.Map {
	for _, field := range fields {
		if v, ok := from.Lookup(field); ok {
			to.Set(field, v)
		}
	}
	return to
}

// CheckCount refuses a request that has too many values.
func CheckCount(count, limit int) error {
	if count > limit {
		return refusal.New(refusal.TooLarge, "the body has more than %d values, going by its commas, colons and brackets", limit)
	}
	return nil
}

// Shorten cuts a text to some characters, and makes it safe to show.
func Shorten(text string, characters int) string {
	if len(text) > characters {
		if head := fmt.Sprintf("%.*s", characters, text); len(head) < len(text) {
			text = head + "…"
		}
	}
	return outputter.Safe(text)
}
