package jinja

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"strait/internal/jinja/py"
)

// The filters for HTML and URLs.
func init() {
	filters.add("escape(s, /)", func(r *renderer, a py.Args) any { return r.Escape(a.At(0)) }, "e")
	filters.add("forceescape(value)", func(r *renderer, a py.Args) any { return r.Escape(r.Str(a.At(0))) })
	filters.add("safe(value)", func(r *renderer, a py.Args) any { return py.Markup(r.Str(a.At(0))) })
	filters.add("striptags(value)", func(r *renderer, a py.Args) any { return r.StripTags(r.Str(a.At(0))) })
	filters.add("xmlattr(d, autospace=True)", xmlAttrFilter)
	filters.add("urlencode(value)", urlEncodeFilter)
	filters.add("urlize(value, trim_url_limit=None, nofollow=False, target=None, rel=None, extra_schemes=None)", urlizeFilter)
}

func xmlAttrFilter(r *renderer, a py.Args) any {
	b := r.NewBuilder()
	for key, v := range a.Dict(0).All(r.Thread) {
		if v == nil || py.IsUndefined(v) {
			continue
		}
		if name, ok := py.AsString(key); !ok || strings.ContainsAny(name, " \t\n\r\f\v/>=") {
			py.Raise("invalid attribute name %.200s", r.Repr(key))
		}
		if b.Len() > 0 || r.Truth(a.At(1)) {
			b.Add(" ")
		}
		b.Add(r.escaped(key) + `="` + r.escaped(v) + `"`)
	}
	return markIf(r.run.env.autoescape, b.String())
}

func urlEncodeFilter(r *renderer, a py.Args) any {
	quote := func(v any) string {
		s, ok := v.(py.Bytes)
		if !ok {
			s = py.Bytes(r.Str(v))
		}
		r.AllocEach(len(s), len("%00"))
		return url.QueryEscape(string(s))
	}
	v := a.At(0)
	if _, ok := py.AsString(v); ok || !py.CanIterate(v) {
		return r.Replace(r.Replace(quote(v), "+", "%20", -1), "%2F", "/", -1)
	}
	if d, ok := v.(*py.Dict); ok {
		v = d.Pairs()
	}
	return r.Join("&", v, func(item any) string {
		pair := r.Unpack(item, 2)
		return quote(pair[0]) + "=" + quote(pair[1])
	})
}

// What urlize takes for addresses. W stands for the characters of Python's \w.
var (
	webAddress = wordPattern(`(?i)^(` +
		`(https?://|www\.)([W%-]+\.)*([a-z]{2,63}|xn--[W%]{2,59})` +
		`|([W%-]{2,63}\.)+(com|net|int|edu|gov|org|info|mil)` +
		`|https?://(\d{1,3}(\.\d{1,3}){3}|\[([\da-f]{0,4}:){2}([\da-f]{0,4}:?){1,6}\])` +
		`)(:\d{1,5})?([/?#].*)?$`)
	mailAddress = wordPattern(`^.+@[W][W.-]*\.[W]+$`)
	uriScheme   = wordPattern(`^[W.+-]{2,}:/{0,2}$`)
	leadingMark = regexp.MustCompile(`^([(<]|&lt;)*`)
	closingMark = regexp.MustCompile(`([)>.,]|&gt;)*$`)
)

// wordPattern compiles on first use, since these are large and seldom needed.
func wordPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.ReplaceAll(pattern, "W", `\pL\pN_`)) })
}

func urlizeFilter(r *renderer, a py.Args) any {
	l := linker{r: r, limit: a.At(1)}
	rel := []string{"noopener"}
	if r.Truth(a.At(4)) {
		r.AllocEach(len(a.Str(4)), 8)
		rel = append(rel, strings.FieldsFunc(a.Str(4), py.IsSpace)...)
	}
	if r.Truth(a.At(2)) {
		rel = append(rel, "nofollow")
	}
	slices.Sort(rel)
	l.attributes = ` rel="` + r.escaped(strings.Join(slices.Compact(rel), " ")) + `"`
	if r.Truth(a.At(3)) {
		l.attributes += ` target="` + r.escaped(a.At(3)) + `"`
	}
	if a.At(5) != nil {
		for _, item := range r.Items(a.At(5)) {
			scheme, _ := py.AsString(item)
			if r.Step(len(scheme)); !uriScheme().MatchString(scheme) {
				py.Raise("%.200s is not a valid URI scheme prefix", r.Repr(item))
			}
			l.schemes = append(l.schemes, scheme)
		}
	}
	b := r.NewBuilder()
	for s := r.escaped(a.At(0)); s != ""; {
		word := strings.TrimLeftFunc(s, py.IsSpace)
		rest := strings.TrimLeftFunc(word, func(c rune) bool { return !py.IsSpace(c) })
		b.Add(s[:len(s)-len(word)])
		b.Add(l.word(word[:len(word)-len(rest)]))
		s = rest
	}
	return markIf(r.run.env.autoescape, b.String())
}

type linker struct {
	r          *renderer
	limit      any
	attributes string
	schemes    []string
}

// word links the address in a word, leaving out the punctuation around it except for brackets that it opened.
func (l linker) word(word string) string {
	l.r.Step(20 * len(word)) // the patterns are large
	head := leadingMark.FindString(word)
	tail := closingMark.FindString(word[len(head):])
	start, end := len(head), len(word)-len(tail)
	for _, pair := range [][2]string{{"(", ")"}, {"<", ">"}, {"&lt;", "&gt;"}} {
		opened := strings.Count(word[start:end], pair[0])
		if opened <= strings.Count(word[start:end], pair[1]) {
			continue
		}
		for range min(opened, strings.Count(word[end:], pair[1])) {
			end += strings.Index(word[end:], pair[1]) + len(pair[1])
		}
	}
	return head + l.link(word[start:end]) + word[end:]
}

func (l linker) link(s string) string {
	anchor := func(href, attributes, label string) string {
		return `<a href="` + href + `"` + attributes + ">" + label + "</a>"
	}
	if webAddress().MatchString(s) {
		label := s
		if l.limit != nil && l.r.Compare(">", int64(l.r.Len(s)), l.limit) {
			label = l.r.Str(l.r.Slice(s, nil, l.limit, nil)) + "..."
		}
		if !strings.HasPrefix(s, "https://") && !strings.HasPrefix(s, "http://") {
			s = "https://" + s
		}
		return anchor(s, l.attributes, label)
	}
	if address, ok := strings.CutPrefix(s, "mailto:"); ok && mailAddress().MatchString(address) {
		return anchor(s, "", address)
	}
	if mailAddress().MatchString(s) && !strings.HasPrefix(s, "www.") && s[0] != '@' && !strings.Contains(s, ":") {
		return anchor("mailto:"+s, "", s)
	}
	for _, scheme := range l.schemes {
		if l.r.Scan(len(scheme)); s != scheme && strings.HasPrefix(s, scheme) {
			return anchor(s, l.attributes, s)
		}
	}
	return s
}
