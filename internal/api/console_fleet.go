package api

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/master"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	chartPeriods  = 24
	maxChartHours = 366 * 24
	maxLabel      = 100 // characters of a grain that is shown in a list
	maxCensusRows = 20  // since each minion may claim a version of its own
)

// A fleet is the accepted minions that match a target and that the caller may know of.
type fleet struct {
	ids     []string // sorted
	present map[string]netip.Addr
	lying   map[string]bool // only those whose trust the caller may see
}

func (f *fleet) connected(id string) bool {
	_, ok := f.present[id]
	return ok
}

func (f *fleet) count(wanted func(id string) bool) (n int) {
	for _, id := range f.ids {
		if wanted(id) {
			n++
		}
	}
	return n
}

func (f *fleet) claimsFalsely(id string) bool { return f.lying[id] }

// trustScope has the minions whose trusted grains and false claims the caller may see.
func (r *request) trustScope() acl.Scope {
	return r.who.rights.Holds(acl.Trust).Or(r.who.rights.Holds(acl.Explain))
}

func (r *request) fleet(s master.Selector) (*fleet, error) {
	matched, err := r.resolve(s)
	if err != nil {
		return nil, err
	}
	return r.fleetOf(matched)
}

func (r *request) fleetOf(matched []string) (f *fleet, err error) {
	f = &fleet{lying: map[string]bool{}}
	if f.ids, err = r.tenant.Within(r.ctx, r.who.rights.Reach(), matched); err != nil {
		return nil, err
	}
	if f.present, err = r.tenant.Present(r.ctx); err != nil {
		return nil, err
	}
	lying, err := r.tenant.Rows().FalseClaimants(r.ctx)
	if err == nil {
		lying, err = r.tenant.Within(r.ctx, r.trustScope(), lying)
	}
	for _, id := range lying {
		f.lying[id] = true
	}
	return f, err
}

func showFleet(r *request) (any, error) {
	f, err := r.fleet(everyMinion)
	if err != nil {
		return nil, err
	}
	pending := 0
	if r.mayCall(wheel(), "key.list_all", nil) {
		pending, err = r.tenant.Rows().CountPending(r.ctx)
	}
	return value.MapOf("accepted", len(f.ids), "connected", f.count(f.connected), "false_claims", f.count(f.claimsFalsely),
		"pending", pending), err
}

func listUnacceptedKeys(r *request) (any, error) {
	if err := r.requireCall(wheel(), "key.list_all", nil); err != nil {
		return nil, err
	}
	type datedKey struct {
		Key
		Since time.Time `json:"since"`
	}
	rows, err := r.tenant.Rows().UnacceptedKeys(r.ctx)
	keys := make([]datedKey, len(rows))
	for i, row := range rows {
		keys[i] = datedKey{Key{ID: row.ID, State: row.State, Fingerprint: auth.Fingerprint(row.PublicKey)}, row.Changed}
	}
	return keys, err
}

// A label is what a minion says that it runs, and the grain that says so. The zero label is for one that has not said.
type label struct {
	Grain string `json:"grain,omitempty"`
	Value string `json:"value"`
}

// labels reads no more of a minion's packed grains than it needs.
func labels(claimed []byte) (system, version label) {
	systems, versions := []string{"osfinger", "os"}, []string{"saltversion"}
	grains, _ := wire.UnmarshalKeys(claimed, func(key string) bool { // a minion that has claimed none has no labels
		return slices.Contains(systems, key) || slices.Contains(versions, key)
	})
	first := func(keys []string) label {
		for _, key := range keys {
			if v := grains.Get(key); value.Truth(v) {
				return label{key, shorten(value.Str(v), maxLabel)}
			}
		}
		return label{}
	}
	return first(systems), first(versions)
}

// takeCensus counts the fleet by system and by version. It reads every minion's grains, so it has a route of its own.
func takeCensus(r *request) (any, error) {
	ids, err := r.resolveInReach(everyMinion)
	if err != nil {
		return nil, err
	}
	systems, versions := map[label]int{}, map[label]int{}
	for row, err := range r.tenant.Rows().AllGrains(r.ctx) {
		if err != nil {
			return nil, err
		}
		if _, counted := slices.BinarySearch(ids, row.Minion); counted {
			system, version := labels(row.Claimed)
			systems[system]++
			versions[version]++
		}
	}
	return map[string]any{"total": len(ids), "systems": commonest(systems), "versions": commonest(versions)}, nil
}

type labelCount struct {
	label
	Count int `json:"count"`
}

func commonest(counts map[label]int) []labelCount {
	delete(counts, label{})
	sorted := slices.SortedFunc(maps.Keys(counts), func(a, b label) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(b.Value, a.Value))
	})
	rows := []labelCount{}
	for _, l := range cut(sorted, window{limit: maxCensusRows}) {
		rows = append(rows, labelCount{l, counts[l]})
	}
	return rows
}

// maySeeActivity needs more than the list of jobs does, since the counts are of all jobs on all minions.
func (r *request) maySeeActivity() bool {
	rights := r.who.rights
	return r.mayListJobs() && (rights.Unbounded().All || rights.Observer() && rights.Reach().All)
}

// showActivity takes hours, which it cuts into periods. The last is the present one.
func showActivity(r *request) (any, error) {
	if !r.maySeeActivity() {
		return nil, r.forbid("this needs the right to see every job on every minion")
	}
	hours, err := r.wholeNumber("hours", 24, 1, maxChartHours)
	if err != nil {
		return nil, err
	}
	length := time.Duration(hours) * time.Hour / chartPeriods
	start := time.Now().UTC().Truncate(length).Add(-(chartPeriods - 1) * length)
	return r.tenant.Rows().Activity(r.ctx, start, length, chartPeriods, probeFun)
}
