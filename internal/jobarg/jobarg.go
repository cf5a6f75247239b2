// Package jobarg gives the words of a command line the types that Salt gives them, and packs a job's arguments.
//
//	args, kwargs := jobarg.Parse([]string{"nginx", "port=8080", "tags=[a, b]"}, nil)
//	list := jobarg.Join(args, kwargs) // ['nginx', {'__kwarg__': True, 'port': 8080, 'tags': ['a', 'b']}]
//	args, kwargs = jobarg.Split(list)
//
// Matching arguments to a function's parameters is left to whoever has the function.
package jobarg

import (
	"errors"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"strait/internal/value"
	"strait/internal/yaml"
)

// marker is the key that tells a map of keyword arguments from a map that is an argument.
const marker = "__kwarg__"

// jidDigits is the length of a job id.
const jidDigits = 20

// aliasGrowth bounds what YAML's aliases may add to a word, which stays text if they would add more.
const aliasGrowth = 8

// Parse sorts items into positional and keyword arguments, and types those that are text. Items that came through an
// API may have types already, and may include packed keyword arguments. Keywords in noParse keep their text.
func Parse[T any](items []T, noParse []string) (args []any, kwargs *value.Map) {
	args, kwargs = []any{}, &value.Map{}
	for _, item := range value.List(items) {
		word, isText := item.(string)
		name, text, isKeyword := Keyword(word)
		switch {
		case !isText:
			args = unpack(args, kwargs, item)
		case !isKeyword:
			args = append(args, Type(word))
		case slices.Contains(noParse, name):
			kwargs.Set(name, text)
		default:
			kwargs.Set(name, Type(text))
		}
	}
	return args, kwargs
}

// Join packs arguments into the one list that a job carries. A number as long as a job id becomes text again, since
// it may not fit the wire's integers.
func Join(args []any, kwargs *value.Map) []any {
	list := make([]any, 0, len(args)+1)
	for _, arg := range args {
		switch arg.(type) {
		case int64, *big.Int:
			if digits := value.Str(arg); len(digits) == jidDigits {
				arg = digits
			}
		}
		list = append(list, arg)
	}
	if kwargs.Len() == 0 {
		return list
	}
	packed := value.MapOf(marker, true)
	packed.Update(kwargs)
	return append(list, packed)
}

// Split undoes [Join]. It leaves text as it is.
func Split(list []any) (args []any, kwargs *value.Map) {
	args, kwargs = []any{}, &value.Map{}
	for _, item := range list {
		args = unpack(args, kwargs, item)
	}
	return args, kwargs
}

// unpack adds item to kwargs if it is packed keyword arguments, and otherwise to args.
func unpack(args []any, kwargs *value.Map, item any) []any {
	m, _ := item.(*value.Map)
	if !m.Has(marker) {
		return append(args, item)
	}
	rest := m.Copy()
	rest.Delete(marker)
	if m.Get(marker) != true {
		return append(args, rest)
	}
	kwargs.Update(rest)
	return args
}

// The value is one line; one newline after it is dropped.
var keywordForm = regexp.MustCompile(`^([\pL\p{Nl}\p{No}_][\pL\pN_.-]*)=([^=\n][^\n]*)?\n?$`)

// Keyword splits a word of the form name=text. "a==b" and a value of several lines are not keywords.
func Keyword(word string) (name, text string, ok bool) {
	m := keywordForm.FindStringSubmatch(word)
	if m == nil {
		return "", "", false
	}
	return m[1], m[2], true
}

// Type reads a word as YAML, unless that would lose something that was typed: a list or a map needs its brackets, and
// text with a "#" or a line break, digits with underscores, and whatever is not valid YAML all stay as they are.
func Type(word string) any {
	v, _ := TypeAsMinion(word)
	return v
}

// TypeAsMinion is [Type], and reports false if the word stays text here only for a limit that a minion does not have.
func TypeAsMinion(word string) (_ any, same bool) {
	if word == "None" {
		return nil, true
	}
	if staysText(word) {
		return word, true
	}
	v, err := yaml.LoadWithin([]byte(word), aliasGrowth*len(word))
	if fault, ok := errors.AsType[*yaml.Error](err); ok {
		return word, !fault.Limit
	}
	var keep bool
	switch comment := strings.Contains(word, "#"); v.(type) {
	case nil, string:
		keep = !comment
	case []any:
		keep = comment || word[0] == '['
	case *value.Map:
		keep = comment || word[0] == '{'
	case []byte:
		keep = comment
	default:
		keep = true
	}
	if !keep {
		return word, true
	}
	return v, true
}

func staysText(word string) bool {
	bare := strings.TrimFunc(word, unicode.IsSpace)
	return bare == "" || bare == "---" || bare == "..." || word == "|" || word == "!" ||
		strings.Contains(bare, "_") && strings.Trim(bare, "0123456789_") == "" ||
		strings.ContainsAny(word, "\t\r\n")
}
