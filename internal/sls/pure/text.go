package pure

import (
	"math"
	"math/big"
	"path"
	"regexp"
	"strings"
	"unicode"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
)

var textFilters = []*py.Func{
	py.NewFunc("skip(data)", func(*py.Thread, py.Args) any { return "" }),
	py.NewFunc("to_bool(val)", toBool),
	py.NewFunc("to_num(text)", func(t *py.Thread, a py.Args) any { return toNumber(t, a.At(0)) }),
	py.NewFunc("str_to_num(text)", func(t *py.Thread, a py.Args) any { return toNumber(t, a.At(0)) }),
	py.NewFunc("to_bytes(s, encoding=None, errors='strict')", func(t *py.Thread, a py.Args) any {
		if _, isText := py.AsString(a.At(0)); isText && a.At(1) != nil {
			return method(t, a.At(0), "encode", a.At(1), a.At(2))
		}
		return py.Bytes(Data(a.At(0)))
	}),
	py.NewFunc("is_hex(value)", func(t *py.Thread, a py.Args) any {
		s, _ := py.AsString(a.At(0))
		_, ok := t.ToInt(s, 16)
		return ok
	}),
	py.NewFunc("contains_whitespace(text)", func(t *py.Thread, a py.Args) any {
		return strings.ContainsFunc(scanned(t, a.Str(0)), py.IsSpace)
	}),
	py.NewFunc("quote(txt)", shellQuote),
	py.NewFunc("human_to_bytes(size, default_unit='B', handle_metric=False)", humanToBytes),
	py.NewFunc("to_snake_case(camel_input)", snakeCase),
	py.NewFunc("to_camelcase(snake_input, uppercamel=False)", func(t *py.Thread, a py.Args) any {
		b, first := t.NewBuilder(), !t.Truth(a.At(1))
		for word := range strings.SplitSeq(a.Str(0), "_") {
			if !first {
				word = t.Str(method(t, word, "capitalize"))
			}
			b.Add(word)
			first = false
		}
		return b.String()
	}),
	py.NewFunc("path_join(*parts, use_posixpath=False)", pathJoin),
	py.NewFunc("method_call(obj, f_name, *f_args, **f_kwargs)", func(t *py.Thread, a py.Args) any {
		if strings.HasPrefix(a.Str(1), "_") {
			py.Check(notimplemented.Errorf("method_call: %s is not supported, as no name is that begins with an underscore", a.Str(1)))
		}
		if m, ok := t.Attr(py.Defined(a.At(0)), a.Str(1)); ok {
			return t.Call(m, a.Rest(), a.Keywords(t))
		}
		return nil
	}),
}

func toBool(t *py.Thread, a py.Args) any {
	if s, ok := py.AsString(a.At(0)); ok {
		return s == "1" || strings.EqualFold(s, "yes") || strings.EqualFold(s, "true")
	}
	switch v := a.At(0).(type) {
	case bool, int64, *big.Int:
		return t.Compare(">", v, int64(0))
	}
	return !py.Hashable(a.At(0)) && t.Len(a.At(0)) > 0
}

func toNumber(t *py.Thread, v any) any {
	if n, ok := t.ToInt(py.Defined(v), 10); ok {
		return n
	}
	if f, ok := t.ToFloat(Data(v)); ok {
		return f
	}
	return v
}

var shellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(t *py.Thread, a py.Args) any {
	if !t.Truth(a.At(0)) {
		return "''"
	}
	if shellWord.MatchString(paid(t, a.Str(0))) {
		return a.At(0)
	}
	return paid(t, "'"+strings.ReplaceAll(a.Str(0), "'", `'"'"'`)+"'")
}

var sizeUnit = regexp.MustCompile(`^(b|[kmgtpezy](i?b)?)$`)

func humanToBytes(t *py.Thread, a py.Args) any {
	size := strings.TrimSpace(paid(t, t.Str(a.At(0))))
	unit := strings.TrimLeft(size, "0123456789.")
	number := toNumber(t, size[:len(size)-len(unit)])
	if unit = strings.TrimSpace(unit); unit == "" {
		unit = a.Str(1)
	}
	unit = strings.ToLower(unit)
	if _, bad := number.(string); bad || !sizeUnit.MatchString(unit) {
		return int64(0)
	}
	base := int64(1024)
	if len(unit) == 2 && t.Truth(a.At(2)) {
		base = 1000
	}
	number = t.Binary("*", number, t.Binary("**", base, int64(strings.IndexByte("bkmgtpezy", unit[0]))))
	if f, ok := number.(float64); ok && math.IsInf(f, 0) {
		py.Raise("human_to_bytes: the size is too large")
	}
	n, _ := t.ToInt(number, 10)
	return n
}

func snakeCase(t *py.Thread, a py.Args) any {
	letters, b := []rune(paid(t, a.Str(0))), t.NewBuilder()
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && (unicode.IsLower(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			b.Add("_")
		}
		b.AddRune(unicode.ToLower(r))
	}
	return b.String()
}

// normalPath is posixpath.normpath, which keeps exactly two leading slashes.
func normalPath(t *py.Thread, name string) string {
	if strings.HasPrefix(paid(t, name), "//") && !strings.HasPrefix(name, "///") {
		return "/" + path.Clean(name)
	}
	return path.Clean(name)
}

// pathJoin keeps each later part beneath the first, whatever slashes or ".." it begins with.
func pathJoin(t *py.Thread, a py.Args) any {
	b := t.NewBuilder()
	for i, part := range a.Rest() {
		name := normalPath(t, Data(part))
		if i > 0 {
			name = strings.ReplaceAll(strings.TrimLeft(name, "/"), `\`, "/")
			for name == ".." || strings.HasPrefix(name, "../") {
				_, name, _ = strings.Cut(name, "/")
			}
			if !strings.HasSuffix(b.String(), "/") {
				b.Add("/")
			}
		}
		b.Add(name)
	}
	if len(a.Rest()) == 0 {
		return ""
	}
	return normalPath(t, b.String())
}

func osJoin(t *py.Thread, a py.Args) any {
	joined := ""
	for _, part := range a.Rest() {
		if name := Data(part); path.IsAbs(name) || joined == "" {
			joined = name
		} else if strings.HasSuffix(joined, "/") {
			joined = t.Concat(joined, name)
		} else {
			joined = t.Concat(joined, "/"+name)
		}
	}
	return joined
}

func dirname(t *py.Thread, a py.Args) any {
	dir, _ := path.Split(scanned(t, a.Str(0)))
	if trimmed := strings.TrimRight(dir, "/"); trimmed != "" {
		return trimmed
	}
	return dir
}
