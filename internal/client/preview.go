package client

import (
	"fmt"
	"strings"
)

// The outcomes of a [Preview].
const (
	TreeUnchanged = "unchanged"
	TreeChanged   = "changed" // or the master cannot rule that out
	TreeRefused   = "refused"
)

// A Preview is what a tree would do to the minions if it were served. It holds no pillar value, unless the causes of
// failures were asked for.
type Preview struct {
	Outcome  string `json:"outcome,omitempty" enum:"unchanged changed refused" doc:"Only a dry run tells unchanged from changed."`
	Minions  int    `json:"minions" doc:"How many were checked."`
	Affected int    `json:"affected" doc:"How many are in some change."`

	Failures []TreeFinding `json:"failures" doc:"What fails now, and did not before. Any of them refuses the tree."`
	Warnings []TreeFinding `json:"warnings" doc:"What failed before too, or may fail for a minion that has yet to come."`
	Unknown  []TreeFinding `json:"unknown" doc:"What the master cannot tell."`

	Changes    []TreeChange `json:"changes"`
	OtherFiles []string     `json:"other_files" doc:"Changed files that no assigned state was seen to use."`
}

// SomeMinions are the minions that a part of a [Preview] is about.
type SomeMinions struct {
	Count   int      `json:"count"`
	Minions []string `json:"minions,omitempty" doc:"Fewer than count only in a very long answer."`
}

// A TreeFinding is one thing about a tree, however many minions meet it.
type TreeFinding struct {
	Area  string `json:"area" enum:"policy trust pillar states reactors preview"`
	Place string `json:"place,omitempty" doc:"FILE:LINE, with the environment unless that is base."`
	Text  string `json:"text"`
	SomeMinions
}

// A TreeChange is all that would change for exactly these minions. A minion may be in several.
type TreeChange struct {
	SomeMinions
	Gains   TreeItems `json:"gains,omitzero"`
	Loses   TreeItems `json:"loses,omitzero"`
	Changes TreeItems `json:"changes,omitzero" doc:"Pillar keys with another value, and edited files that the minions' states use."`
}

// TreeItems are sorted names.
type TreeItems struct {
	States []string `json:"states,omitempty"`
	Pillar []string `json:"pillar,omitempty" doc:"Keys, such as db:password."`
	Files  []string `json:"files,omitempty" doc:"salt:// URLs, and pillar://ENV for a pillar environment."`
}

// String gives the finding in one line, with its first few minions.
func (f TreeFinding) String() string {
	const named = 3
	text := strings.TrimSpace(f.Area+" "+f.Place) + ": " + f.Text
	if f.Count > 0 {
		text += " (for " + f.Few(named) + ")"
	}
	return text
}

// Few names up to n of the minions, and counts the rest.
func (s SomeMinions) Few(n int) string {
	named := s.Minions[:min(n, len(s.Minions))]
	if more := s.Count - len(named); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), more)
	}
	return strings.Join(named, ", ")
}
