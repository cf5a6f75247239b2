package api

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/review"
	"strait/internal/store"
	"strait/internal/value"
)

type minionRow struct {
	ID          string     `json:"id"`
	Connected   bool       `json:"connected"`
	Address     netip.Addr `json:"address,omitzero"`
	System      string     `json:"system,omitempty"`
	Version     string     `json:"version,omitempty"`
	FalseClaims bool       `json:"false_claims"`
}

func (r *request) minionRow(f *fleet, id string) (minionRow, error) {
	grains, err := r.tenant.Rows().Grains(r.ctx, id)
	system, version := labels(grains.Claimed)
	return minionRow{id, f.connected(id), f.present[id], system.Value, version.Value, f.claimsFalsely(id)}, err
}

// pageMinions takes tgt, tgt_type, offset, limit, again=true, and show, which is connected, lost or false.
func pageMinions(r *request) (any, error) {
	query := r.http.URL.Query()
	w, err := r.window()
	if err != nil {
		return nil, err
	}
	f, err := r.search(strings.TrimSpace(query.Get("tgt")), cmp.Or(query.Get("tgt_type"), "glob"), query.Get("again") == "true")
	if err != nil {
		return nil, err
	}
	wanted, known := map[string]func(string) bool{
		"":          func(string) bool { return true },
		"connected": f.connected,
		"lost":      func(id string) bool { return !f.connected(id) },
		"false":     f.claimsFalsely,
	}[query.Get("show")]
	if !known {
		return nil, invalid("show must be connected, lost or false, not %.40q", query.Get("show"))
	}
	shown := slices.DeleteFunc(slices.Clone(f.ids), func(id string) bool { return !wanted(id) })
	rows := []minionRow{}
	for _, id := range cut(shown, w) {
		row, err := r.minionRow(f, id)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return map[string]any{
		"matched": len(f.ids), "connected": f.count(f.connected), "false_claims": f.count(f.claimsFalsely),
		"total": len(shown), "minions": rows,
	}, nil
}

// A profile has nil for each list that the caller may not see.
type profile struct {
	minionRow
	Fingerprint string      `json:"fingerprint"`
	Accepted    time.Time   `json:"accepted"`
	Claimed     []textEntry `json:"claimed"`
	Trusted     []textEntry `json:"trusted"`
	False       []textEntry `json:"false"`
	MayRun      bool        `json:"may_run"`
	MayExplain  bool        `json:"may_explain"`
	MayPillar   bool        `json:"may_pillar"`
}

// profileMinion answers alike for a minion that is not accepted and for one that the caller may not know of.
func profileMinion(r *request) (any, error) {
	id, rights := r.http.PathValue("minion"), r.who.rights
	f, err := r.fleet(listOf([]string{id}))
	if err != nil {
		return nil, err
	} else if len(f.ids) == 0 {
		return nil, fmt.Errorf("the minion %.100q is %w", id, store.ErrNotFound)
	}
	key, err := r.tenant.Rows().Minion(r.ctx, id)
	if err != nil {
		return nil, err
	}
	p := profile{Fingerprint: auth.Fingerprint(key.PublicKey), Accepted: key.Changed, MayRun: !rights.Observer()}
	var seesTrust, seesGrains bool
	for answer, scope := range map[*bool]acl.Scope{
		&p.MayExplain: rights.Holds(acl.Explain),
		&p.MayPillar:  rights.Holds(acl.Pillar),
		&seesTrust:    r.trustScope(),
		&seesGrains:   r.trustScope().Or(rights.Where(acl.Call{Fun: "grains.items"})),
	} {
		if *answer, err = r.covers(scope, id); err != nil {
			return nil, err
		}
	}
	if seesGrains {
		claimed, err := r.tenant.Claimed(r.ctx, id)
		if err != nil {
			return nil, err
		}
		p.Claimed = textEntries(claimed)
	}
	if seesTrust {
		trust, err := review.TrustOf(r.ctx, r.tenant, id)
		if err != nil {
			return nil, err
		}
		p.Trusted, p.False = textEntries(trust.Grains), textEntries(trust.False)
		for i, grain := range p.Trusted {
			p.Trusted[i].Source = trust.Sources[grain.Key].String()
		}
	}
	p.minionRow, err = r.minionRow(f, id)
	return p, err
}

func pillarAsText(r *request) (any, error) {
	shown, err := showPillar(r)
	pillar, _ := shown.(*value.Map)
	return textEntries(pillar), err
}
