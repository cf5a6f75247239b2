package ops

import (
	"context"
	"fmt"
	"time"

	"strait/internal/attempts"
	"strait/internal/highstate"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/store"
)

// A Story is how a minion is doing.
type Story struct {
	Verdict  attempts.Verdict `json:"verdict"`
	LastSeen time.Time        `json:"last_seen,omitzero"`
	// DeniedFingerprint is for a caller who may list keys.
	DeniedFingerprint string `json:"denied_fingerprint,omitempty"`
	// Highstate is nil if the caller may not see it. It has a JID only while its job is kept.
	Highstate *highstate.Run `json:"highstate,omitempty"`
}

// Story refuses as [Fleet.Profile] does. Its verdict is that of [Review.Diagnose].
func (f Fleet) Story(ctx context.Context, id string) (*Story, error) {
	op, err := f.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	ids, err := op.resolveInReach(publish.ListOf([]string{id}))
	if err != nil {
		return nil, err
	} else if len(ids) == 0 {
		return nil, fmt.Errorf("the minion %.100q is %w", id, store.ErrNotFound)
	}
	d, err := op.tenant.Verdict(ctx, id)
	if err != nil {
		return nil, err
	}
	story := &Story{Verdict: d.Verdict, LastSeen: d.LastSeen}
	if listKeys.allows(op.who.Principal, nil) {
		story.DeniedFingerprint = d.DeniedFingerprint
	}
	if sees, err := op.covers(highstateScope(op.who.Principal), id); !sees || !seesHighstates(op.who.Principal) {
		return story, err
	}
	runs, err := op.services.Highstates.Last(ctx, ids)
	if err != nil {
		return nil, err
	}
	story.Highstate = &runs[0]
	if serial, err := jobs.Serial(runs[0].JID); err == nil {
		if _, err := op.rows().Target(ctx, serial, id); err != nil {
			story.Highstate.JID = ""
			return story, ignoreNotFound(err)
		}
	}
	return story, nil
}
