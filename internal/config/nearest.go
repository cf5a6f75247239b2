package config

import (
	"slices"
	"strings"
)

// Nearest returns the known word that word is most likely a slip for, or "" if none is near. Letter case does not count.
func Nearest(word string, known []string) string {
	word = strings.ToLower(word)
	best, least := "", 0
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		shorter, longer := min(len(word), len(lower)), max(len(word), len(lower))
		if longer > 4*shorter {
			continue
		}
		edits := distance(word, lower)
		part := shorter >= 4 && (strings.Contains(lower, word) || strings.Contains(word, lower))
		if (edits <= max(1, longer/3) || part) && (best == "" || edits < least) {
			best, least = candidate, edits
		}
	}
	return best
}

// closest returns the known word that is the fewest edits away, however many those are. There must be one.
func closest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), maxCompared)])
	return slices.MinFunc(known, func(a, b string) int { return distance(word, a) - distance(word, b) })
}

// maxCompared bounds the work for one unknown word.
const maxCompared = 256

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, previous[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
