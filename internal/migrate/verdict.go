package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/store"
)

// ErrBlocked means that an import wrote nothing, because of the blockers in its report.
var ErrBlocked = errors.New("the master cannot move")

// maxReasons bounds the reasons that one blocker keeps, since it may have one for each minion.
const maxReasons = 3

// A Blocker is a part of a Salt master that is not carried, and whose loss changes a pillar, a state run, an automatic
// action or who may do what.
type Blocker struct {
	Name    string // by which [Options.Without] accepts the loss
	Reasons []string
	More    int // reasons that are left out
}

// A Report says what an import or an export did or, in a dry run, would do.
type Report struct {
	Tenant   string
	Settings string   // the lines added to the configuration, with secrets masked
	Route    string   // for an edge's configuration, if the tenant has names or ports of its own
	StoreKey string   // what to tell the operator about a new store key
	Secrets  []string // the names of the master's keys that were written
	Keys     map[store.KeyState]int
	Grains   int // of how many minions
	Mine     int

	Warnings []string   // what is carried in a way that may surprise
	Tuning   []string   // the options that are not carried, and are harmless to lose
	Blockers []*Blocker // that stop the import
	Accepted []*Blocker // that Options.Without names
	Pillars  string     // the result of the comparison with Salt, or why there was none
}

func (r *Report) warnf(format string, a ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, a...))
}

// blockf adds a reason to the blocker of that name.
func (r *Report) blockf(name, format string, a ...any) {
	i := slices.IndexFunc(r.Blockers, func(b *Blocker) bool { return b.Name == name })
	if i < 0 {
		i, r.Blockers = len(r.Blockers), append(r.Blockers, &Blocker{Name: name})
	}
	if b := r.Blockers[i]; len(b.Reasons) < maxReasons {
		b.Reasons = append(b.Reasons, fmt.Sprintf(format, a...))
	} else {
		b.More++
	}
}

// decide sets aside the blockers that the operator has named, and fails if any is left.
func (r *Report) decide(without []string) error {
	var left []*Blocker
	for _, b := range r.Blockers {
		if slices.Contains(without, b.Name) {
			r.Accepted = append(r.Accepted, b)
		} else {
			left = append(left, b)
		}
	}
	r.Blockers = left
	for _, name := range without {
		if name != comparison && !slices.Contains(namesOf(r.Accepted), name) {
			r.warnf("--without %s names no blocker", name)
		}
	}
	if len(left) > 0 {
		return ErrBlocked
	}
	return nil
}

// Verdict says in one line whether the master can move.
func (r *Report) Verdict() string {
	if names := namesOf(r.Blockers); len(names) > 0 {
		return fmt.Sprintf("This master cannot move, because of %s; nothing was written. Fix each, or accept its loss with --without NAME.",
			strings.Join(names, ", "))
	}
	var without string
	if names := namesOf(r.Accepted); len(names) > 0 {
		without = ", without " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("This master can move%s; %s.", without, r.Pillars)
}

func namesOf(blockers []*Blocker) (names []string) {
	for _, b := range blockers {
		names = append(names, b.Name)
	}
	return names
}
