package py

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The limits of a thread that is given none.
const (
	DefaultSteps = 10_000_000
	DefaultBytes = 64 << 20
)

const (
	// MaxDepth bounds recursion of every kind: calls, includes, and values within values.
	MaxDepth = 500
	// maxIntBits bounds an integer, whose arithmetic is not linear in its size.
	maxIntBits = 1 << 16
	// maxIntDigits is the longest decimal integer that Python reads or prints.
	maxIntDigits = 4300

	bytesPerStep  = 64   // text that is read or copied for the price of a step
	stepsPerCheck = 4096 // how often the context is looked at
	itemSize      = 16   // an interface value
	headerSize    = 32   // about what a small object costs
	entrySize     = 96   // a dict entry, with its share of the index
)

// ErrLimit is wrapped by the error of work that ran out of steps, bytes or depth.
var ErrLimit = errors.New("limit exceeded")

// Limits bound a thread. A zero field takes the default.
type Limits struct {
	Steps int
	Bytes int // all that is ever allocated, freed or not
}

// A Thread does the work of one render, and stops it at its limits or when its context ends. It is for one goroutine,
// as are the mutable values made on it.
type Thread struct {
	// Host is for the embedding program's own functions, which find their state in it.
	Host any
	// Unrepeatable is set by a function whose result does not follow from its arguments, such as a random choice.
	Unrepeatable bool
	// Lenient is given to the undefined values that lookups make.
	Lenient bool

	ctx                 context.Context
	limits              Limits
	steps, bytes, depth int
	checkAt             int                 // the step count at which to look at the limit and the context
	growing             [4]*strings.Builder // see Concat; the most recent first
}

// NewThread returns a thread that has spent nothing.
func NewThread(ctx context.Context, l Limits) *Thread {
	return &Thread{ctx: ctx, limits: Limits{cmp.Or(l.Steps, DefaultSteps), cmp.Or(l.Bytes, DefaultBytes)}}
}

// Context returns the context that the thread runs under.
func (t *Thread) Context() context.Context { return t.ctx }

// Spent returns what the thread has used so far.
func (t *Thread) Spent() Limits { return Limits{t.steps, t.bytes} }

// Step pays for n steps, each about the work of one operator.
func (t *Thread) Step(n int) {
	if n >= t.checkAt-t.steps {
		t.check(n)
	}
	t.steps += n
}

func (t *Thread) check(n int) {
	if n > t.limits.Steps-t.steps {
		Raise("%w: the template takes more than %d steps", ErrLimit, t.limits.Steps)
	}
	Check(context.Cause(t.ctx))
	t.checkAt = min(t.steps+n+stepsPerCheck, t.limits.Steps)
}

// Scan pays for reading n bytes of text.
func (t *Thread) Scan(n int) { t.Step(1 + n/bytesPerStep) }

// Alloc pays for allocating n bytes, and for filling them.
func (t *Thread) Alloc(n int) { t.AllocEach(n, 1) }

// AllocEach pays for n things of the given size. The product may be too large for an int.
func (t *Thread) AllocEach(n, size int) {
	if n <= 0 || size <= 0 {
		return
	}
	if n > (t.limits.Bytes-t.bytes)/size {
		Raise("%w: the template needs more than %d bytes of memory", ErrLimit, t.limits.Bytes)
	}
	t.bytes += n * size
	t.Scan(n * size)
}

// AllocItems pays for a list or tuple of n items.
func (t *Thread) AllocItems(n int) {
	t.Alloc(headerSize)
	t.AllocEach(n, itemSize)
}

// Enter pays for one level of recursion, which Leave gives back. After an exception, depth is not given back unless
// Leave was deferred.
func (t *Thread) Enter() {
	t.Step(1)
	if t.depth++; t.depth > MaxDepth {
		Raise("%w: calls or values are nested more than %d deep", ErrLimit, MaxDepth)
	}
}

// Leave ends what Enter began.
func (t *Thread) Leave() { t.depth-- }

// An exception is what Raise panics with, so that Try can tell it from a bug.
type exception struct{ err error }

// Raise stops the work with an error, made as by fmt.Errorf, which the nearest Try returns.
func Raise(format string, a ...any) { panic(exception{fmt.Errorf(format, a...)}) }

// Check raises err unless it is nil.
func Check(err error) {
	if err != nil {
		panic(exception{err})
	}
}

// Must returns v, but raises err unless it is nil.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Try runs f and returns what it raised, if anything.
func Try(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case exception:
			err = r.err
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// errorf is for "panic(errorf(...))", which raises where the compiler must see that nothing follows.
func errorf(format string, a ...any) exception { return exception{fmt.Errorf(format, a...)} }

var sprintf = fmt.Sprintf

// A Builder builds text, paying for it as it grows.
type Builder struct {
	t *Thread
	b strings.Builder
}

// NewBuilder returns an empty builder.
func (t *Thread) NewBuilder() *Builder { return &Builder{t: t} }

// Add appends s.
func (b *Builder) Add(s string) {
	b.t.Alloc(len(s))
	b.b.WriteString(s)
}

// AddRune appends r.
func (b *Builder) AddRune(r rune) { b.Add(string(r)) }

// Len returns the number of bytes so far.
func (b *Builder) Len() int { return b.b.Len() }

func (b *Builder) String() string { return b.b.String() }

// Concat returns a+b. A long string that grows piece by piece, as in "ns.hosts = ns.hosts ~ host", is extended in
// place, so that it costs its length and not the square of it.
func (t *Thread) Concat(a, b string) string {
	const long = 256
	if len(a) < long {
		t.Alloc(len(a) + len(b))
		return a + b
	}
	t.Alloc(len(b))
	t.Scan(len(a) / 16) // the comparisons are free only if a is the very same string
	i := slices.IndexFunc(t.growing[:], func(g *strings.Builder) bool { return g != nil && g.String() == a })
	if i < 0 {
		t.Alloc(len(a))
		i = len(t.growing) - 1
		t.growing[i] = &strings.Builder{}
		t.growing[i].Grow(len(a) + len(b))
		t.growing[i].WriteString(a)
	}
	g := t.growing[i]
	copy(t.growing[1:], t.growing[:i])
	t.growing[0] = g
	g.WriteString(b)
	return g.String()
}

// Repeat returns n copies of s.
func (t *Thread) Repeat(s string, n int) string {
	t.AllocEach(n, len(s))
	return strings.Repeat(s, max(n, 0))
}
