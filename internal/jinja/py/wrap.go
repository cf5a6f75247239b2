package py

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Wrap returns the lines that Python's textwrap.wrap does when it is told to leave tabs and other blanks as they are.
func (t *Thread) Wrap(text string, width int, breakLongWords, breakOnHyphens bool) []string {
	if width <= 0 {
		Raise("the width to wrap at must be positive, not %d", width)
	}
	t.Step(len(text))
	t.AllocEach(len(text), utf8.UTFMax)
	w := wrapper{t, width, breakLongWords, breakOnHyphens}
	return w.fill(w.chunks([]rune(text)))
}

type wrapper struct {
	t                   *Thread
	width               int
	breakWords, hyphens bool
}

// chunks splits a line into what is kept together: runs of blanks, words, and the parts of hyphenated words.
func (w wrapper) chunks(line []rune) (chunks [][]rune) {
	at := func(i int) rune {
		if i < 0 || i >= len(line) {
			return 0
		}
		return line[i]
	}
	blank := func(i int) bool { return strings.ContainsRune(" \t\n\v\f\r", at(i)) }
	letter := func(i int) bool { return IsWord(at(i)) && !unicode.IsDigit(at(i)) }
	// dashEnd returns the end of a dash between two words, "like--this", that starts at i, or 0.
	dashEnd := func(i int) int {
		end := i
		for (IsWord(at(i-1)) || strings.ContainsRune(`!"'&.,?`, at(i-1))) && at(end) == '-' {
			end++
		}
		if w.hyphens && end-i >= 2 && IsWord(at(end)) {
			return end
		}
		return 0
	}
	breaksAfter := func(i int) bool {
		return w.hyphens && at(i) == '-' && letter(i-1) && (letter(i-2) || at(i-2) == '-' && letter(i-3)) &&
			letter(i+1) && (letter(i+2) || at(i+2) == '-' && letter(i+3))
	}
	var end int
	for start := 0; start < len(line); start = end {
		if end = dashEnd(start); end == 0 {
			for end = start + 1; end < len(line) && blank(end) == blank(start) && dashEnd(end) == 0; end++ {
				if breaksAfter(end) {
					end++
					break
				}
			}
		}
		w.t.AllocItems(0)
		chunks = append(chunks, line[start:end])
	}
	return chunks
}

func (w wrapper) fill(chunks [][]rune) (lines []string) {
	isBlank := func(chunk []rune) bool {
		i := slices.IndexFunc(chunk, func(c rune) bool { return !IsSpace(c) })
		w.t.Scan(max(i, 0))
		return i < 0
	}
	for len(chunks) > 0 {
		if len(lines) > 0 && isBlank(chunks[0]) {
			chunks = chunks[1:]
		}
		var line [][]rune
		room := w.width
		for ; len(chunks) > 0 && len(chunks[0]) <= room; chunks = chunks[1:] {
			line, room = append(line, chunks[0]), room-len(chunks[0])
		}
		if len(chunks) > 0 && len(chunks[0]) > w.width {
			if word := chunks[0]; w.breakWords {
				end := w.breakAt(word[:room])
				line, chunks[0] = append(line, word[:end]), word[end:]
			} else if len(line) == 0 {
				line, chunks = append(line, word), chunks[1:]
			}
		}
		if len(line) > 0 && isBlank(line[len(line)-1]) {
			line = line[:len(line)-1]
		}
		if len(line) > 0 {
			w.t.AllocItems(0)
			lines = append(lines, string(slices.Concat(line...)))
		}
	}
	return lines
}

// breakAt returns how much to take of the part of a long word that fits: up to its last hyphen, if it has one.
func (w wrapper) breakAt(fits []rune) int {
	w.t.Scan(len(fits))
	for i, c := range slices.Backward(fits) {
		if w.hyphens && c == '-' {
			if slices.ContainsFunc(fits[:i], func(c rune) bool { return c != '-' }) {
				return i + 1
			}
			break
		}
	}
	return len(fits)
}
