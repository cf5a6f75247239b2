// Package py is Python's values as a template meets them: their operators, methods and printed forms.
//
// A value is nil, a bool, an int64, a *big.Int (only for what an int64 cannot hold), a float64, a string, or one of
// [Markup], [Bytes], [*List], [Tuple], [*Dict], [*Set], [*View], [Range], [*Iterator], [*Undefined], [*Func] and
// [Object]. All work is done on a [Thread], which pays for it in advance:
//
//	t := py.NewThread(ctx, py.Limits{})
//	err := py.Try(func() { fmt.Println(t.Repr(t.Binary("*", py.NewList("a"), int64(2)))) })
//
// Failure is an exception, as in Python: [Raise] unwinds to the nearest [Try]. A template cannot catch one, so
// exceptions have no classes. Complex numbers and attributes that begin with an underscore are left out.
package py

import (
	"fmt"
	"math/big"

	"strait/internal/signature"
)

// Markup is a string that HTML escaping leaves alone. Some of its operators escape their other operand.
type Markup string

// Bytes is Python's bytes.
type Bytes string

// A List is Python's list, shared by reference.
type List struct {
	Items  []any
	shared bool // another list may have the same array; see plus
}

// NewList returns a list that owns items.
func NewList(items ...any) *List { return &List{Items: items} }

// A Tuple is Python's tuple.
type Tuple []any

// An Object is a value that another package defines. It may also be a [Callable], [Indexer], [Container], [Iterable],
// [Sized], [Printer] or [Describer].
type Object interface {
	TypeName() string
	// Attr returns an attribute, and whether there is one.
	Attr(t *Thread, name string) (any, bool)
}

// A Callable can be called. It may keep or change args.
type Callable interface {
	Call(t *Thread, args []any, keywords []Keyword) any
}

// A Keyword is an argument that is passed by name.
type Keyword = signature.Keyword

// An Indexer answers object[key].
type Indexer interface {
	Item(t *Thread, key any) (any, bool)
}

// A Container answers "item in object".
type Container interface {
	Contains(t *Thread, item any) bool
}

// An Iterable can be looped over.
type Iterable interface{ Iterate(t *Thread) *Iterator }

// A Sized has a length.
type Sized interface{ Len(t *Thread) int }

// A Printer answers Python's str. Without it, str is repr.
type Printer interface{ Str(t *Thread) string }

// A Describer answers Python's repr. Without it, printing the object fails, since Python would show an address.
type Describer interface{ Repr(t *Thread) string }

// Undefined stands for a variable, attribute or item that is not there. It can be passed around and tested for;
// any other use raises.
type Undefined struct {
	// Why gives the error to raise. It is a function since most undefined values only meet a test or a default.
	Why func() error
	// Lenient makes it print as nothing, be false and hold no items.
	Lenient bool
}

// Undefinedf returns a strict undefined value that raises the given message.
func Undefinedf(format string, a ...any) *Undefined {
	return &Undefined{Why: func() error { return fmt.Errorf(format, a...) }}
}

// Undefinedf returns an undefined value that is as strict as the thread.
func (t *Thread) Undefinedf(format string, a ...any) *Undefined {
	u := Undefinedf(format, a...)
	u.Lenient = t.Lenient
	return u
}

// Defined returns v, but raises if it is undefined.
func Defined(v any) any {
	if u, ok := v.(*Undefined); ok {
		Check(u.Why())
	}
	return v
}

// IsUndefined reports whether v is undefined.
func IsUndefined(v any) bool {
	_, ok := v.(*Undefined)
	return ok
}

// touch raises unless u is lenient.
func (u *Undefined) touch() {
	if !u.Lenient {
		Defined(u)
	}
}

// AsString returns the text of a string or of Markup, and whether v is one.
func AsString(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case Markup:
		return string(v), true
	}
	return "", false
}

// AsInt returns the value of a bool or a small integer, and whether v is one.
func AsInt(v any) (int64, bool) {
	switch v := v.(type) {
	case int64:
		return v, true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

// Int returns n as a value: an int64 if it fits.
func Int(n *big.Int) any {
	if n.IsInt64() {
		return n.Int64()
	}
	return n
}

// TypeName returns the name of v's type in Python.
func TypeName(v any) string {
	switch v := v.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case int64, *big.Int:
		return "int"
	case float64:
		return "float"
	case string:
		return "str"
	case Markup:
		return "Markup"
	case Bytes:
		return "bytes"
	case *List:
		return "list"
	case Tuple:
		return "tuple"
	case *Dict:
		return "dict"
	case *Undefined:
		return "Undefined"
	case *Func:
		return "function"
	case interface{ TypeName() string }:
		return v.TypeName()
	}
	return sprintf("%T", v)
}
