package jinja

import (
	"fmt"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

func (r *renderer) forStatement(s *syntax.For, f *frame) flow {
	return r.loop(s, r.eval(s.Iter, f), f, 0)
}

func (r *renderer) loop(s *syntax.For, items any, outer *frame, depth int) flow {
	r.line = s.Line()
	if s.Filter != nil {
		items = r.filterLoop(s, r.Iterate(items), outer)
	}
	l := &loop{r: r, run: r.run, stmt: s, outer: outer, items: items, rest: r.Iterate(items), depth: depth, length: -1}
	f := r.enter(s.Body.Scope, outer)
	slot := s.Body.Scope.Implicit("loop")
	if slot >= 0 {
		r.retain(outer)
	}
	// In Jinja the "else" runs unless some pass reached the end of the body, even if there were items.
	completed := false
	for next := flowOn; next != flowBreak && l.advance(); {
		if l.count > 1 {
			r.reset(f)
		}
		if slot >= 0 {
			f.slots[slot] = l
		}
		r.assign(s.Target, l.current, f)
		next = r.exec(s.Body.Stmts, f)
		completed = completed || next == flowOn
		r.line = s.Line()
	}
	f.leave()
	if completed || s.Else.Scope == nil {
		return flowOn
	}
	return r.finish(s.Else, r.enter(s.Else.Scope, outer))
}

// filterLoop tests each item only when it is wanted, so the test sees what the body has done so far.
func (r *renderer) filterLoop(s *syntax.For, items *py.Iterator, outer *frame) *py.Iterator {
	f := r.enter(s.TestScope, outer)
	return py.NewIterator(func() (any, bool) {
		for item := range r.Each(items) {
			r.assign(s.TestTarget, item, f)
			if r.Truth(r.eval(s.Filter, f)) {
				return r.eval(s.TestTarget, f), true
			}
		}
		return nil, false
	})
}

// A loop is the variable "loop".
type loop struct {
	r     *renderer
	run   *run
	stmt  *syntax.For
	outer *frame
	depth int

	items             any
	rest              *py.Iterator
	count, length     int // items so far, and in all or -1
	previous, current any
	ahead             []any // taken from rest, and not yet reached
	last              any   // the arguments of the last call of changed
}

func (l *loop) advance() bool {
	if !l.peek() {
		return false
	}
	l.previous, l.current = l.current, l.ahead[0]
	if l.count++; len(l.ahead) == 1 {
		l.ahead = l.ahead[:0]
	} else {
		l.ahead = l.ahead[1:]
	}
	return true
}

// peek reports whether there is another item, which is then the first that is ahead.
func (l *loop) peek() bool {
	if len(l.ahead) == 0 {
		if item, ok := l.rest.Next(l.r.Thread); ok {
			l.ahead = append(l.ahead, item)
		}
	}
	return len(l.ahead) > 0
}

func (*loop) TypeName() string { return "LoopContext" }

func (l *loop) Len(t *py.Thread) int {
	if l.length < 0 {
		var sized bool
		if l.length, sized = t.TryLen(l.items); !sized {
			rest := t.Items(l.rest)
			l.ahead = append(l.ahead, rest...)
			l.length = l.count + len(l.ahead)
		}
	}
	return l.length
}

func (l *loop) Repr(t *py.Thread) string {
	return fmt.Sprintf("<LoopContext %d/%d>", l.count, l.Len(t))
}

func (l *loop) Attr(t *py.Thread, name string) (any, bool) {
	var n int
	switch name {
	case "index":
		n = l.count
	case "index0":
		n = l.count - 1
	case "revindex":
		n = l.Len(t) - l.count + 1
	case "revindex0":
		n = l.Len(t) - l.count
	case "length":
		n = l.Len(t)
	case "depth":
		n = l.depth + 1
	case "depth0":
		n = l.depth
	case "first":
		return l.count == 1, true
	case "last":
		return !l.peek(), true
	case "previtem":
		if l.count == 1 {
			return t.Undefinedf("there is no previous item"), true
		}
		return l.previous, true
	case "nextitem":
		if !l.peek() {
			return t.Undefinedf("there is no next item"), true
		}
		return l.ahead[0], true
	case "cycle":
		return py.Method(l, loopCycle), true
	case "changed":
		return py.Method(l, loopChanged), true
	default:
		return nil, false
	}
	return int64(n), true
}

var loopCycle = method("cycle(self, *values)", func(_ *py.Thread, l *loop, a py.Args) any {
	if len(a.Rest()) == 0 {
		py.Raise("no items for cycling given")
	}
	return a.Rest()[(l.count-1)%len(a.Rest())]
})

var loopChanged = method("changed(self, *values)", func(t *py.Thread, l *loop, a py.Args) any {
	if t.Equal(l.last, a.Rest()) {
		return false
	}
	l.last = a.Rest()
	return true
})

// method returns a function whose first argument is a T.
func method[T any](signature string, run func(*py.Thread, T, py.Args) any) *py.Func {
	return py.NewFunc(signature, func(t *py.Thread, a py.Args) any {
		self, _ := a.At(0).(T)
		return run(t, self, a)
	})
}

var loopSignature = py.NewSignature("loop(iterable)")

// Call runs a recursive loop again, one level deeper.
func (l *loop) Call(t *py.Thread, args []any, keywords []py.Keyword) any {
	if !l.stmt.Recursive {
		py.Raise("the loop must have the 'recursive' marker to be called recursively")
	}
	r, items := l.r, loopSignature.Bind(t, args, keywords).At(0)
	return markIf(l.outer.escape, r.capture(func() {
		r.within(l.run, func() { r.loop(l.stmt, items, l.outer, l.depth+1) })
	}))
}
