package jobarg

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"strait/internal/value"
	"strait/internal/yaml"
)

// Words undoes [Parse] and [Join]: it returns the words to type for a job's arguments. It reports false if no words give
// exactly those, as for bytes; the words are then only fit to be read.
func Words(list []any) (words []string, exact bool) {
	args, kwargs := asMinion(list)
	words, exact = []string{}, true
	add := func(prefix string, v any, wanted []any) {
		word, found := wordFor(prefix, v, wanted)
		words, exact = append(words, word), exact && found
	}
	for _, arg := range args {
		add("", arg, Join([]any{arg}, nil))
	}
	for name, v := range kwargs.All() {
		add(value.Str(name)+"=", v, Join(nil, value.MapOf(name, v)))
	}
	return words, exact
}

// asMinion is [Split], except that text of the form name=value is a keyword argument, as it is to a minion.
func asMinion(list []any) (args []any, kwargs *value.Map) {
	kwargs = &value.Map{}
	for _, item := range list {
		word, _ := item.(string)
		if name, text, isKeyword := Keyword(word); isKeyword {
			kwargs.Set(name, Type(text))
		} else {
			args = unpack(args, kwargs, item)
		}
	}
	return args, kwargs
}

// wordFor returns the plainest word for v that parses to the wanted arguments.
func wordFor(prefix string, v any, wanted []any) (word string, found bool) {
	for _, spell := range spellings {
		word = prefix + spell(v)
		if isVisible(word) && value.Equal(Join(Parse([]string{word}, nil)), wanted) {
			return word, true
		}
	}
	return strings.Trim(strconv.Quote(prefix+value.Str(v)), `"`), false
}

// spellings are the ways to write a value, the plainest first.
var spellings = []func(any) string{
	func(v any) string {
		switch v.(type) {
		case []any, *value.Map:
			return flow(v, 0)
		}
		return value.Str(v)
	},
	func(v any) string { return escapeHash(string(value.JSON(v))) },
	func(v any) string { return flow(v, 0) },
	func(v any) string { return escapeHash(flow(v, '"')) },
}

func flow(v any, quote byte) string {
	text := yaml.Dump(v, yaml.DumpOptions{Style: yaml.Flow, Width: -1, Quote: quote, ASCII: quote != 0})
	return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\n...")
}

// escapeHash hides a "#" within double quotes, since [Type] leaves a word that has one as it is.
func escapeHash(quoted string) string { return strings.ReplaceAll(quoted, "#", `\x23`) }

// isVisible reports whether a reader sees all of a word, and a text field keeps it.
func isVisible(word string) bool {
	return utf8.ValidString(word) && !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' })
}

// plainWord needs no quotes in a shell.
var plainWord = regexp.MustCompile(`^[\pL\pN_@%+=:,./` + Hidden + `-]+$`)

// Line joins words as they are typed in a POSIX shell.
func Line(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if name, text, isKeyword := Keyword(word); isKeyword && name+"="+text == word {
			quoted[i] = name + "=" + quote(text)
		} else {
			quoted[i] = quote(word)
		}
	}
	return strings.Join(quoted, " ")
}

func quote(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case strings.Contains(text, "'") && !strings.ContainsAny(text, "\"$`\\!"):
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
