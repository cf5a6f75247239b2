package pure

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"strait/internal/jinja/py"
	"strait/internal/pyre"
)

var regexFilters = []*py.Func{
	py.NewFunc("regex_search(txt, rgx, ignorecase=False, multiline=False)", func(t *py.Thread, a py.Args) any {
		return groups(t, a.Str(0), py.Must(compile(t, a, 2).Search(a.Str(0))))
	}),
	py.NewFunc("regex_match(txt, rgx, ignorecase=False, multiline=False)", func(t *py.Thread, a py.Args) any {
		return groups(t, a.Str(0), py.Must(compile(t, a, 2).Match(a.Str(0))))
	}),
	py.NewFunc("regex_replace(txt, rgx, val, ignorecase=False, multiline=False)", regexReplace),
	py.NewFunc("regex_escape(value)", func(t *py.Thread, a py.Args) any {
		b := t.NewBuilder()
		for _, r := range a.Str(0) {
			if strings.ContainsRune("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", r) {
				b.Add(`\`)
			}
			b.AddRune(r)
		}
		return b.String()
	}),
	py.NewFunc("check_whitelist_blacklist(value, whitelist=None, blacklist=None)", func(t *py.Thread, a py.Args) any {
		return !listed(t, a.Str(0), a.At(2)) && (!t.Truth(a.At(1)) || listed(t, a.Str(0), a.At(1)))
	}),
}

// Patterns are mostly short constants in loops, so the last few are kept.
const (
	maxKeptPatterns = 256
	maxKeptPattern  = 512     // bytes
	maxPattern      = 1 << 20 // bytes
)

var patterns struct {
	sync.Mutex
	kept map[pattern]*pyre.Regexp
}

type pattern struct {
	text  string
	flags pyre.Flags
}

func (p pattern) compile(t *py.Thread) (*pyre.Regexp, error) {
	if len(p.text) > maxPattern {
		py.Raise("%w: a regular expression is longer than %d bytes", py.ErrLimit, maxPattern)
	}
	t.Step(len(p.text))
	Poll(t)
	if len(p.text) > maxKeptPattern {
		return pyre.Compile(p.text, p.flags)
	}
	patterns.Lock()
	re := patterns.kept[p]
	patterns.Unlock()
	if re != nil {
		return re, nil
	}
	p.text = strings.Clone(p.text)
	re, err := pyre.Compile(p.text, p.flags)
	patterns.Lock()
	defer patterns.Unlock()
	if patterns.kept == nil || len(patterns.kept) >= maxKeptPatterns {
		patterns.kept = map[pattern]*pyre.Regexp{}
	}
	patterns.kept[p] = re
	return re, err
}

// compile returns the pattern in the second argument, for the text in the first. The two flags start at the given one.
func compile(t *py.Thread, a py.Args, flags int) *pyre.Regexp {
	p := pattern{text: a.Str(1)}
	if t.Truth(a.At(flags)) {
		p.flags |= pyre.IgnoreCase
	}
	if t.Truth(a.At(flags + 1)) {
		p.flags |= pyre.Multiline
	}
	t.Scan(len(a.Str(0)))
	return py.Must(p.compile(t))
}

// groups returns the groups of a match, or the whole of it if it has none.
func groups(t *py.Thread, text string, m pyre.Match) any {
	if m == nil {
		return nil
	}
	var all py.Tuple
	for n := min(1, len(m)/2-1); n < len(m)/2; n++ {
		var group any
		if s, ok := m.Group(text, n); ok {
			group = s
		}
		all = t.Append(all, group)
	}
	return all
}

func regexReplace(t *py.Thread, a py.Args) any {
	re, text := compile(t, a, 3), a.Str(0)
	const pieceSize = 32
	t.AllocEach(strings.Count(a.Str(2), `\`), pieceSize)
	pieces := parseReplacement(scanned(t, a.Str(2)), re.Names())
	b, end := t.NewBuilder(), 0
	for m, err := range re.All(text) {
		py.Check(err)
		t.Step(1 + len(pieces))
		Poll(t)
		b.Add(text[end:m[0]])
		for _, p := range pieces {
			if b.Add(p.text); p.group >= 0 {
				group, _ := m.Group(text, p.group)
				b.Add(group)
			}
		}
		end = m[1]
	}
	b.Add(text[end:])
	return b.String()
}

// A piece of a replacement is some text, and then a group unless that is -1.
type piece struct {
	text  string
	group int
}

// parseReplacement reads the escapes that re.sub knows.
func parseReplacement(s string, names []string) []piece {
	var pieces []piece
	for {
		before, rest, found := strings.Cut(s, `\`)
		p := piece{before, -1}
		if !found {
			return append(pieces, p)
		}
		digits, octal := leading(rest, "0123456789", 2), leading(rest, "01234567", 3)
		switch {
		case rest == "":
			py.Raise("regex_replace: the replacement ends in a backslash")
		case rest[0] == 'g':
			name, after, closed := strings.Cut(rest[1:], ">")
			name, opened := strings.CutPrefix(name, "<")
			n, err := strconv.Atoi(name)
			if err != nil {
				n = slices.Index(names, name) + 1
			}
			if !opened || !closed || name == "" || n < 0 || n == 0 && err != nil {
				py.Raise("regex_replace: the replacement names the unknown group %q", name)
			}
			p.group, s = n, after
		case rest[0] == '0' || len(octal) == 3:
			n, err := strconv.ParseUint(octal, 8, 8)
			p.text, s = before+string(rune(py.Must(n, err))), rest[len(octal):] //nolint:gosec // at most 8 bits
		case digits != "":
			p.group, s = py.Must(strconv.Atoi(digits)), rest[len(digits):]
		case strings.IndexByte(`abfnrtv\`, rest[0]) >= 0:
			p.text, s = before+py.Must(strconv.Unquote(`"\`+rest[:1]+`"`)), rest[1:]
		case 'a' <= rest[0]|0x20 && rest[0]|0x20 <= 'z':
			py.Raise(`regex_replace: the replacement has the unknown escape \%c`, rest[0])
		default:
			p.text, s = before+`\`, rest
		}
		if p.group > len(names) {
			py.Raise("regex_replace: the replacement names group %d, which the pattern lacks", p.group)
		}
		pieces = append(pieces, p)
	}
}

// leading returns up to n bytes from the start of s that are in set.
func leading(s, set string, n int) string {
	s = s[:min(n, len(s))]
	return s[:len(s)-len(strings.TrimLeft(s, set))]
}

// listed reports whether text matches one of the patterns, as a glob or as a regular expression.
func listed(t *py.Thread, text string, list any) bool {
	if !t.Truth(list) {
		return false
	}
	if _, ok := py.AsString(list); ok {
		list = py.Tuple{list}
	}
	for item := range t.Each(list) {
		if matchesGlob(t, Data(item), text) {
			return true
		}
		if re, err := (pattern{text: `\A` + Data(item) + `\Z`}).compile(t); err == nil && py.Must(re.Matches(text)) {
			return true
		}
	}
	return false
}

func matchesGlob(t *py.Thread, glob, text string) bool {
	if !pyre.IsGlob(scanned(t, glob)) {
		return glob == text
	}
	t.Scan(len(glob) * len(text))
	return pyre.NewGlob(glob).Match(text)
}
