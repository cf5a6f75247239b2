package ops

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/fleet"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/review"
	"strait/internal/store"
	"strait/internal/value"
)

// Fleet are the operations on the accepted minions that the caller may know of.
type Fleet struct{ caller *Caller }

// Fleet returns the operations on the accepted minions that the caller may know of.
func (c *Caller) Fleet() Fleet { return Fleet{c} }

// A fleetView is some of the fleet at one moment.
type fleetView struct {
	op          *operation
	ids         []string // sorted
	present     map[string]netip.Addr
	falseClaims map[string]bool // only of those whose trust the caller may see
}

func viewFleet(op *operation, s fleet.Selector, again bool) (*fleetView, error) {
	matched, err := op.search(s, again)
	if err != nil {
		return nil, err
	}
	v := &fleetView{op: op, falseClaims: map[string]bool{}}
	if v.ids, err = op.inReach(matched); err != nil {
		return nil, err
	}
	if v.present, err = op.services.Fleet.Present(op.ctx); err != nil {
		return nil, err
	}
	claimants, err := op.rows().FalseClaimants(op.ctx)
	if err == nil {
		claimants, err = op.within(trustScope(op.who.Principal), claimants)
	}
	for _, id := range claimants {
		v.falseClaims[id] = true
	}
	return v, err
}

func (v *fleetView) connected(id string) bool {
	_, ok := v.present[id]
	return ok
}

func (v *fleetView) claimsFalsely(id string) bool { return v.falseClaims[id] }

func (v *fleetView) where(wanted func(id string) bool) []string {
	return slices.DeleteFunc(slices.Clone(v.ids), func(id string) bool { return !wanted(id) })
}

func (v *fleetView) describe(id string) (client.Minion, error) {
	grains, err := v.op.rows().Grains(v.op.ctx, id)
	system, version := client.LabelsOf(grains.Claimed)
	return client.Minion{
		ID: id, Connected: v.connected(id), Address: v.present[id], System: system.Value, Version: version.Value, FalseClaims: v.falseClaims[id],
	}, err
}

// Summary counts the fleet.
func (f Fleet) Summary(ctx context.Context) (summary client.FleetSummary, err error) {
	op, err := f.caller.begin(ctx, anyCaller)
	if err != nil {
		return summary, err
	}
	v, err := viewFleet(op, publish.EveryMinion, false)
	if err != nil {
		return summary, err
	}
	summary.Accepted, summary.Connected, summary.FalseClaims = len(v.ids), len(v.where(v.connected)), len(v.where(v.claimsFalsely))
	if listKeys.allows(op.who.Principal, nil) {
		summary.Pending, err = op.rows().CountPending(ctx)
	}
	return summary, err
}

// A MinionQuery asks for a page of the minions that a target matches.
type MinionQuery struct {
	Target, Kind  string
	Show          string // connected, lost or false, for only those
	Offset, Limit int
	// Again lets the answer go by the caller's last such search. The caller's reach is applied afresh either way.
	Again bool
}

// Search returns a page of minions.
func (f Fleet) Search(ctx context.Context, q MinionQuery) (*client.MinionPage, error) {
	op, err := f.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	s := fleet.Selector{Target: q.Target, Kind: cmp.Or(q.Kind, "glob")}
	if q.Target == "" {
		s, q.Again = publish.EveryMinion, false
	}
	v, err := viewFleet(op, s, q.Again)
	if err != nil {
		return nil, err
	}
	wanted, known := map[string]func(string) bool{
		"":          func(string) bool { return true },
		"connected": v.connected,
		"lost":      func(id string) bool { return !v.connected(id) },
		"false":     v.claimsFalsely,
	}[q.Show]
	if !known {
		return nil, refusal.Invalidf("show must be connected, lost or false, not %.40q", q.Show)
	}
	shown := v.where(wanted)
	page := &client.MinionPage{
		Matched: len(v.ids), Connected: len(v.where(v.connected)), FalseClaims: len(v.where(v.claimsFalsely)),
		Total: len(shown), Minions: []client.Minion{},
	}
	for _, id := range shown[min(q.Offset, len(shown)):min(q.Offset+q.Limit, len(shown))] {
		minion, err := v.describe(id)
		if err != nil {
			return nil, err
		}
		page.Minions = append(page.Minions, minion)
	}
	return page, nil
}

// A Profile tells of one minion. Claimed and Trust are nil if the caller may not see them.
type Profile struct {
	client.Minion
	Fingerprint string
	Accepted    time.Time
	MayRun      bool
	MayExplain  bool
	MayPillar   bool
	Claimed     *value.Map
	Trust       *review.Trust
}

// Profile refuses alike a minion that is not accepted and one that the caller may not know of.
func (f Fleet) Profile(ctx context.Context, id string) (*Profile, error) {
	op, err := f.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	v, err := viewFleet(op, publish.ListOf([]string{id}), false)
	if err != nil {
		return nil, err
	} else if len(v.ids) == 0 {
		return nil, fmt.Errorf("the minion %.100q is %w", id, store.ErrNotFound)
	}
	key, err := op.rows().Minion(ctx, id)
	if err != nil {
		return nil, err
	}
	rights, trusted := op.who.rights, trustScope(op.who.Principal)
	p := &Profile{Fingerprint: auth.Fingerprint(key.PublicKey), Accepted: key.Changed, MayRun: !rights.Observer()}
	var seesTrust, seesGrains bool
	for answer, scope := range map[*bool]acl.Scope{
		&p.MayExplain: rights.Holds(acl.Explain),
		&p.MayPillar:  rights.Holds(acl.Pillar),
		&seesTrust:    trusted,
		&seesGrains:   trusted.Or(rights.Where(acl.Call{Fun: "grains.items"})),
	} {
		if *answer, err = op.covers(scope, id); err != nil {
			return nil, err
		}
	}
	if seesGrains {
		claimed, err := op.services.Trust.Claimed(ctx, id)
		if err != nil {
			return nil, err
		}
		p.Claimed = cmp.Or(claimed, &value.Map{})
	}
	if seesTrust {
		trust, err := review.TrustOf(ctx, op.pinned(), id)
		if err != nil {
			return nil, err
		}
		p.Trust = &trust
	}
	p.Minion, err = v.describe(id)
	return p, err
}

// Census counts the fleet by system and by version.
func (f Fleet) Census(ctx context.Context) (*client.Census, error) {
	op, err := f.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	ids, err := op.resolveInReach(publish.EveryMinion)
	if err != nil {
		return nil, err
	}
	systems, versions := map[client.Label]int{}, map[client.Label]int{}
	for claimed, err := range op.services.Fleet.SomeClaims(ctx, ids, client.LabelGrains) {
		if err != nil {
			return nil, err
		}
		system, version := client.LabelsOf(claimed)
		systems[system]++
		versions[version]++
	}
	return &client.Census{Total: len(ids), Systems: client.Commonest(systems), Versions: client.Commonest(versions)}, nil
}

// search is resolve, through the cache if again is set.
func (op *operation) search(s fleet.Selector, again bool) ([]string, error) {
	text, _ := s.Target.(string)
	if text == "" || s == publish.EveryMinion { // these are quick
		return op.resolve(s)
	}
	key := fleet.SearchKey{Tenant: op.who.about, Actor: op.who.Actor(), Target: text, Kind: s.Kind}
	if op.who.login != nil {
		key.Session = op.who.login.Session
	}
	if matched, ok := op.searches.Get(key); ok && again {
		return matched, nil
	}
	compiled, err := op.compile(s)
	if err != nil {
		return nil, err
	}
	matched, err := op.pinned().Fleet.Resolve(op.ctx, compiled)
	if err == nil {
		op.searches.Put(key, matched)
	}
	return matched, err
}
