package master

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"strait/internal/acl"
	"strait/internal/fleet"
	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/value"
	"strait/internal/wire"
)

// indexedFleet is just enough minions for their grains to be indexed.
const indexedFleet = 2100

const trustingTenant = openTenant + `trusted_grains = ["stage", "ipv6"]
policy = "policy.yaml"
`

var trustingPolicy = map[string]string{"policy.yaml": "groups: {rack1: 'G@rack:1 or db1*'}\ngrains: [{target: 'db*', set: {stage: prod}}]"}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func indexedID(i int) string { return fmt.Sprint([]string{"web", "db", "Cache"}[i%3], i) }

func randomClaims(random *rand.Rand, id string) *value.Map {
	address, grains := fmt.Sprint("10.0.", random.IntN(8), ".", random.IntN(256)), &value.Map{}
	for entry := range slices.Chunk([]any{
		"id", oneOf(random, id, "web0"), "fqdn", id + ".Example.com", "os", oneOf[any](random, "Debian", "debian", "Rocky", nil, true, ""),
		"os_family", "Debian", "os:x", "y", int64(1), "one", "rack", oneOf[any](random, 1, "1", 1.5, 12, []byte("1")),
		"roles", oneOf[any](random, "db", []any{"web", "DB"}, []any{}, value.MapOf("db", id), []any{value.MapOf("db", "primary")}),
		"ipv4", oneOf[any](random, address, []any{"127.0.0.1", address}), "ipv6", []any{"fd00::1"},
		"net", value.MapOf("eth0", []any{address}, "notes", strings.Repeat("x", oneOf(random, 0, 0, 0, 300, 5000))),
		"stage", oneOf(random, "prod", "test"), "Stage", "prod",
	}, 2) {
		if random.IntN(8) > 0 {
			grains.Set(entry[0], entry[1])
		}
	}
	return grains
}

func randomTarget(random *rand.Rand, depth int) string {
	if depth > 0 && random.IntN(3) > 0 {
		return fmt.Sprint("( ", randomTarget(random, depth-1), oneOf(random, " and ", " or ", " and not "), randomTarget(random, depth-1), " )")
	}
	return oneOf(random, strings.Fields(`G@os:debian G@os:D* G@OS:debian G@os:true G@os:none G@os: G@os:x:y G@"os":rocky G|@os|rocky
		P@os:(deb|roc).* G@rack:1 G@rack:1* G@roles:db G@roles:db:* G@roles:db:primary G@roles:0:web G@fqdn:web*7.example.com
		P@fqdn:db\d*1\. G@net:eth0:10.0.1.* G@net:*:10.0.2.* G@net:notes:x* G@*:rocky G@missing:* G@id:web0 G@id:cache* G@stage:prod
		G@stage:test G@Stage:prod G@'stage':prod S@10.0.4.0/22 S@fd00::/8 N@rack1 web* E@db.*3 L@web3,db4`)...)
}

// matchPlainly reads, unpacks and judges all the grains of each minion.
func (r *rig) matchPlainly() func(*target.Target) (matched, cleared []string) {
	h, ctx := r.handle(), r.t.Context()
	ids := h.Fleet.Roster.Accepted()
	claims, beliefs := must(h.Rows.ClaimsOf(ctx, ids)), map[string]*policy.Belief{}
	for _, id := range ids {
		claimed, _ := wire.UnmarshalMap(claims[id]) // nil if there are none
		beliefs[id] = must(h.Trust.Evaluate(ctx, id, claimed))
	}
	return func(compiled *target.Target) (matched, cleared []string) {
		facts := compiled.Facts()
		readsClaims := facts.Address || slices.ContainsFunc(facts.Grains, func(key string) bool { return key != "stage" })
		for _, id := range ids {
			if readsClaims && store.AreCleared(claims[id]) {
				cleared = append(cleared, id)
			} else if must(compiled.Decide(beliefs[id].Minion())) {
				matched = append(matched, id)
			}
		}
		return matched, cleared
	}
}

func (r *rig) seedFleet(random *rand.Rand) {
	seeds := make([]store.Seed, indexedFleet)
	for i := range seeds {
		seeds[i] = store.Seed{ID: indexedID(i), PublicKey: "key", Claimed: wire.Marshal(randomClaims(random, indexedID(i)))}
	}
	check(r.t, r.handle().Rows.Update(r.t.Context(), func(tx *store.Tx) error { return tx.Seed(seeds) }))
}

func changeRandomly(tx *store.Tx, random *rand.Rand) error {
	id := indexedID(random.IntN(indexedFleet + 50))
	switch random.IntN(8) {
	case 0:
		return tx.DeleteMinion(id)
	case 1:
		return tx.PutMinion(id, oneOf(random, store.Accepted, store.Rejected), "another key")
	case 2:
		return tx.ClearGrains(id)
	case 3:
		return tx.PutGrants(id, policy.FromOperator, store.GrantRow{Grains: value.MapOf("stage", "test", "ipv6", []any{"fd00::2"})})
	}
	return tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(randomClaims(random, id))})
}

func TestATargetByTheIndexAgreesWithThePlainWay(t *testing.T) {
	t.Parallel()
	r, ctx, random := newRig(t, trustingTenant, trustingPolicy), t.Context(), rand.New(rand.NewPCG(1, 2))
	r.seedFleet(random)
	h, telling := r.handle(), 0
	for range 5 {
		plainly := r.matchPlainly()
		for range 25 {
			text := randomTarget(random, 2)
			compiled := must(h.Fleet.Compile(fleet.Selector{Target: text, Kind: "compound"}))
			got := must(h.Fleet.ResolveAll(ctx, compiled))
			matched, cleared := plainly(compiled)
			isCleared := func(u fleet.Undecided, id string) bool { return u.Minion == id }
			if !slices.Equal(got.Minions, matched) || !slices.EqualFunc(got.Undecided, cleared, isCleared) {
				t.Fatalf("%s matches %d and leaves out %d; plainly, %d and %d", text, len(got.Minions), len(got.Undecided), len(matched), len(cleared))
			}
			if len(matched) > 0 && len(matched) < indexedFleet*9/10 {
				telling++
			}
		}
		scope := acl.Scope{Targets: []string{"G@stage:test", "web1*", "G@stage:prod and *7"}}
		want, _ := plainly(must(h.Fleet.Compile(fleet.Selector{Target: strings.Join(scope.Targets, " or "), Kind: "compound"})))
		if got := must(h.Fleet.Within(ctx, scope, h.Fleet.Roster.Accepted())); !slices.Equal(got, want) {
			t.Fatalf("%d minions are within the scope; plainly, %d", len(got), len(want))
		}
		check(t, h.Rows.Update(ctx, func(tx *store.Tx) (err error) {
			for i := 0; i < 80 && err == nil; i++ {
				err = changeRandomly(tx, random)
			}
			return err
		}))
	}
	if !h.Fleet.Claims.Filled() || telling < 60 {
		t.Errorf("the index is filled: %v; targets that tell minions apart: %d", h.Fleet.Claims.Filled(), telling)
	}
	var accepted []string
	for row, err := range h.Rows.Minions(ctx) {
		if check(t, err); row.State == store.Accepted {
			accepted = append(accepted, row.ID)
		}
	}
	if !slices.Equal(h.Fleet.Roster.Accepted(), accepted) {
		t.Errorf("the roster's accepted ids are not the store's")
	}
}

// The writer tells this node's feed nothing, as if it were another node whose notification is late.
func TestATargetSeesGrainsThatWereJustStoredElsewhere(t *testing.T) {
	t.Parallel()
	r := newRig(t, trustingTenant, trustingPolicy)
	r.seedFleet(rand.New(rand.NewPCG(3, 4)))
	other := must(store.Open(t.Context(), r.Config().DatabasePath(), r.log))
	defer other.Close()
	for i := range 10 {
		id := indexedID(i)
		check(t, other.Tenant("acme").Update(t.Context(), func(tx *store.Tx) error {
			return tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(value.MapOf("os", id))})
		}))
		if got := r.resolve("grain", "os:"+id); !slices.Equal(got, []string{id}) {
			t.Fatalf("os:%s matches %v", id, got)
		}
	}
}
