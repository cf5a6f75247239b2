package jinja

import (
	"math/rand/v2"
	"strings"

	"strait/internal/jinja/py"
)

// maxRange is the longest range that Jinja's sandbox allows.
const maxRange = 100_000

var globals = map[string]any{
	"range": py.NewFunc("range(start, stop?, step=1, /)", newRange),
	"dict":  py.NewFunc("dict(items?, /, **more)", func(t *py.Thread, a py.Args) any { return newDict(t, a) }),
	"namespace": py.NewFunc("namespace(items?, /, **more)", func(t *py.Thread, a py.Args) any {
		return &namespace{newDict(t, a)}
	}),
	"cycler": py.NewFunc("cycler(*items)", newCycler),
	"joiner": py.NewFunc("joiner(sep?)", newJoiner),
	"lipsum": py.NewFunc("lipsum(n=5, html=True, min=20, max=100)", lipsum),
}

func newRange(t *py.Thread, a py.Args) any {
	r := py.Range{Stop: int64(a.Int(0)), Step: int64(a.Int(2))}
	if a.Has(1) {
		r.Start, r.Stop = r.Stop, int64(a.Int(1))
	}
	if r.Step == 0 {
		py.Raise("range(): the step must not be zero")
	}
	if r.Len(t) > maxRange {
		py.Raise("%w: a range has more than %d items", py.ErrLimit, maxRange)
	}
	return r
}

func newDict(t *py.Thread, a py.Args) *py.Dict {
	if !a.Has(0) {
		return a.Dict(1)
	}
	d := t.NewDict()
	d.Update(t, a.At(0))
	d.Update(t, a.At(1))
	return d
}

// A namespace has attributes that "set" can change from within a loop or a macro.
type namespace struct{ attrs *py.Dict }

func (*namespace) TypeName() string           { return "Namespace" }
func (n *namespace) Repr(t *py.Thread) string { return t.Concat("<Namespace ", t.Repr(n.attrs)) + ">" }

func (n *namespace) Attr(t *py.Thread, name string) (any, bool) {
	if strings.HasPrefix(name, "_") { // the sandbox hides these
		return nil, false
	}
	return n.attrs.Get(t, name)
}

// A cycler gives its items in turn, for ever.
type cycler struct {
	items py.Tuple
	at    int
}

func newCycler(t *py.Thread, a py.Args) any {
	if len(a.Rest()) == 0 {
		py.Raise("cycler(): at least one item has to be provided")
	}
	return &cycler{items: t.Items(a.Rest())}
}

func (*cycler) TypeName() string { return "Cycler" }

func (c *cycler) Attr(_ *py.Thread, name string) (any, bool) {
	switch name {
	case "current":
		return c.items[c.at], true
	case "items":
		return c.items, true
	case "pos":
		return int64(c.at), true
	case "next":
		return py.Method(c, cyclerNext), true
	case "reset":
		return py.Method(c, cyclerReset), true
	}
	return nil, false
}

var cyclerNext = method("next(self)", func(_ *py.Thread, c *cycler, _ py.Args) any {
	item := c.items[c.at]
	c.at = (c.at + 1) % len(c.items)
	return item
})

var cyclerReset = method("reset(self)", func(_ *py.Thread, c *cycler, _ py.Args) any {
	c.at = 0
	return nil
})

// A joiner gives nothing when first called, and its separator after that.
type joiner struct {
	separator any
	used      bool
}

func newJoiner(t *py.Thread, a py.Args) any {
	t.AllocItems(1)
	if a.Has(0) {
		return &joiner{separator: a.At(0)}
	}
	return &joiner{separator: ", "}
}

func (*joiner) TypeName() string { return "Joiner" }

func (j *joiner) Attr(_ *py.Thread, name string) (any, bool) {
	if name == "used" {
		return j.used, true
	}
	return j.separator, name == "sep"
}

var joinerSignature = py.NewSignature("joiner()")

func (j *joiner) Call(t *py.Thread, args []any, keywords []py.Keyword) any {
	joinerSignature.Bind(t, args, keywords)
	if j.used {
		return j.separator
	}
	j.used = true
	return ""
}

var latin = strings.Fields(`lorem ipsum dolor sit amet arbor aqua caelum campus flumen ignis insula luna lux mare mons
	nox porta pons silva sol stella tempus terra urbs ventus via villa vita vox`)

func lipsum(t *py.Thread, a py.Args) any {
	html, least, most := t.Truth(a.At(1)), a.Int(2), a.Int(3)
	if least < 1 || most <= least {
		py.Raise("lipsum(): min must be positive, and less than max")
	}
	opening, closing, between := "", ".", "\n\n"
	if html {
		opening, closing, between = "<p>", ".</p>", "\n"
	}
	return markIf(html, t.Join(between, py.Range{Stop: int64(a.Int(0)), Step: 1}, func(any) string {
		words := py.Range{Stop: int64(least + random(t, most-least)), Step: 1}
		text := t.Join(" ", words, func(any) string { return latin[random(t, len(latin))] })
		return opening + strings.ToUpper(text[:1]) + text[1:] + closing
	}))
}

// random returns a number below n. Like Python's, it is not fit for secrets.
func random(t *py.Thread, n int) int {
	t.Unrepeatable = true
	return rand.IntN(n) //nolint:gosec // see above
}
