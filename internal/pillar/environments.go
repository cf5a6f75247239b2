package pillar

import (
	"bytes"
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/value"
)

// startWindow is the longest that a daemon takes from its first pillar request to its start event.
const startWindow = 2 * time.Minute

// Environments returns the saltenv and pillarenv of a minion's configuration, as far as its requests have shown them.
func (s *Service) Environments(ctx context.Context, id string) (store.Environments, error) {
	record, err := s.Rows.PillarRecord(ctx, id)
	return record.Own, err
}

// A minionRequest is what one request shows of its minion's environments. The request of a job such as
// "state.apply pillarenv=dev" has the same form as the daemon's own, so they are told apart by what surrounds them.
type minionRequest struct {
	store.Environments
	at       time.Time
	process  int64 // the pid grain, which a job inherits from its daemon
	previous int64 // the pid grain among the stored claims; -1 if there are none
	refresh  bool
	override bool
}

func readMinionRequest(load *value.Map) minionRequest {
	return minionRequest{
		Environments: environmentsIn(load), at: time.Now(), process: load.Map("grains").Int("pid"), previous: -1,
		refresh: IsRefresh(load), override: load.Map("pillar_override").Len() > 0,
	}
}

// environmentsIn reads a load or a minion's options. An environment that is named by a number arrives as one.
func environmentsIn(m *value.Map) store.Environments {
	return store.Environments{SaltEnv: optionalText(m.Get("saltenv")), PillarEnv: optionalText(m.Get("pillarenv"))}
}

func optionalText(v any) string {
	if v == nil {
		return ""
	}
	return value.Str(v)
}

// IsRefresh reports whether a pillar request comes from saltutil.refresh_pillar, which the daemon itself carries out.
func IsRefresh(load *value.Map) bool { return value.Truth(load.Get("clean_cache")) }

func (p minionRequest) evidence(record store.PillarRecord) store.Evidence {
	previous := record.Process
	if record.Evidence == store.NoEvidence {
		previous = p.previous
	}
	invalid := func(env string) bool { return env != "" && (!policy.ValidEnv(env) || !utf8.ValidString(env)) }
	switch {
	case p.override || slices.ContainsFunc([]string{p.SaltEnv, p.PillarEnv}, invalid):
		return store.NoEvidence
	case p.refresh:
		return store.Daemon
	case p.process != previous:
		return store.FirstRequest
	}
	return store.AnyRequest
}

// applyTo returns the record as the request leaves it. To apply the same request again changes nothing.
func (p minionRequest) applyTo(record store.PillarRecord) store.PillarRecord {
	evidence := p.evidence(record)
	if evidence == store.NoEvidence {
		return record
	}
	if evidence >= record.Evidence {
		record.Own, record.Evidence = p.Environments, evidence
	}
	if record.Evidence < store.Daemon {
		record.Process = p.process
	}
	switch {
	case record.Evidence == store.Daemon && p.Environments == record.Own:
		record.Last, record.LastAsked = store.Environments{}, time.Time{}
	case p.Environments != record.Last || p.at.Sub(record.LastAsked) > startWindow/4: // else the write is saved
		record.Last, record.LastAsked = p.Environments, p.at
	}
	return record
}

// ConfirmEnvironments is for a daemon's start event: the request that came just before it was the daemon's own.
func ConfirmEnvironments(tx *store.Tx, id string) error {
	record, err := tx.PillarRecord(tx.Context(), id)
	if err != nil || time.Since(record.LastAsked) > startWindow {
		return err
	}
	record.Own, record.Evidence = record.Last, store.Daemon
	record.Last, record.LastAsked = store.Environments{}, time.Time{}
	return tx.PutPillarRecord(record)
}

func sameRecord(a, b store.PillarRecord) bool {
	return a.Own == b.Own && a.Evidence == b.Evidence && a.Process == b.Process &&
		a.Last == b.Last && a.LastAsked.Equal(b.LastAsked) && bytes.Equal(a.Schedule, b.Schedule)
}
