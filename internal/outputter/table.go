package outputter

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"strait/internal/value"
)

const (
	// cellWidth is the length at which a cell's words go on to its next line.
	cellWidth = 50
	// One wide cell pads every row. Beyond a free allowance, a table may be only so many times as large as its cells.
	freeTableSize  = 1 << 22
	maxTableGrowth = 64
	// maxProfileName is the length to which the profile cuts a state's name.
	maxProfileName = 60
)

// table shows each list within maps as a table, under the keys that lead to it. As in Salt, it shows no other value.
func (s *stream) table(v any, indent int) bool {
	m := outer(v)
	if m == nil {
		v = s.load(v)
		m, _ = v.(*value.Map)
	}
	if rows, isList := v.([]any); isList {
		return s.tableOf(rows, max(indent, 4))
	}
	for _, key := range sortedKeys(m) {
		s.write(spaces(indent) + s.paint(darkGray, value.Str(key)) + ":\n" + spaces(indent) + s.paint(darkGray, mapRule) + "\n")
		if !s.table(m.Get(key), indent+4) {
			return false
		}
	}
	return true
}

// tableOf takes rows that are all texts, all lists of texts, or all maps. The keys of the first map head the columns.
func (s *stream) tableOf(rows []any, indent int) bool {
	var cells [][]string
	for i, row := range rows {
		if reflect.TypeOf(row) != reflect.TypeOf(rows[0]) {
			return false
		}
		switch row := row.(type) {
		case string:
			cells = append(cells, []string{row})
		case []any:
			if slices.ContainsFunc(row, func(cell any) bool { _, isText := cell.(string); return !isText }) {
				return false
			}
			cells = append(cells, texts(row))
		case *value.Map:
			var labels, values []string
			for _, key := range sortedKeys(row) {
				labels, values = append(labels, heading(value.Str(key))), append(values, value.Str(row.Get(key)))
			}
			if i == 0 {
				cells = append(cells, labels)
			}
			cells = append(cells, values)
		default:
			return false
		}
	}
	return len(cells) == 0 || s.grid(cells, indent)
}

// heading makes a column's heading of a key. As in Python's title, a word starts after anything but a letter.
func heading(key string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		starts := !inWord
		inWord = unicode.IsUpper(r) || unicode.IsLower(r) || unicode.IsTitle(r)
		if starts {
			return unicode.ToTitle(r)
		}
		return unicode.ToLower(r)
	}, strings.ReplaceAll(key, "_", " "))
}

// grid draws rows of cells. As in Salt, it has the columns of its shortest row, and each row the lines of its shortest cell.
func (s *stream) grid(rows [][]string, indent int) bool {
	columns := len(slices.MinFunc(rows, func(a, b []string) int { return cmp.Compare(len(a), len(b)) }))
	if columns == 0 {
		return false
	}
	widths, wrapped := make([]int, columns), make([][][]string, len(rows))
	content, height := 0, len(rows)
	for i, row := range rows {
		wrapped[i] = rowLines(row)
		height += len(wrapped[i])
		for _, line := range wrapped[i] {
			for c := range widths {
				widths[c] = max(widths[c], utf8.RuneCountInString(line[c]))
				content += len(line[c]) + 1
			}
		}
	}
	width := 1
	for _, w := range widths {
		width += w + len(" | ")
	}
	if width*height > freeTableSize+maxTableGrowth*content {
		return false
	}
	rule := spaces(indent) + s.paint(lightGray, strings.Repeat("-", width)) + "\n"
	s.write(rule)
	for _, lines := range wrapped {
		for _, line := range lines {
			for c, w := range widths {
				line[c] = center(line[c], w)
			}
			s.write(spaces(indent) + s.paint(white, "| "+strings.Join(line[:columns], " | ")+" |") + "\n")
		}
		s.write(rule)
	}
	return true
}

// rowLines returns the lines that a row takes, each with a part of every cell.
func rowLines(row []string) (lines [][]string) {
	for c, cell := range row {
		parts := strings.Split(wrapCell(cell), "\n")
		if c == 0 {
			lines = make([][]string, len(parts))
		}
		lines = lines[:min(len(lines), len(parts))]
		for i := range lines {
			lines[i] = append(lines[i], parts[i])
		}
	}
	return lines
}

// wrapCell turns a space into a line break where the next word would reach cellWidth.
func wrapCell(text string) string {
	var out strings.Builder
	column := 0
	for i, word := range strings.Split(text, " ") {
		start, _, _ := strings.Cut(word, "\n")
		switch {
		case i == 0:
		case column+utf8.RuneCountInString(start) >= cellWidth:
			out.WriteByte('\n')
			column = 0
		default:
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		if at := strings.LastIndexByte(word, '\n'); at >= 0 {
			word, column = word[at+1:], 0
		}
		column += utf8.RuneCountInString(word)
	}
	return out.String()
}

// center is Python's, which puts an odd space on the left only if the width is odd.
func center(text string, width int) string {
	room := width - utf8.RuneCountInString(text)
	left := room/2 + room&width&1
	return spaces(left) + text + spaces(room-left)
}

// A timing is a row of the profile.
type timing struct {
	name, function string
	milliseconds   float64
}

// profile is one table of the states of all minions, the slowest last.
func (s *stream) profile(runs *value.Map) bool {
	var timings []timing
	for _, run := range runs.All() {
		switch run := s.load(run).(type) {
		case *value.Map:
			for tag := range run.All() {
				timings = append(timings, timingOf(tag, run.Map(tag)))
			}
		case []any: // the errors of a run that did not compile
			for _, problem := range run {
				timings = append(timings, timingOf(problem, &value.Map{}))
			}
		default:
			return false
		}
	}
	labels := []string{"name", "mod.fun", "duration (ms)"}
	width := len(labels[2])
	for _, t := range timings {
		width = max(width, len(fmt.Sprintf("%.4f", t.milliseconds)))
	}
	var rows [][]string
	for _, t := range timings {
		rows = append(rows, []string{t.name, t.function, fmt.Sprintf("%*.4f", width, t.milliseconds)})
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Or(cmp.Compare(a[2], b[2]), slices.Compare(a, b)) })
	return len(rows) == 0 || s.grid(slices.Insert(rows, 0, labels), 4)
}

// timingOf gives -1 for a state that has no duration. The fields are nil if what stands under the tag is no state.
func timingOf(tag any, fields *value.Map) timing {
	parts := strings.Split(value.Str(tag), tagSeparator)
	t := timing{"<>", parts[0] + "." + parts[len(parts)-1], -1}
	switch {
	case fields == nil:
		t.name = value.Str(tag)
	case fields.Get("name") != nil:
		t.name = value.Str(fields.Get("name"))
	case fields.Get("__id__") != nil:
		t.name = value.Str(fields.Get("__id__"))
	}
	if name := []rune(t.name); len(name) > maxProfileName {
		t.name = string(name[:maxProfileName-len("...")]) + "..."
	}
	if fields.Has("duration") {
		t.milliseconds = state{Map: fields}.milliseconds()
	}
	return t
}

// valuesOnly writes each minion's answer on a line, or each item if it is a list, without the ids.
func (s *stream) valuesOnly(answers *value.Map) bool {
	for _, answer := range answers.All() {
		if outer(answer) != nil {
			s.repr(answer)
			s.write("\n")
			continue
		}
		answer = s.load(answer)
		items, isList := answer.([]any)
		if !isList {
			items = []any{answer}
		}
		for _, item := range items {
			s.write(Safe(value.Str(item)) + "\n")
		}
	}
	return true
}
