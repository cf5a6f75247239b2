package console

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"strait/internal/value"
)

// A block is a part of a result that is shown by itself, so that a long one cannot hide another.
type block struct {
	Name string `json:"name,omitempty"` // stderr, stdout or diff; empty for the rest
	excerpt
}

// blockNames are the keys of a map whose texts get blocks of their own, the most pressing first.
var blockNames = []string{"stderr", "stdout", "diff"}

// blocks cuts a return, or a state's changes, into blocks.
func (p *page) blocks(v any) []block {
	m, isMap := v.(*value.Map)
	if !isMap || m.Len() == 0 {
		return []block{{excerpt: p.excerpt(v)}}
	}
	var blocks []block
	rest := m.Copy()
	for _, name := range blockNames {
		if text, _ := m.Get(name).(string); text != "" {
			blocks = append(blocks, block{name, p.excerpt(text)})
			rest.Delete(name)
		}
	}
	if rest.Len() > 0 {
		blocks = append(blocks, block{excerpt: p.excerpt(rest)})
	}
	return blocks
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
	Comment      excerpt `json:"comment"`
	Changes      []block `json:"changes,omitempty"`
	Milliseconds float64 `json:"milliseconds"`
}

// A state is one in a minion's return.
type state struct {
	*value.Map
	key []string // the module, the id, the parts of the name, and the function
}

// statesOf returns nil unless all of a return is states. It sorts them by verdict, and then as they ran.
func statesOf(returned any) (states []state) {
	all, _ := returned.(*value.Map)
	for key := range all.All() {
		s := state{all.Map(key), strings.Split(value.Str(key), "_|-")}
		if len(s.key) < 4 || !s.Has("result") {
			return nil
		}
		states = append(states, s)
	}
	slices.SortStableFunc(states, func(a, b state) int {
		byVerdict := slices.Index(stateVerdicts, a.verdict()) - slices.Index(stateVerdicts, b.verdict())
		return cmp.Or(byVerdict, cmp.Compare(a.Int("__run_num__"), b.Int("__run_num__")))
	})
	return states
}

func (s state) verdict() string {
	switch result := s.Get("result"); {
	case result == nil:
		return "would change"
	case !value.Truth(result):
		return "failed"
	case value.Truth(s.Get("changes")):
		return "changed"
	}
	return "unchanged"
}

// stateRows spends the page on states in their order, so that failures are the last to be cut short.
func (p *page) stateRows(states []state) (rows []stateRow) {
	for _, s := range states {
		last := len(s.key) - 1
		row := stateRow{
			Verdict: s.verdict(), ID: p.asText(s.key[1]), Function: p.asText(s.key[0] + "." + s.key[last]),
			Name: p.asText(strings.Join(s.key[2:last], "_|-")), SLS: p.asText(s.Text("__sls__")),
		}
		if comment := s.Get("comment"); value.Truth(comment) {
			row.Comment = p.excerpt(comment)
		}
		if changes := s.Get("changes"); value.Truth(changes) {
			row.Changes = p.blocks(changes)
		}
		ms, err := strconv.ParseFloat(strings.TrimSuffix(value.Str(s.Get("duration")), " ms"), 64)
		if err == nil && ms > 0 && !math.IsInf(ms, 0) {
			row.Milliseconds = ms
		}
		rows = append(rows, row)
	}
	return rows
}
