package highstate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxGroups bounds the different states, and the different messages, that one report keeps in memory.
	maxGroups = 20_000
	// A report has the commonest messages of each state, and some of the minions of each message.
	shownMessages = 5
	shownMinions  = 10
)

// anyMinion stands for a minion's own id, so that texts that differ only in that are one.
const anyMinion = "<minion>"

// A Report has the states that fail on the most minions.
type Report struct {
	States []FailingState `json:"states"`
	Total  int            `json:"total"` // of the states that fail anywhere
	// Partial says that there were more than maxGroups different states or messages, and that later ones are not counted.
	Partial bool `json:"partial,omitempty"`
}

// A FailingState is one that has failed in the last highstate of some minions.
type FailingState struct {
	State
	Minions       int       `json:"minions"`
	Messages      []Message `json:"messages"` // the commonest first
	OtherMessages int       `json:"other_messages"`
}

// A Message is one way in which a state fails.
type Message struct {
	Text    string   `json:"message"`
	Minions int      `json:"minions"`
	Some    []string `json:"some"` // of their ids
}

// Failing returns the states that fail on the most of some minions, up to a limit.
func (s *Service) Failing(ctx context.Context, ids []string, limit int) (Report, error) {
	t := tally{states: map[State]*stateTally{}}
	for row, err := range s.Rows.HighstateFailures(ctx, string(Failed)) {
		if err != nil {
			return Report{}, err
		}
		if _, wanted := slices.BinarySearch(ids, row.Minion); !wanted {
			continue
		}
		failures, err := unpackFailures(row.Failures)
		if err != nil {
			return Report{}, err
		}
		t.add(row.Minion, failures)
	}
	return t.report(limit), nil
}

// A tally groups failures by state, and then by message.
type tally struct {
	states   map[State]*stateTally
	messages int
	partial  bool
}

type stateTally struct {
	group[State]
	place    int // the earliest that it had among a minion's failures
	messages map[string]*group[string]
}

// A group counts the minions that have something in common.
type group[T any] struct {
	first, common T // as the first minion has it, and with anyMinion
	minions       int
	some          []string
	last          string
}

// add counts a minion once, though a state with names may fail on it several times.
func (g *group[T]) add(minion string) {
	if minion == g.last {
		return
	}
	g.minions, g.last = g.minions+1, minion
	if len(g.some) < shownMinions {
		g.some = append(g.some, minion)
	}
}

func (g *group[T]) shown() T {
	if g.minions == 1 {
		return g.first
	}
	return g.common
}

func (t *tally) add(minion string, failures []Failure) {
	for place, f := range failures {
		key, text := State{withoutID(f.SLS, minion), withoutID(f.ID, minion), f.Function}, withoutID(f.Message, minion)
		state := t.states[key]
		if state == nil && len(t.states) == maxGroups {
			t.partial = true
			continue
		} else if state == nil {
			state = &stateTally{group: group[State]{first: f.State, common: key}, place: place, messages: map[string]*group[string]{}}
			t.states[key] = state
		}
		state.add(minion)
		state.place = min(state.place, place)

		message := state.messages[text]
		if message == nil && t.messages == maxGroups {
			t.partial = true
			continue
		} else if message == nil {
			message = &group[string]{first: f.Message, common: text}
			state.messages[text] = message
			t.messages++
		}
		message.add(minion)
	}
}

// report puts a state before those that fail as often and later, since it may be their requisite.
func (t *tally) report(limit int) Report {
	states := slices.SortedFunc(maps.Values(t.states), func(a, b *stateTally) int {
		return cmp.Or(b.minions-a.minions, a.place-b.place,
			cmp.Compare(a.common.SLS, b.common.SLS), cmp.Compare(a.common.ID, b.common.ID), cmp.Compare(a.common.Function, b.common.Function))
	})
	r := Report{States: []FailingState{}, Total: len(states), Partial: t.partial}
	for _, state := range states[:min(len(states), limit)] {
		messages := slices.SortedFunc(maps.Values(state.messages), func(a, b *group[string]) int {
			return cmp.Or(b.minions-a.minions, cmp.Compare(a.common, b.common))
		})
		failing := FailingState{State: state.shown(), Minions: state.minions, Messages: []Message{}, OtherMessages: max(0, len(messages)-shownMessages)}
		for _, m := range messages[:min(len(messages), shownMessages)] {
			failing.Messages = append(failing.Messages, Message{Text: m.shown(), Minions: m.minions, Some: m.some})
		}
		r.States = append(r.States, failing)
	}
	return r
}

// withoutID puts anyMinion wherever an id stands as a word.
func withoutID(text, id string) string {
	inWord := func(i int) bool {
		return 0 <= i && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
	}
	var replaced strings.Builder
	copied := 0
	for from := 0; ; {
		i := strings.Index(text[from:], id)
		if i < 0 {
			break
		}
		start := from + i
		from = start + len(id)
		if !inWord(start-1) && !inWord(from) {
			replaced.WriteString(text[copied:start] + anyMinion)
			copied = from
		}
	}
	return replaced.String() + text[copied:]
}
