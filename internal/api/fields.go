package api

import (
	"math"
	"strconv"
	"strings"
	"time"

	"strait/internal/jobarg"
	"strait/internal/value"
)

// Fields come from forms as well as from JSON, so these read a flag, a number or a list from text too.

// isTrue is value.Truth, but for a form's "false".
func isTrue(v any) bool {
	if text, ok := v.(string); ok {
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

// copyFields returns to, with those of the fields that from has.
func copyFields(to, from *value.Map, fields ...string) *value.Map {
	for _, field := range fields {
		if v, ok := from.Lookup(field); ok {
			to.Set(field, v)
		}
	}
	return to
}
