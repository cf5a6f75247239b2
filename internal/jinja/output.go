package jinja

import (
	"slices"
	"sort"
	"strings"
	"sync"
)

// Output is the result of a render.
type Output struct {
	Text string
	// Prints are the parts of Text that expressions gave, in order, if the render had a Trace.
	Prints []Print

	name   string
	marks  []mark
	index  sync.Once
	starts []int // of the lines of Text
}

// A mark says who wrote the text from an offset on.
type mark struct {
	offset  int
	tmpl    *Template
	line    int
	literal bool // each line of it is a line of the template
}

const markSize = 32

// Source returns the template and line that wrote the first thing other than blanks on a line of Text. Lines count
// from 1. What a macro or a captured block wrote is put down to the line that printed it.
func (o *Output) Source(line int) (template string, sourceLine int) {
	if len(o.marks) == 0 {
		return o.name, 1
	}
	o.index.Do(func() {
		offset := 0
		for text := range strings.SplitAfterSeq(o.Text, "\n") {
			o.starts = append(o.starts, offset)
			offset += len(text)
		}
	})
	line = min(max(line, 1), len(o.starts))
	offset := len(o.Text) - len(strings.TrimLeft(o.Text[o.starts[line-1]:], " \t"))
	m := o.marks[max(sort.Search(len(o.marks), func(i int) bool { return o.marks[i].offset > offset })-1, 0)]
	if !m.literal {
		return m.tmpl.name, m.line
	}
	first, _ := slices.BinarySearch(o.starts, m.offset+1) // the line that the mark is on
	return m.tmpl.name, m.line + max(line-first, 0)
}

// A buffer collects what a template, a macro or a captured block prints.
type buffer struct {
	text    strings.Builder
	traced  bool // keep marks
	marks   []mark
	prints  []Print
	settled bool // the current line has more than blanks, and so has its mark
}

func (r *renderer) write(text string, literal bool) {
	b := r.out
	r.Alloc(len(text))
	if b.traced && text != "" {
		last := strings.LastIndexByte(text, '\n')
		if last >= 0 || !b.settled {
			r.Alloc(markSize)
			b.marks = append(b.marks, mark{b.text.Len(), r.run.tmpl, r.line, literal})
			b.settled = strings.TrimLeft(text[last+1:], " \t") != ""
		}
	}
	b.text.WriteString(text)
}

// capture returns what f prints.
func (r *renderer) capture(f func()) string {
	outer, inner := r.out, &buffer{}
	r.out = inner
	f()
	r.out = outer
	return r.finishBuffer(inner)
}
