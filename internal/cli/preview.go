package cli

import (
	"fmt"

	"strait/internal/client"
	"strait/internal/daemon"
)

// exitChanges is the status of "tree push --dry-run --exit-code" for a tree that would be served, and would change something.
const exitChanges = daemon.ExitCode(2)

// namedItems is how many names of one sort are listed for some minions. JSON has them all.
const namedItems = 40

// preview lists all but the failures, which are among a push's problems.
func (l *listing) preview(p *client.Preview) {
	for _, change := range p.Changes {
		if change.Count == p.Minions && p.Minions > namedMinions {
			l.row("all " + counted(p.Minions, "minion") + ":")
		} else {
			l.row(change.Few(namedMinions) + ":")
		}
		l.treeItems("+ gains", change.Gains)
		l.treeItems("- loses", change.Loses)
		l.treeItems("~ changed", change.Changes)
	}
	if len(p.OtherFiles) > 0 {
		l.row("No assigned state was seen to use these, though a template may:")
		l.treeItems("~ changed", client.TreeItems{Files: p.OtherFiles})
	}
	for _, finding := range p.Warnings {
		l.row("warning: " + finding.String())
	}
	for _, finding := range p.Unknown {
		l.row("not known: " + finding.String())
	}
}

func (l *listing) treeItems(verb string, items client.TreeItems) {
	for i, names := range [][]string{items.States, items.Pillar, items.Files} {
		kind := []string{"state", "pillar", "file"}[i]
		for _, name := range names[:min(len(names), namedItems)] {
			l.row("", verb, kind, name)
		}
		if more := len(names) - namedItems; more > 0 {
			l.row("", verb, kind, fmt.Sprintf("and %d more", more))
		}
	}
}

// dryRunSummary is the last line of a dry run.
func dryRunSummary(p *client.Preview) string {
	switch p.Outcome {
	case client.TreeRefused:
		return "The tree would be refused."
	case client.TreeUnchanged:
		return "The tree has no problems, and would change nothing for " + counted(p.Minions, "minion") + "."
	}
	return fmt.Sprintf("The tree has no problems. Changes were found for %d of %s.", p.Affected, counted(p.Minions, "minion"))
}
