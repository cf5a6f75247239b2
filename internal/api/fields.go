package api

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/jobarg"
	"strait/internal/pyre"
	"strait/internal/value"
	"strait/internal/yaml"
)

// Fields come from forms as well as from JSON, so these read a flag, a number or a list from text too.

// isTrue is value.Truth, but for a form's "false".
func isTrue(v any) bool {
	const longest = 64 // of the texts that are worth parsing
	if text, ok := v.(string); ok && len(text) <= longest {
		v = jobarg.Type(text)
	}
	return value.Truth(v)
}

func number(fields *value.Map, name string, most float64) (float64, error) {
	v := fields.Get(name)
	if !value.Truth(v) {
		return 0, nil
	}
	n, err := strconv.ParseFloat(value.Str(v), 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > most {
		return 0, invalid("%s must be a number from 0 to %.0f, not %.50s", name, most, value.Repr(v))
	}
	return n, nil
}

func seconds(fields *value.Map, name string) (time.Duration, error) {
	n, err := number(fields, name, maxWait.Seconds())
	return time.Duration(n * float64(time.Second)), err
}

// words returns a list, or a text with commas, as texts.
func words(v any) (list []string) {
	if text, ok := v.(string); ok {
		v = value.List(strings.Split(text, ","))
	}
	for _, item := range value.AsList(v) {
		list = append(list, strings.TrimSpace(value.Str(item)))
	}
	return list
}

// typeWords is jobarg.Parse, within the limit of a body in YAML, which is what the words are.
func typeWords(items []any) (args []any, kwargs *value.Map, err error) {
	count := 0
	for _, item := range items {
		text, _ := item.(string)
		count += yaml.Nodes([]byte(text))
	}
	if err := checkValues(count, maxYAMLValues); err != nil {
		return nil, nil, err
	}
	args, kwargs = jobarg.Parse(items, nil)
	return args, kwargs, nil
}

// matchGlobs returns a test for any of some globs. Those with no wildcard may be any number.
func matchGlobs(patterns []string) (func(name string) bool, error) {
	const maxGlobs = 32 << 10
	var globs []pyre.Glob
	plain, size := map[string]bool{}, 0
	for _, pattern := range patterns {
		if !pyre.IsGlob(pattern) {
			plain[pattern] = true
		} else if size += len(pattern); size <= maxGlobs {
			globs = append(globs, pyre.NewGlob(pattern))
		} else {
			return nil, invalid("the globs come to more than %d KiB", maxGlobs>>10)
		}
	}
	return func(name string) bool {
		return plain[name] || slices.ContainsFunc(globs, func(g pyre.Glob) bool { return g.Match(name) })
	}, nil
}

// copyFields returns to, with those of the fields that from has.
func copyFields(to, from *value.Map, fields ...string) *value.Map {
	for _, field := range fields {
		if v, ok := from.Lookup(field); ok {
			to.Set(field, v)
		}
	}
	return to
}
