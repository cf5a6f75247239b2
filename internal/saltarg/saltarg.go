// Package saltarg reads a function's arguments as Salt's commands and minions do.
//
//	arg := saltarg.Parse([]string{"ls", "timeout=5"}) // ['ls', {'__kwarg__': True, 'timeout': 5}]
//	positional, keywords := saltarg.Split(arg)
//
// Matching them to a function's parameters is left to the caller.
package saltarg

import (
	"regexp"
	"strings"

	"strait/internal/value"
	"strait/internal/yaml"
)

// marker tells a map of keyword arguments from a map that is an argument.
const marker = "__kwarg__"

var (
	keyword = regexp.MustCompile(`^([\pL_][\pL\pN_.-]*)=([^=\n].*)?\n?$`)
	jobID   = regexp.MustCompile(`^\d{20}$`)
)

// Parse turns the words of a command line into the "arg" list of a job.
func Parse(words []string) []any {
	arg, keywords := []any{}, value.MapOf(marker, true)
	for _, word := range words {
		if m := keyword.FindStringSubmatch(word); m != nil {
			keywords.Set(m[1], Value(m[2]))
		} else {
			arg = append(arg, Value(word))
		}
	}
	if keywords.Len() > 1 {
		arg = append(arg, keywords)
	}
	return arg
}

// Split divides a job's "arg" list. A text such as "k=v" is a keyword too.
func Split(arg []any) (positional []any, keywords *value.Map) {
	positional, keywords = []any{}, &value.Map{}
	for _, a := range arg {
		text, _ := a.(string)
		if m, ok := a.(*value.Map); ok && m.Get(marker) == true {
			for k, v := range m.All() {
				if k != marker {
					keywords.Set(k, v)
				}
			}
		} else if m := keyword.FindStringSubmatch(text); m != nil {
			keywords.Set(m[1], Value(m[2]))
		} else {
			positional = append(positional, a)
		}
	}
	return positional, keywords
}

// Value reads one word as YAML, unless it looks more like text that YAML would
// mangle, as a shell command often does.
func Value(word string) any {
	trimmed := strings.TrimSpace(word)
	switch {
	case word == "None":
		return nil
	case trimmed == "", trimmed == "---", trimmed == "...", word == "|", word == "!", jobID.MatchString(word),
		strings.ContainsAny(word, "\t\r\n"),
		strings.Contains(word, "_") && strings.Trim(trimmed, "0123456789_") == "":
		return word
	}
	v, err := yaml.Load([]byte(word))
	if err != nil {
		return word
	}
	hash := strings.Contains(word, "#")
	keep := false
	switch v.(type) {
	case nil, string:
		keep = hash
	case *value.Map:
		keep = !hash && word[0] != '{'
	case []any:
		keep = !hash && word[0] != '['
	case []byte:
		keep = !hash
	}
	if keep {
		return word
	}
	return v
}
