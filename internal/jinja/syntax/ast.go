// Package syntax reads Jinja templates into trees whose variables are bound to slots.
//
//	file, err := syntax.Parse("{{ a + 1 }}", syntax.Options{}, nil)
//
// It does not know which filters and tests exist: it lists those that a template uses, for the caller to check.
package syntax

import "fmt"

// A File is a parsed template.
type File struct {
	Root   Body
	Blocks map[string]*Block
	// Filters are the filters and tests that must exist even if they are never reached. Jinja excuses the others, which
	// are under an "if".
	Filters []*Filter
}

// An Error says why a template cannot be read.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// fail unwinds to Parse.
func fail(line int, format string, a ...any) { panic(&Error{line, fmt.Sprintf(format, a...)}) }

// A Node is an expression or a statement.
type Node interface{ Line() int }

// An Expr is a node that has a value.
type Expr = Node

// A Stmt is a node that is run for its effect.
type Stmt = Node

// pos is the line that a node starts on.
type pos int

func (p pos) Line() int { return int(p) }

// A Body is statements with variables of their own.
type Body struct {
	Scope *Scope
	Stmts []Stmt
}

// Expressions. A nil Expr is one that was left out.
type (
	// Const is a literal, as a value of package py.
	Const struct {
		pos
		Value any
	}
	// Name is a variable.
	Name struct {
		pos
		Ref
		Name  string
		Given bool // it is read, and may hold what the template was given
		use   use
	}
	// Sequence is a list or a tuple.
	Sequence struct {
		pos
		Items []Expr
		Tuple bool
	}
	// Dict is {key: value}.
	Dict struct {
		pos
		Pairs []Expr // keys and values alternate
	}
	// Cond is "Then if Test else Else".
	Cond struct {
		pos
		Test, Then, Else Expr
	}
	// Unary is one of not - +.
	Unary struct {
		pos
		Op string
		X  Expr
	}
	// Binary is one of and or + - * / // % **.
	Binary struct {
		pos
		Op   string
		X, Y Expr
	}
	// Concat is a ~ b ~ c.
	Concat struct {
		pos
		Items []Expr
	}
	// Compare is a chain such as a < b <= c. Its operators include "in" and "not in".
	Compare struct {
		pos
		Ops      []string
		Operands []Expr
	}
	// Attr is X.Name. As a target, X is the Name of a namespace.
	Attr struct {
		pos
		X    Expr
		Name string
	}
	// Item is X[Key].
	Item struct {
		pos
		X, Key Expr
	}
	// Slice is X[Start:Stop:Step].
	Slice struct {
		pos
		X, Start, Stop, Step Expr
	}
	// Call is Func(Args).
	Call struct {
		pos
		Func Expr
		Args Args
	}
	// Filter is "X | Name(Args)", or with Test, "X is Name(Args)". X is nil where it stands for a block's text.
	Filter struct {
		pos
		X    Expr
		Name string
		Args Args
		Test bool
	}
)

// Args are the arguments of a call, a filter or a test.
type Args struct {
	Values     []Expr // the positional ones, then one for each of Names
	Names      []string
	Star, More Expr // *args and **kwargs
}

// A use is what is done with a variable.
type use int

const (
	load use = iota
	store
	param
)

// Statements.
type (
	// Text is what stands between tags.
	Text struct {
		pos
		Text    string
		Guarded bool // not printed once the template has extended another
	}
	// Print is {{ X }}.
	Print struct {
		pos
		X       Expr
		Guarded bool // as in Text
	}
	// Do is {% do X %}.
	Do struct {
		pos
		X Expr
	}
	// If is if, elif and else. It has one more branch than tests when there is an else.
	If struct {
		pos
		Tests    []Expr
		Branches [][]Stmt
	}
	// For is a loop. Its filter has a scope, and so a copy of the target, of its own.
	For struct {
		pos
		Target, Iter       Expr
		Body, Else         Body
		Filter, TestTarget Expr
		TestScope          *Scope
		Recursive          bool
	}
	// Jump is break or continue.
	Jump struct {
		pos
		Break bool
	}
	// Set is {% set Target = X %}.
	Set struct {
		pos
		Target, X Expr
	}
	// Capture is a filter block, or with a Target, a set block. Filter may be nil.
	Capture struct {
		pos
		Target Expr
		Filter *Filter
		Body   Body
	}
	// With is {% with target = value %}.
	With struct {
		pos
		Targets, Values []Expr
		Body            Body
	}
	// Autoescape is {% autoescape On %}.
	Autoescape struct {
		pos
		On   Expr
		Body Body
	}
	// Macro defines Name, or else is the body of a call block, which makes Call.
	Macro struct {
		pos
		Name     *Name
		Call     *Call
		Params   []*Name
		Defaults []Expr // of the last parameters
		Body     Body
	}
	// Block is {% block Name %}.
	Block struct {
		pos
		Name             string
		Body             Body
		Scoped, Required bool
		Guarded          bool // as in Text
	}
	// Extends is {% extends Template %}.
	Extends struct {
		pos
		Template Expr
	}
	// Include is {% include Template %}.
	Include struct {
		pos
		Template               Expr
		Context, IgnoreMissing bool
	}
	// Import gives each target the export of the same place in Names. With no Names, its one target gets the module.
	Import struct {
		pos
		Template Expr
		Names    []string
		Targets  []*Name
		Context  bool
	}
)

// Walk calls visit for n, and if it returns true, walks n's children in the order of Jinja's own tree.
func Walk(n Node, visit func(Node) bool) {
	if n == nil || !visit(n) {
		return
	}
	switch n := n.(type) {
	case *Sequence:
		walk(visit, n.Items...)
	case *Dict:
		walk(visit, n.Pairs...)
	case *Cond:
		walk(visit, n.Test, n.Then, n.Else)
	case *Unary:
		walk(visit, n.X)
	case *Binary:
		walk(visit, n.X, n.Y)
	case *Concat:
		walk(visit, n.Items...)
	case *Compare:
		walk(visit, n.Operands...)
	case *Attr:
		walk(visit, n.X)
	case *Item:
		walk(visit, n.X, n.Key)
	case *Slice:
		walk(visit, n.X, n.Start, n.Stop, n.Step)
	case *Call:
		walk(visit, n.Func)
		n.Args.walk(visit)
	case *Filter:
		walk(visit, n.X)
		n.Args.walk(visit)
	default:
		walkStatement(n, visit)
	}
}

func walkStatement(n Stmt, visit func(Node) bool) {
	switch n := n.(type) {
	case *Print:
		walk(visit, n.X)
	case *Do:
		walk(visit, n.X)
	case *If:
		for i, branch := range n.Branches {
			if i < len(n.Tests) {
				walk(visit, n.Tests[i])
			}
			walk(visit, branch...)
		}
	case *For:
		walk(visit, n.Target, n.Iter)
		walk(visit, n.Body.Stmts...)
		walk(visit, n.Else.Stmts...)
		walk(visit, n.Filter)
	case *Set:
		walk(visit, n.Target, n.X)
	case *Capture:
		walk(visit, n.Target)
		walk(visit, n.Body.Stmts...)
		if n.Filter != nil {
			walk(visit, n.Filter)
		}
	case *With:
		walk(visit, n.Targets...)
		walk(visit, n.Values...)
		walk(visit, n.Body.Stmts...)
	case *Autoescape:
		walk(visit, n.On)
		walk(visit, n.Body.Stmts...)
	case *Macro:
		if n.Call != nil {
			walk(visit, n.Call)
		}
		walk(visit, n.Params...)
		walk(visit, n.Defaults...)
		walk(visit, n.Body.Stmts...)
	case *Block:
		walk(visit, n.Body.Stmts...)
	case *Extends:
		walk(visit, n.Template)
	case *Include:
		walk(visit, n.Template)
	case *Import:
		walk(visit, n.Template)
	}
}

func (a *Args) walk(visit func(Node) bool) {
	walk(visit, a.Values...)
	walk(visit, a.Star, a.More)
}

func walk[N Node](visit func(Node) bool, nodes ...N) {
	for _, n := range nodes {
		Walk(n, visit)
	}
}
