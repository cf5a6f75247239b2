package syntax

import "slices"

// A Scope lists the variables of a template, a block, a macro or a loop's body.
//
// Jinja decides before rendering which scope each name belongs to. A scope that sets a name anywhere has a variable of
// its own for it throughout, which starts as a copy of the enclosing scope's.
type Scope struct {
	Slots []Slot
	// Exports is set for the top of a template, whose variables blocks and importers can see.
	Exports bool

	parent *Scope
	byName map[string]int
}

// A Slot is a variable, and how it gets its first value each time its scope is entered.
type Slot struct {
	Name   string
	Start  Start
	Outer  Ref  // for FromOuter
	Stored bool // the template sets it, so an included one can see it
}

// A Start is where a variable's first value comes from.
type Start int

// The sources of a first value.
const (
	Unset       Start = iota // nowhere: it is undefined until it is set
	FromContext              // what the template was given
	FromOuter                // the enclosing scope
	Parameter                // the statement that owns the scope
	Implicit                 // the same, for loop, self, super, caller, varargs and kwargs
)

// A Ref locates a variable: so many scopes out, in this slot.
type Ref struct{ Up, Slot int }

// Implicit returns the slot of a special variable such as "loop", or -1 if the scope has no use for it.
func (s *Scope) Implicit(name string) int {
	if i, ok := s.byName[name]; ok && s.Slots[i].Start == Implicit {
		return i
	}
	return -1
}

// Slot returns the slot of one of the scope's own variables, or -1.
func (s *Scope) Slot(name string) int {
	if i, ok := s.byName[name]; ok {
		return i
	}
	return -1
}

func (s *Scope) find(name string) (Ref, bool) {
	for up := 0; s != nil; up, s = up+1, s.parent {
		if i, ok := s.byName[name]; ok {
			return Ref{up, i}, true
		}
	}
	return Ref{}, false
}

// fromContext reports whether a variable starts from the context, or as a copy of one that does.
func (s *Scope) fromContext(ref Ref) bool {
	for range ref.Up {
		s = s.parent
	}
	slot := s.Slots[ref.Slot]
	return slot.Start == FromContext || slot.Start == FromOuter && s.fromContext(slot.Outer)
}

func (s *Scope) add(slot Slot) {
	if s.byName == nil {
		s.byName = map[string]int{}
	}
	s.byName[slot.Name] = len(s.Slots)
	s.Slots = append(s.Slots, slot)
}

// note records a use of a name. What is first set under an "if" may never be, and so starts from the context.
func (s *Scope) note(name string, u use, conditional bool) {
	ref, found := s.find(name)
	switch {
	case u == load && found:
	case u == load:
		s.add(Slot{Name: name, Start: FromContext})
	case found && ref.Up == 0:
		s.Slots[ref.Slot].Stored = true
	case u == param:
		s.add(Slot{Name: name, Start: Parameter, Stored: true})
	case found:
		s.add(Slot{Name: name, Start: FromOuter, Outer: ref, Stored: true})
	case conditional:
		s.add(Slot{Name: name, Start: FromContext, Stored: true})
	default:
		s.add(Slot{Name: name, Start: Unset, Stored: true})
	}
}

// declare notes the names that nodes use in s itself, leaving out the scopes within.
func (s *Scope) declare(conditional bool, nodes ...Node) {
	var visit func(Node) bool
	visit = func(n Node) bool {
		switch n := n.(type) {
		case *Name:
			s.note(n.Name, n.use, conditional)
		case *If:
			s.declare(conditional, n.Tests[0])
			for i, branch := range n.Branches {
				if 0 < i && i < len(n.Tests) {
					s.declare(true, n.Tests[i])
				}
				s.declare(true, branch...)
			}
		case *Set:
			walk(visit, n.X, n.Target)
		case *For:
			walk(visit, n.Iter)
		case *Capture:
			if n.Target != nil {
				walk(visit, n.Target)
			} else {
				walk(visit, n.Filter)
			}
		case *With:
			walk(visit, n.Values...)
		case *Macro:
			if n.Name != nil {
				walk(visit, n.Name)
			} else {
				walk(visit, n.Call)
			}
		case *Import:
			walk(visit, n.Template)
			walk(visit, n.Targets...)
		case *Block, *Autoescape:
		default:
			return true
		}
		return false
	}
	walk(visit, nodes...)
}

// implicit gives s those of the special names that stmts read before they set them.
func (s *Scope) implicit(stmts []Stmt, names ...string) {
	walk(func(n Node) bool {
		if name, ok := n.(*Name); ok {
			if i := slices.Index(names, name.Name); i >= 0 {
				names = slices.Delete(names, i, i+1)
				if name.use == load && s.Slot(name.Name) < 0 {
					s.add(Slot{Name: name.Name, Start: Implicit, Stored: true})
				}
			}
		}
		_, block := n.(*Block)
		return !block && len(names) > 0
	}, stmts...)
}

// A resolver binds names to slots, and makes the checks that depend on what a node is within. It is passed by value.
type resolver struct {
	file    *File
	scope   *Scope
	soft    bool // directly under an "if"
	guarded bool // output stops once the template has extended another
	inFor   bool // anywhere within a loop
	canJump bool
}

func resolve(stmts []Stmt) *File {
	checkDepth(stmts)
	file := &File{Root: Body{&Scope{Exports: true}, stmts}}
	file.Root.Scope.implicit(stmts, "self")
	resolver{file: file, guarded: true}.body(&file.Root)
	return file
}

// checkDepth bounds what the parser's own count cannot: chains such as a+b+c, which it reads in a loop.
func checkDepth(stmts []Stmt) {
	var check func(depth int, parent Node)
	check = func(depth int, parent Node) {
		if depth > maxDepth {
			fail(parent.Line(), "the template is nested more than %d deep", maxDepth)
		}
		Walk(parent, func(n Node) bool {
			if n != parent {
				check(depth+1, n)
			}
			return n == parent
		})
	}
	for _, s := range stmts {
		check(0, s)
	}
}

// body resolves b within its scope, which it makes if need be. The other nodes belong to that scope too.
func (r resolver) body(b *Body, before ...Node) resolver {
	if b.Scope == nil {
		b.Scope = &Scope{parent: r.scope}
	}
	r.scope, r.soft = b.Scope, false
	r.scope.declare(false, before...)
	r.scope.declare(false, b.Stmts...)
	r.bind(before...)
	r.bind(b.Stmts...)
	return r
}

func (r resolver) bind(nodes ...Node) { walk(r.visit, nodes...) }

func (r resolver) visit(n Node) bool {
	switch n := n.(type) {
	case *Name:
		if n.use == store && n.Name == "loop" && r.inFor {
			fail(n.Line(), "cannot assign to 'loop' within a loop")
		}
		n.Ref, _ = r.scope.find(n.Name)
		n.Given = n.use == load && r.scope.fromContext(n.Ref)
	case *Filter:
		if !r.soft {
			r.file.Filters = append(r.file.Filters, n)
		}
	case *If, *Cond:
		if !r.soft {
			r.soft = true
			r.bind(n)
			return false
		}
	case *Text:
		n.Guarded = r.guarded
	case *Print:
		n.Guarded = r.guarded
	case *Jump:
		if !r.canJump {
			fail(n.Line(), "'break' and 'continue' must be within a loop")
		}
	case *Extends:
		if !r.scope.Exports {
			fail(n.Line(), "'extends' must be at the top of a template")
		}
	case *Import:
		walk(r.visit, n.Targets...)
	default:
		return !r.nested(n)
	}
	return true
}

// nested resolves n if it is a statement with a scope of its own.
func (r resolver) nested(n Node) bool {
	switch n := n.(type) {
	case *For:
		r.loop(n)
	case *Capture:
		r.bind(n.Target)
		r.guarded = r.guarded && n.Target == nil
		if inner := r.body(&n.Body); n.Filter != nil {
			inner.scope.declare(false, n.Filter)
			inner.bind(n.Filter)
		}
	case *With:
		r.bind(n.Values...)
		r.body(&n.Body, n.Targets...)
	case *Autoescape:
		r.body(&n.Body, n.On)
	case *Macro:
		r.macro(n)
	case *Block:
		r.block(n)
	default:
		return false
	}
	return true
}

func (r resolver) loop(n *For) {
	r.inFor = true
	r.bind(n.Iter)
	if n.Filter != nil {
		n.TestScope = r.body(&Body{}, n.TestTarget, n.Filter).scope
	}
	if n.Else.Stmts != nil {
		outside := r
		outside.canJump = r.canJump && !n.Recursive
		outside.body(&n.Else)
	}

	scope := &Scope{parent: r.scope}
	scope.declare(false, n.Target)
	if scope.Slot("loop") >= 0 {
		fail(n.Line(), "cannot assign to 'loop' within a loop")
	}
	wanted := n.Recursive
	Walk(n, func(n Node) bool {
		if block, ok := n.(*Block); ok && block.Scoped {
			wanted = true
		}
		return !wanted
	})
	if wanted {
		scope.add(Slot{Name: "loop", Start: Implicit, Stored: true})
	} else {
		scope.implicit(n.Body.Stmts, "loop")
	}
	n.Body.Scope, r.canJump = scope, true
	r.body(&n.Body, n.Target)
}

func (r resolver) macro(n *Macro) {
	if n.Name != nil {
		r.bind(n.Name)
	} else {
		r.bind(n.Call)
	}
	scope := &Scope{parent: r.scope}
	for _, p := range n.Params { // so they have the first slots, in order
		scope.note(p.Name, param, false)
	}
	scope.implicit(n.Body.Stmts, "caller", "varargs", "kwargs")
	n.Body.Scope, r.guarded, r.canJump = scope, false, false
	r.body(&n.Body, n.Defaults...)
}

func (r resolver) block(n *Block) {
	if r.file.Blocks[n.Name] != nil {
		fail(n.Line(), "the block '%s' is defined twice", n.Name)
	}
	if r.file.Blocks == nil {
		r.file.Blocks = map[string]*Block{}
	}
	r.file.Blocks[n.Name] = n
	n.Guarded = r.scope.Exports
	n.Body.Scope = &Scope{}
	n.Body.Scope.implicit(n.Body.Stmts, "self", "super")
	resolver{file: r.file, inFor: r.inFor}.body(&n.Body)
}
