package jinja

import (
	"unsafe"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

// A Print is a part of some text that an expression gave, and that the template's author therefore did not write.
type Print struct {
	Start, End int
	// Encoded is set if the part stands for data: it is a list or a dict, or came from a filter such as json. It is the
	// text before any indent.
	Encoded string
	// Data is the list or dict, if it is one that no filter has encoded.
	Data any
}

const printSize = 64

// A Trace records where renders print the values of expressions. It belongs to one thread.
type Trace struct {
	prints map[identity][]Print // of the texts that were captured or encoded
}

// An identity tells a string from an equal one that was made elsewhere. By its content, a string from outside could pass
// for the output of a macro. The pointer also keeps the string's memory from being used again.
type identity struct {
	data   *byte
	length int
}

func identityOf(text string) identity { return identity{unsafe.StringData(text), len(text)} }

// Of returns the prints in a text that a template, a macro or a block has given, and whether it is such a text.
func (t *Trace) Of(text string) ([]Print, bool) {
	prints, known := t.prints[identityOf(text)]
	return prints, known
}

func (t *Trace) put(text string, prints []Print) {
	if len(text) < 2 { // Go shares the memory of such strings
		return
	}
	if t.prints == nil {
		t.prints = map[identity][]Print{}
	}
	t.prints[identityOf(text)] = prints
}

// encoders are the filters whose result is data in a form that YAML reads, whatever their input.
var encoders = map[string]bool{
	"json": true, "tojson": true, "yaml": true, "yaml_encode": true, "yaml_dquote": true, "yaml_squote": true,
	"dict_to_sls_yaml_params": true,
}

// traceFilter notes a result that is encoded data, or is that with other white space around its lines.
func (r *renderer) traceFilter(name string, input, result any) {
	text, isText := py.AsString(result)
	if r.in.Trace == nil || !isText {
		return
	}
	encoded := text
	if name == "indent" || name == "trim" {
		before, _ := py.AsString(input)
		prints, _ := r.in.Trace.Of(before)
		if len(prints) != 1 || prints[0].Encoded == "" || prints[0].End-prints[0].Start != len(before) || prints[0].Data != nil {
			return
		}
		encoded = prints[0].Encoded
	} else if !encoders[name] {
		return
	}
	r.Alloc(printSize)
	r.in.Trace.put(text, []Print{{End: len(text), Encoded: encoded}})
}

// writeValue prints the text of a value.
func (r *renderer) writeValue(v any, text string) {
	if r.in.Trace != nil && text != "" {
		prints, known := r.in.Trace.Of(text)
		if !known {
			prints = []Print{{End: len(text)}}
			switch v.(type) {
			case *py.Dict, *py.List:
				prints[0].Encoded, prints[0].Data = text, r.ToValue(v)
			}
		}
		r.AllocEach(len(prints), printSize)
		for _, p := range prints {
			p.Start, p.End = p.Start+r.out.text.Len(), p.End+r.out.text.Len()
			r.out.prints = append(r.out.prints, p)
		}
	}
	r.write(text, false)
}

// finishBuffer returns the text of a buffer that is complete.
func (r *renderer) finishBuffer(b *buffer) string {
	text := b.text.String()
	if r.in.Trace != nil {
		r.Alloc(printSize)
		r.in.Trace.put(text, b.prints)
	}
	return text
}

// isWritten reports whether every value that an expression can have is written in the template.
func isWritten(x syntax.Expr) bool {
	switch x := x.(type) {
	case *syntax.Const, nil:
		return true
	case *syntax.Cond:
		return isWritten(x.Then) && isConstant(x.Else)
	}
	return false
}
