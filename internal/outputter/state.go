package outputter

import (
	"fmt"
	"strconv"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// A state's tag is its module, id, name and function, joined by this.
const tagSeparator = "_|-"

func isStateTag(key any) bool { return strings.Contains(value.Str(key), tagSeparator) }

// A state is one result in a run.
type state struct {
	*value.Map
	tag      []string
	id, name string
	result   any // true, false, or nil for one that would change in test mode
	order    float64
}

func newState(tag any, fields *value.Map) (s state, ok bool) {
	s = state{Map: fields, tag: strings.Split(value.Str(tag), tagSeparator), result: fields.Get("result")}
	_, decided := s.result.(bool)
	if len(s.tag) < 4 || !decided && s.result != nil || !fields.Has("changes") {
		return s, false
	}
	s.id, s.name = s.tag[1], s.tag[2]
	s.order, _ = number(fields.Get("__run_num__"))
	return s, true
}

// milliseconds returns how long the state took, which old minions write as "1.5 ms".
func (s state) milliseconds() float64 {
	if ms, ok := number(s.Get("duration")); ok {
		return ms
	}
	text, _, _ := strings.Cut(s.Text("duration"), " ms")
	ms, _ := strconv.ParseFloat(strings.TrimSpace(text), 64) // what cannot be read adds nothing
	return ms
}

func (s state) warnings() string {
	if list, ok := s.Get("warnings").([]any); ok {
		return strings.Join(texts(list), "\n")
	}
	return value.Str(s.Get("warnings"))
}

func (s state) comment() string {
	var out strings.Builder
	comment := strings.TrimFunc(value.Str(s.Get("comment")), py.IsSpace)
	out.WriteString(strings.ReplaceAll(comment, "\n", "\n"+spaces(margin)))
	switch data := s.Get("data").(type) {
	case []any:
		for _, item := range data {
			out.WriteString(" " + value.Str(item))
		}
	case *value.Map:
		for key, item := range data.All() {
			out.WriteString("\n\t\t" + value.Str(key) + ": " + value.Str(item))
		}
	default:
		if s.Has("data") {
			out.WriteString(" " + value.Str(data))
		}
	}
	return out.String()
}

func (r *report) full(s state, c color, changes string) []string {
	r.malformed = r.malformed || !s.Has("comment")
	lines := []string{r.paint(c, "----------")}
	field := func(label, text string) {
		lines = append(lines, "    "+r.paint(c, fmt.Sprintf("%8s: %s", label, text)))
	}
	field("ID", s.id)
	field("Function", s.tag[0]+"."+s.tag[3])
	if s.name != s.id {
		field("Name", s.name)
	}
	field("Result", value.Str(s.result))
	field("Comment", s.comment())
	if s.Has("start_time") {
		duration := ""
		if s.Has("duration") && s.Get("duration") != "" {
			duration = value.Str(s.Get("duration")) + " ms"
		}
		field("Started", value.Str(s.Get("start_time")))
		field("Duration", duration)
	}
	lines = append(lines, r.code(c)+"     Changes:   "+changes+r.code(reset))
	if s.Has("warnings") {
		lines = append(lines, "   "+r.paint(lightRed, " Warnings: "+fill(s.warnings())))
	}
	return lines
}

// fill wraps text between the margin and column 80, as Python's textwrap.fill does.
func fill(text string) string {
	var flat strings.Builder
	column := 0
	for _, r := range text {
		switch r {
		case '\t':
			flat.WriteString(spaces(8 - column%8))
			column += 8 - column%8
		case '\n', '\r':
			flat.WriteByte(' ')
			column = 0
		case '\v', '\f':
			flat.WriteByte(' ')
			column++
		default:
			flat.WriteRune(r)
			column++
		}
	}
	lines := newThread(unlimited).Wrap(flat.String(), 80-margin, true, true)
	return strings.TrimLeftFunc(strings.Join(lines, "\n"+spaces(margin)), py.IsSpace)
}

func (r *report) terse(s state, c color) string {
	outcome := "Clean"
	switch {
	case s.result == false:
		outcome = "Failed"
	case s.result == nil:
		outcome = "Differs"
	case value.Truth(s.Get("changes")):
		outcome = "Changed"
	}
	warnings := ""
	if s.Has("warnings") {
		warnings = r.paint(lightRed, "Warnings:\n"+s.warnings())
	}
	line := fmt.Sprintf(" Name: %s - Function: %s.%s - Result: %s", s.name, s.tag[0], s.tag[len(s.tag)-1], outcome)
	if s.Has("start_time") {
		line += fmt.Sprintf(" - Started: %s - Duration: %s ms", value.Str(s.Get("start_time")), value.Str(s.Get("duration")))
	}
	return warnings + " " + r.paint(c, line)
}

// A tally sums up a run.
type tally struct {
	succeeded, failed, pending, changed, warned int
	serial, parallel                            float64 // milliseconds: the sum, and the longest
	worst                                       color   // of the last state shown that did not succeed
}

func (t *tally) add(s state, changed bool) {
	switch s.result {
	case true:
		t.succeeded++
	case false:
		t.failed++
	default:
		t.pending++
	}
	if changed {
		t.changed++
	}
	if s.Has("__parallel__") {
		t.parallel = max(t.parallel, s.milliseconds())
	} else {
		t.serial += s.milliseconds()
	}
}

func (r *report) summary(id string, t tally) []string {
	states := t.succeeded + t.failed + t.pending
	width := len("Succeeded: ")
	if states > 0 {
		width += len(strconv.Itoa(max(t.succeeded, t.failed, t.pending, t.warned)))
	}
	rule := strings.Repeat("-", width)
	count := func(c color, label string, n int) string {
		return r.paint(c, fmt.Sprintf("%s: %*d", label, width-len(label)-2, n))
	}

	var notes []string
	if t.pending > 0 {
		notes = append(notes, r.paint(lightYellow, "unchanged="+strconv.Itoa(t.pending)))
	}
	if t.changed > 0 {
		notes = append(notes, r.paint(green, "changed="+strconv.Itoa(t.changed)))
	}
	succeeded := count(green, "Succeeded", t.succeeded+t.pending)
	if len(notes) > 0 {
		succeeded += " (" + strings.Join(notes, ", ") + ")"
	}
	failure := cyan
	if t.failed > 0 {
		failure = red
	}
	lines := []string{r.paint(cyan, "\nSummary for "+id+"\n"+rule), succeeded, count(failure, "Failed", t.failed)}
	if t.warned > 0 {
		lines = append(lines, count(lightRed, "Warnings", t.warned))
	}

	elapsed, unit := t.serial+t.parallel, "ms"
	if elapsed > 999 {
		elapsed, unit = elapsed/1000, "s"
	}
	return append(lines,
		r.paint(cyan, fmt.Sprintf("%s\nTotal states run: %*d", rule, width-7, states)),
		r.paint(cyan, fmt.Sprintf("Total run time: %*.3f %s", width-5, elapsed, unit)))
}
