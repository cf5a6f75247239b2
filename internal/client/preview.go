package client

// The outcomes of a [Preview].
const (
	TreeUnchanged = "unchanged"
	TreeChanged   = "changed" // or the master cannot rule that out
	TreeRefused   = "refused"
)

// A Preview is what a tree would do to the minions if it were served. It holds no pillar value, unless the causes of
// failures were asked for.
type Preview struct {
	Outcome string `json:"outcome,omitempty" enum:"unchanged changed refused" doc:"Only a dry run tells unchanged from changed."`
	Minions int    `json:"minions" doc:"How many were checked."`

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
