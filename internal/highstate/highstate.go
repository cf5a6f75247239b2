// Package highstate keeps the state of one tenant's fleet: how each minion's last highstate went, and which states fail on
// the most minions.
//
//	err := service.Record(ctx, minion, serial, load)
//	report, err := service.Failing(ctx, ids, 10)
//
// A highstate counts whoever started it: a job, salt-call, startup_states or the minion's schedule. Its record outlives
// its job, and goes with the minion's key.
package highstate

import (
	"context"
	"slices"
	"time"

	"strait/internal/fleet/roster"
	"strait/internal/jobs"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// A Verdict is how a highstate went. The names are stored.
type Verdict string

// The verdicts.
const (
	Failed      Verdict = "failed" // a state has failed, or the highstate did not compile
	WouldChange Verdict = "would_change"
	Changed     Verdict = "changed"
	Clean       Verdict = "clean"
	NeverRun    Verdict = "never_run"
)

// Verdicts has them all, the most pressing first.
var Verdicts = []Verdict{Failed, WouldChange, Changed, Clean, NeverRun}

// Pick returns the verdicts that have some names or, if no name is given, all.
func Pick(names ...string) (picked []Verdict, err error) {
	for _, name := range names {
		if verdict := Verdict(name); slices.Contains(Verdicts, verdict) {
			picked = append(picked, verdict)
		} else if name != "" {
			return nil, refusal.Invalidf("a verdict is failed, would_change, changed, clean or never_run, not %.40q", name)
		}
	}
	if picked == nil {
		return Verdicts, nil
	}
	return picked, nil
}

// A Run is a minion's last highstate.
type Run struct {
	Minion  string    `json:"id"`
	Verdict Verdict   `json:"verdict"`
	At      time.Time `json:"time,omitzero"`
	JID     string    `json:"jid,omitempty"` // of a job that may have expired
	DryRun  bool      `json:"dry_run"`

	States   int       `json:"states"`
	Changed  int       `json:"changed"` // or would change
	Failed   int       `json:"failed"`
	Failures []Failure `json:"failures,omitempty"` // the first maxFailures, as they ran
}

// A State names one in the tree. It is zero for the failure of a whole highstate, such as an error in rendering.
type State struct {
	SLS      string `json:"sls"`
	ID       string `json:"state"`
	Function string `json:"function"`
}

// A Failure is why a state has failed on one minion.
type Failure struct {
	State
	Message string `json:"message"`
}

// A Service keeps one tenant's highstates. Its methods take the ids of accepted minions, and all but Last need them sorted.
type Service struct {
	Rows   *store.Tenant
	Roster *roster.Roster
}

// Record stores a proven minion's return as its last highstate, if it is one. The serial is that of the return's job, or 0.
func (s *Service) Record(ctx context.Context, m *roster.Member, serial int64, load *value.Map) error {
	run, ok := read(load)
	if !ok {
		return nil
	}
	row := store.Highstate{
		Minion: m.ID, Verdict: string(run.Verdict), At: time.Now(), Serial: serial, DryRun: run.DryRun,
		States: run.States, Changed: run.Changed, Failed: run.Failed, Failures: packFailures(run.Failures),
	}
	return s.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error { return tx.PutHighstate(row) })
}

// Last returns the last highstate of each of some minions.
func (s *Service) Last(ctx context.Context, ids []string) ([]Run, error) {
	rows, err := s.Rows.HighstatesOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	runs := make([]Run, len(ids))
	for i, id := range ids {
		row, found := rows[id]
		if !found {
			runs[i] = Run{Minion: id, Verdict: NeverRun}
			continue
		}
		runs[i] = Run{Minion: id, Verdict: Verdict(row.Verdict), At: row.At, DryRun: row.DryRun, States: row.States, Changed: row.Changed, Failed: row.Failed}
		if row.Serial != 0 {
			runs[i].JID = jobs.JID(row.Serial)
		}
		if runs[i].Failures, err = unpackFailures(row.Failures); err != nil {
			return nil, err
		}
	}
	return runs, nil
}

// Counts has a number of minions for every verdict.
type Counts map[Verdict]int

// CountAll counts all of a tenant's accepted minions, whose number is given. It needs no roster.
func CountAll(ctx context.Context, rows *store.Tenant, accepted int) (Counts, error) {
	stored, err := rows.CountHighstates(ctx)
	counts := Counts{}
	for _, verdict := range Verdicts {
		counts[verdict] = stored[string(verdict)]
		accepted -= counts[verdict]
	}
	counts[NeverRun] = max(accepted, 0)
	return counts, err
}

// Count counts some minions.
func (s *Service) Count(ctx context.Context, ids []string) (Counts, error) {
	if len(ids) == s.Roster.Count(store.Accepted) {
		return CountAll(ctx, s.Rows, len(ids))
	}
	byVerdict, err := s.ByVerdict(ctx, ids)
	counts := Counts{}
	for _, verdict := range Verdicts {
		counts[verdict] = len(byVerdict[verdict])
	}
	return counts, err
}

// ByVerdict sorts some minions by the verdict of their last highstate.
func (s *Service) ByVerdict(ctx context.Context, ids []string) (map[Verdict][]string, error) {
	verdicts := slices.Repeat([]Verdict{NeverRun}, len(ids))
	for _, verdict := range []Verdict{Failed, WouldChange, Changed, Clean} {
		minions, err := s.Rows.MinionsWithVerdict(ctx, string(verdict))
		if err != nil {
			return nil, err
		}
		for _, id := range minions {
			if i, wanted := slices.BinarySearch(ids, id); wanted {
				verdicts[i] = verdict
			}
		}
	}
	byVerdict := map[Verdict][]string{}
	for i, id := range ids {
		byVerdict[verdicts[i]] = append(byVerdict[verdicts[i]], id)
	}
	return byVerdict, nil
}

// packFailures gives a list of [sls, id, function, message], or nothing.
func packFailures(failures []Failure) []byte {
	if len(failures) == 0 {
		return nil
	}
	list := make([]any, len(failures))
	for i, f := range failures {
		list[i] = []any{f.SLS, f.ID, f.Function, f.Message}
	}
	return wire.Marshal(list)
}

func unpackFailures(packed []byte) (failures []Failure, err error) {
	if len(packed) == 0 {
		return nil, nil
	}
	list, err := wire.Unmarshal(packed)
	for _, item := range value.AsList(list) {
		if f := value.AsList(item); len(f) >= 4 {
			failures = append(failures, Failure{State{value.Str(f[0]), value.Str(f[1]), value.Str(f[2])}, value.Str(f[3])})
		}
	}
	return failures, err
}
