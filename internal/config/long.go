package config

import (
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// ParseLong is [Parse] for a text that may have many thousands of [[key]] tables, which go to the field tables of into.
// It has the same results and errors, and is about thirty times as fast if those tables are plain: they have only bare
// keys, strings without escapes, lists of those, decimal numbers and booleans. The library reads all else.
func ParseLong[T any](path string, raw []byte, into any, key string, tables *[]T) (*File, error) {
	text := decodeText(raw)
	plain, rest, ok := cutPlainTables[T](text, key)
	if !ok {
		return Parse(path, raw, into)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	f := &File{name: path, dir: dir, into: reflect.TypeOf(into)}
	if rest != "" && (f.decode(rest, into) != nil || f.Has(key)) {
		return Parse(path, raw, into) // whose error has the right line
	}
	if f.remember(text); plain != nil {
		*tables = plain
	}
	return f, nil
}

// cutPlainTables returns the [[key]] tables of text, and the other lines that say something. It reports false at
// anything in those tables that it does not know to be valid.
func cutPlainTables[T any](text, key string) (tables []T, rest string, ok bool) {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isControl) {
		return nil, "", false
	}
	header, fields := "[["+key+"]]", plainFields(reflect.TypeFor[T]())
	if n := strings.Count(text, header); n > 0 {
		tables = make([]T, 0, n)
	}
	var others strings.Builder
	for s := (plainScanner{text}); s.more(); {
		if !s.take(header) {
			others.WriteString(s.line())
			others.WriteByte('\n')
			continue
		}
		tables = append(tables, *new(T))
		if !s.endLine() || !s.table(reflect.ValueOf(&tables[len(tables)-1]).Elem(), fields) {
			return nil, "", false
		}
	}
	if len(tables) == 0 {
		tables = nil
	}
	// In a string of several lines, what looks like a header or a comment is not one.
	rest = others.String()
	return tables, rest, !strings.Contains(rest, `"""`) && !strings.Contains(rest, `'''`)
}

func isControl(r rune) bool { return r < ' ' && r != '\t' && r != '\n' || r == 0x7f }

var plainFieldsByType sync.Map

// plainFields returns where the tagged fields of a struct are, by key.
func plainFields(t reflect.Type) map[string][]int {
	known, _ := plainFieldsByType.Load(t)
	if found, ok := known.(map[string][]int); ok {
		return found
	}
	found := map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("toml"); key != "" && key != "-" && field.IsExported() {
			found[key] = field.Index
		}
	}
	plainFieldsByType.Store(t, found)
	return found
}

// A plainScanner reads the plain part of TOML. Each method that reports false leaves it in no useful state.
type plainScanner struct{ rest string }

// table reads pairs up to the next header.
func (s *plainScanner) table(into reflect.Value, fields map[string][]int) bool {
	seen := make([]string, 0, 16)
	for s.more() && s.rest[0] != '[' {
		key := s.word()
		if slices.Contains(seen, key) {
			return false
		}
		seen = append(seen, key)
		index := fields[key]
		if index == nil || !s.take("=") || !s.value(into.FieldByIndex(index).Addr().Interface()) || !s.endLine() {
			return false
		}
	}
	return true
}

func (s *plainScanner) value(field any) (ok bool) {
	switch field := field.(type) {
	case *string:
		*field, ok = s.quoted()
	case *[]string:
		*field, ok = s.list()
	case *bool:
		*field, ok = s.boolean()
	case **bool:
		*field = new(bool)
		**field, ok = s.boolean()
	case *int:
		*field, ok = s.number()
	case *Ranges:
		list, isList := s.list()
		items := make([]any, len(list))
		for i, item := range list {
			items[i] = item
		}
		ok = isList && field.UnmarshalTOML(items) == nil
	}
	return ok
}

func (s *plainScanner) boolean() (value, ok bool) {
	word := s.word()
	return word == "true", word == "true" || word == "false"
}

// number reads digits with no sign and no leading zero, which single underscores may part.
func (s *plainScanner) number() (int, bool) {
	word := s.word()
	n, err := strconv.ParseInt(word, 0, strconv.IntSize)
	return int(n), err == nil && (word == "0" || word[0] != '0')
}

func (s *plainScanner) list() ([]string, bool) {
	if !s.take("[") {
		return nil, false
	}
	items := []string{}
	for s.more() && s.rest[0] != ']' {
		item, ok := s.quoted()
		if !ok {
			return nil, false
		}
		if items = append(items, item); !s.more() || !s.take(",") {
			break
		}
	}
	return items, s.take("]")
}

// quoted returns a copy, since a part of the text would keep all of it in memory. Three quotes read as an empty string
// and a stray quote, which the caller refuses.
func (s *plainScanner) quoted() (string, bool) {
	quote := `"`
	if !s.take(quote) {
		if quote = `'`; !s.take(quote) {
			return "", false
		}
	}
	text, rest, closed := strings.Cut(s.rest, quote)
	s.rest = rest
	return strings.Clone(text), closed && !strings.Contains(text, "\n") && (quote == `'` || !strings.Contains(text, `\`))
}

// word reads lower-case letters, digits and underscores.
func (s *plainScanner) word() string {
	s.skipBlanks()
	end := 0
	for ; end < len(s.rest); end++ {
		if c := s.rest[end]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_' {
			break
		}
	}
	word := s.rest[:end]
	s.rest = s.rest[end:]
	return word
}

// take reads token if it is next on the line.
func (s *plainScanner) take(token string) (found bool) {
	s.skipBlanks()
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

// endLine reads to the end of the line, if that holds no more than a comment.
func (s *plainScanner) endLine() bool {
	if s.skipBlanks(); s.rest != "" && s.rest[0] != '\n' && s.rest[0] != '#' {
		return false
	}
	s.line()
	return true
}

// more skips blanks, comments and line ends, and reports whether anything is left.
func (s *plainScanner) more() bool {
	for s.rest != "" {
		if !s.endLine() {
			return true
		}
	}
	return false
}

func (s *plainScanner) line() (line string) {
	line, s.rest, _ = strings.Cut(s.rest, "\n")
	return line
}

func (s *plainScanner) skipBlanks() {
	for s.rest != "" && (s.rest[0] == ' ' || s.rest[0] == '\t') {
		s.rest = s.rest[1:]
	}
}
