package console

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"strait/internal/field"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A browser is asked to lay out only so many characters of one value, and bytes of one page.
const (
	maxText       = 500_000
	fullPage page = 16 << 20
)

// A page is the bytes that a reply has left for values. Those that come after are cut to a few lines each.
type page int

// asText shows text as it is and anything else as YAML, which keeps the bytes and numbers that JSON in a browser would not.
func (p *page) asText(v any) string {
	characters := min(max(int(*p), 2*maxSummary), maxText)
	var text string
	switch v.(type) {
	case *value.Map, []any:
		text = strings.TrimSuffix(yaml.Dump(v, yaml.DumpOptions{Width: -1, StopAfter: utf8.UTFMax * (characters + 1)}), "\n")
	default:
		text = strings.TrimRight(value.Str(v), "\n")
	}
	text = field.Shorten(text, characters)
	*p -= page(len(text))
	return text
}

type textEntry struct {
	Key    string `json:"key"`
	Text   string `json:"text"`
	Source string `json:"source,omitempty"`
}

// textEntries sorts by key, and never returns nil.
func textEntries(m *value.Map) []textEntry {
	entries, p := []textEntry{}, fullPage
	for key, v := range m.All() {
		entries = append(entries, textEntry{Key: p.asText(key), Text: p.asText(v)})
	}
	slices.SortFunc(entries, func(a, b textEntry) int { return cmp.Compare(a.Key, b.Key) })
	return entries
}

// stateVerdicts are what can come of a state, the most pressing first.
var stateVerdicts = []string{"failed", "changed", "would change", "unchanged"}

// A stateRow is one state of a state run.
type stateRow struct {
	Verdict      string  `json:"verdict"`
	ID           string  `json:"id"`
	Function     string  `json:"function"`
	Name         string  `json:"name"`
	SLS          string  `json:"sls,omitempty"`
	Comment      string  `json:"comment,omitempty"`
	Diff         string  `json:"diff,omitempty"`
	Changes      string  `json:"changes,omitempty"` // other than the diff
	Milliseconds float64 `json:"milliseconds"`

	order int64
}

// stateRows returns nil unless all of a return is states. It sorts them by verdict, and then as they ran.
func (p *page) stateRows(returned any) (rows []stateRow) {
	states, _ := returned.(*value.Map)
	for key := range states.All() {
		state, parts := states.Map(key), strings.Split(value.Str(key), "_|-")
		if len(parts) < 4 || !state.Has("result") {
			return nil
		}
		row := stateRow{
			Verdict: verdictOf(state), ID: p.asText(parts[1]), Function: p.asText(parts[0] + "." + parts[len(parts)-1]),
			Name: p.asText(strings.Join(parts[2:len(parts)-1], "_|-")), SLS: p.asText(state.Text("__sls__")), order: state.Int("__run_num__"),
		}
		if comment := state.Get("comment"); value.Truth(comment) {
			row.Comment = p.asText(comment)
		}
		row.Diff, row.Changes = p.splitChanges(state.Get("changes"))
		if ms, err := strconv.ParseFloat(strings.TrimSuffix(value.Str(state.Get("duration")), " ms"), 64); err == nil && ms > 0 && !math.IsInf(ms, 0) {
			row.Milliseconds = ms
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b stateRow) int {
		return cmp.Or(slices.Index(stateVerdicts, a.Verdict)-slices.Index(stateVerdicts, b.Verdict), cmp.Compare(a.order, b.order))
	})
	return rows
}

func verdictOf(state *value.Map) string {
	switch result := state.Get("result"); {
	case result == nil:
		return "would change"
	case !value.Truth(result):
		return "failed"
	case value.Truth(state.Get("changes")):
		return "changed"
	}
	return "unchanged"
}

func (p *page) splitChanges(changes any) (diff, rest string) {
	if m, _ := changes.(*value.Map); m.Text("diff") != "" {
		m = m.Copy()
		diff = p.asText(m.Text("diff"))
		m.Delete("diff")
		changes = m
	}
	if value.Truth(changes) {
		rest = p.asText(changes)
	}
	return diff, rest
}
