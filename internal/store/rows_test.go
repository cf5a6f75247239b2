package store

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/value"
)

func TestTenantsAreKeptApart(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx, later := open(t, address), t.Context(), time.Now().Add(2*time.Hour)
		serial := fill(t, s, "acme")
		before := dump(t, s, "acme")
		want(t, "tables with rows", len(before), len(must(s.pool.tables(ctx))))

		other := ensured(t, s, "globex")
		for name, err := range map[string]error{
			"Minion": second(other.Minion(ctx, "web")), "DeniedKey": second(other.DeniedKey(ctx, "web")),
			"Secret": second(other.Secret(ctx, "master.pem")), "Token": second(other.Token(ctx, "h")),
			"Job": second(other.Job(ctx, serial)), "Result": second(other.Result(ctx, serial, "web")),
		} {
			if !errors.Is(err, ErrNotFound) {
				t.Errorf("%s of another tenant: %v", name, err)
			}
		}
		for name, found := range map[string]int{
			"Minions": len(collect(other.Minions(ctx))), "DeniedKeys": len(collect(other.DeniedKeys(ctx))),
			"Grains":   len(must(other.Grains(ctx, "web")).Claimed),
			"ClaimsOf": len(must(other.ClaimsOf(ctx, []string{"web"}))),
			"Grants":   len(must(other.Grants(ctx, "web"))), "AllGrants": len(must(other.AllGrants(ctx))),
			"Generation": int(must(other.Generation(ctx, "web"))), "Tokens": len(must(other.Tokens(ctx))),
			"Jobs": len(collect(other.Jobs(ctx, math.MaxInt64))), "Targets": len(collect(other.Targets(ctx, serial))),
			"HeldJobs": len(must(other.HeldJobs(ctx, time.Time{}, time.Now()))), "JobsToCheck": len(must(other.JobsToCheck(ctx, later))),
			"Mine": len(collect(other.MineOf(ctx, "ips", []string{"web"}))) + len(must(other.MineOwners(ctx, "ips"))), "Audit": len(must(other.Audit(ctx, AuditFilter{Limit: 9}))),
			"Secrets": len(must(other.Secrets(ctx))), "Presence": len(collect(other.Presence(ctx))),
			"StoredBytes": int(must(other.StoredBytes(ctx))), "LastSerial": int(must(other.LastSerial(ctx))),
		} {
			want(t, name+" of another tenant", found, 0)
		}

		fill(t, s, "globex")
		must(other.PutResult(ctx, serial, "db", packed(1), true))
		change(t, other, func(tx *Tx) error {
			return errors.Join(tx.RecordVersion("web", 3, 1), tx.NewSalts(), tx.LimitGrants("operator", later),
				second(tx.Move(serial, []string{"db"}, Offline, Sent)), second(tx.PostponeCheck(serial, later, later)),
				second(tx.SpendToken("h", time.Now())), tx.DeleteMine("web", "ips"), tx.DeleteMinion("web"),
				tx.DeleteDeniedKey("web"), tx.DeleteSecret("master.pem"))
		})
		check(t, errors.Join(other.PruneJobs(ctx, later), other.PruneAudit(ctx, 0), other.PruneTokens(ctx, later), other.ForgetNode(ctx, "acme")))
		change(t, other, func(tx *Tx) error { return errors.Join(tx.DeleteToken("h"), tx.Erase()) })
		want(t, "what is left of the erased", dump(t, s, "globex"), map[string][]string{})
		want(t, "the first tenant's rows", dump(t, s, "acme"), before)
	})
}

func second[T any](_ T, err error) error { return err }

func TestAKeysLife(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		fill(t, s, "acme")
		acme := s.Tenant("acme")
		change(t, acme, func(tx *Tx) error { return errors.Join(tx.RecordVersion("web", 3, 1), tx.RecordVersion("web", 2, 0)) })
		first := must(acme.Minion(ctx, "web"))
		change(t, acme, accept("web"))
		again := must(acme.Minion(ctx, "web"))
		want(t, "the version under the same key", again.Version, 3)
		want(t, "the salt's staying", slices.Equal(first.Salt, again.Salt), false)
		change(t, acme, func(tx *Tx) error { return tx.PutMinion("web", Pending, "another") })
		want(t, "the version under another", must(acme.Minion(ctx, "web")).Version, 0)

		change(t, acme, accept("web"))
		change(t, acme, func(tx *Tx) error { return errors.Join(tx.DeleteMinion("web"), tx.DeleteMinion("acme")) }) // fill has both
		left := dump(t, s, "acme")
		for _, table := range []string{"minions", "grains", "grants", "mine", "highstates", "pillars", "last_seen"} {
			want(t, table, left[table], nil)
		}
		want(t, "the generation", must(acme.Generation(ctx, "web")), 2)
	})
}

func TestTextSortsAndStoresAlike(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme := ensured(t, open(t, address), "acme")
		ids := append(numbered(2*pageSize), "Zed", "a-b", "a.b", "ab", "_x", "é", "it's", "007")
		change(t, acme, func(tx *Tx) (err error) {
			for _, id := range ids {
				err = errors.Join(err, accept(id)(tx))
			}
			return errors.Join(err, tx.Audit(Record{Actor: "nul\x00 and \xff", Action: "key.accept"}), tx.Audit(Record{Action: "keyboard", Refusal: true}))
		})
		want(t, "the ids", idsOf(t, acme), slices.Sorted(slices.Values(ids)))
		if _, err := acme.Minion(t.Context(), "\x00\xff"); !errors.Is(err, ErrNotFound) {
			t.Errorf("an id that is not text: %v", err)
		}
		records := must(acme.Audit(t.Context(), AuditFilter{Action: "key", Until: time.Now().Add(time.Hour), Limit: 9}))
		want(t, "records about keys", len(records), 1)
		want(t, "the actor", records[0].Actor, "nul\ufffd and \ufffd")
		want(t, "refusals", len(must(acme.Audit(t.Context(), AuditFilter{Refusals: true, Limit: 9}))), 1)
	})
}

// race runs work at once on two nodes, several times on each.
func race(t *testing.T, address string, work func(*Tenant) error) {
	nodes := []*Store{open(t, address), open(t, address)}
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			if err := work(nodes[i%2].Tenant("acme")); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestRacesHaveOneOutcome(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, ctx, later := ensured(t, open(t, address), "acme"), t.Context(), time.Now().Add(time.Hour)
		serial := addJob(t, acme, "web")
		change(t, acme, func(tx *Tx) error {
			return errors.Join(tx.AddToken(Token{Hash: "three", UsesLeft: 3, Expires: later}),
				tx.AddToken(Token{Hash: "expired", UsesLeft: 3, Expires: time.Now().Add(-time.Hour)}))
		})
		var spent, expired, moved, checked, made atomic.Int64
		var secrets, serials sync.Map
		race(t, address, func(tenant *Tenant) error {
			secret, err := tenant.EnsureSecret(ctx, "s", func() ([]byte, error) { return fmt.Append(nil, made.Add(1)), nil })
			secrets.Store(string(secret.Value), true)
			return errors.Join(err, tenant.Update(ctx, func(tx *Tx) error {
				spent.Add(int64(flag(must(tx.SpendToken("three", time.Now())))))
				expired.Add(int64(flag(must(tx.SpendToken("expired", time.Now())))))
				moved.Add(int64(len(must(tx.Move(serial, []string{"web"}, Offline, Sent)))))
				checked.Add(int64(flag(must(tx.PostponeCheck(serial, later, time.Time{})))))
				serials.Store(must(tx.AddJob(Job{Load: &value.Map{}}, nil, time.Time{})), true)
				return nil
			}))
		})
		count := func(m *sync.Map) (n int64) {
			for range m.Range {
				n++
			}
			return n
		}
		want(t, "uses, uses of the expired, sendings, checks, secrets and serials",
			[]int64{spent.Load(), expired.Load(), moved.Load(), checked.Load(), count(&secrets), count(&serials)}, []int64{3, 0, 1, 1, 1, 20})
	})
}

func TestResultsComeInTheOrderAskedWhateverTheirSize(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, ctx, ids := ensured(t, open(t, address), "acme"), t.Context(), numbered(64+8+3)
		serial := addJob(t, acme, ids...)
		slices.Reverse(ids)
		var stored, read []string
		for i, id := range ids {
			stored = append(stored, id+strings.Repeat(".", i%3*smallBlob/2))
			must(acme.PutResult(ctx, serial, id, packed(stored[i]), false))
		}
		for result, err := range acme.Results(ctx, serial, append(ids, "no target")) {
			want(t, "not found", errors.Is(err, ErrNotFound), len(read) == len(ids))
			read = append(read, result.Text("return"))
		}
		want(t, "the returns", read, append(stored, ""))
	})
}

func TestAJobsLife(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, ctx, ids := ensured(t, open(t, address), "acme"), t.Context(), numbered(4*pageSize+77)
		serial := addJob(t, acme, ids...)
		want(t, "a return before it was sent", must(acme.PutResult(ctx, serial, ids[0], packed("first"), true)), true)
		want(t, "its repeat", must(acme.PutResult(ctx, serial, ids[0], packed("second"), false)), false)
		want(t, "the return", must(acme.Result(ctx, serial, ids[0])).Text("return"), "first")
		want(t, "no return yet", must(acme.Result(ctx, serial, ids[1])), nil)
		change(t, acme, func(tx *Tx) error {
			want(t, "moved", slices.Sorted(slices.Values(must(tx.Move(serial, ids[:74], Offline, Sent)))), ids[1:74])
			return nil
		})
		targets := collect(acme.Targets(ctx, serial))
		want(t, "targets", len(targets), len(ids))
		want(t, "their states", []Target{targets[0], targets[73], targets[74]},
			[]Target{{ids[0], Returned, true}, {ids[73], Sent, false}, {ids[74], Offline, false}})
		want(t, "held", len(must(acme.HeldJobs(ctx, time.Time{}, time.Now()))), 1)
		want(t, "held later", len(must(acme.HeldJobs(ctx, time.Time{}, time.Now().Add(2*time.Hour)))), 0)

		// A node whose clock is behind the last job's.
		ahead := micros(time.Now().Add(time.Hour))
		change(t, acme, func(tx *Tx) error { return tx.run(`UPDATE tenants SET last_serial = $1`, ahead) })
		want(t, "the next serial", addJob(t, acme, "web"), ahead+1)
		check(t, acme.PruneJobs(ctx, time.UnixMicro(ahead)))
		want(t, "jobs left", len(collect(acme.Jobs(ctx, math.MaxInt64))), 1)
		want(t, "targets left", len(collect(acme.Targets(ctx, serial))), 0)
	})
}

func TestStoredBytesFollowTheRows(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, ctx := ensured(t, open(t, address), "acme"), t.Context()
		for _, size := range []int{5000, 100} {
			change(t, acme, func(tx *Tx) error {
				return errors.Join(tx.PutGrains(Grains{Minion: "web", Claimed: make([]byte, size)}), tx.PutMine("web", "f", make([]byte, size)))
			})
		}
		want(t, "grains and mine", must(acme.StoredBytes(ctx)), 200+MineOverhead)
		serial, result := addJob(t, acme, "web"), packed(make([]byte, 1000))
		before := must(acme.StoredBytes(ctx))
		for range 2 {
			must(acme.PutResult(ctx, serial, "web", result, false))
		}
		want(t, "a return, repeated", must(acme.StoredBytes(ctx))-before, int64(len(result)))
		change(t, acme, func(tx *Tx) error { return tx.DeleteMinion("web") })
		check(t, acme.PruneJobs(ctx, time.Now().Add(time.Hour)))
		want(t, "in the end", must(acme.StoredBytes(ctx)), 0)
	})
}

func TestDeadNodesAreForgotten(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx, now := open(t, address), t.Context(), time.Now()
		acme := s.Tenant("acme")
		for _, n := range []Node{
			{ID: "ancient", Name: "c", Seen: now.Add(-2 * keepNodes)}, {ID: "replaced", Name: "a", Seen: now.Add(-time.Hour)},
			{ID: "dead", Name: "b", Seen: now.Add(-time.Hour)}, {ID: "alive", Name: "a", Seen: now.Add(time.Hour)},
		} {
			want(t, n.ID+" being known", must(s.Heartbeat(ctx, n)), false)
			check(t, acme.PutPresence(ctx, []Presence{{"web", n.ID, true, "192.0.2.1"}, {"db", n.ID, false, "192.0.2.2"}}))
		}
		want(t, "known", must(s.Heartbeat(ctx, Node{ID: "alive", Name: "a", Seen: now.Add(time.Hour)})), true)
		nodes := must(s.Nodes(ctx))
		want(t, "nodes", fmt.Sprintln(len(nodes), nodes[0].ID, nodes[0].Alive(), nodes[1].ID, nodes[1].Alive()), "2 alive true dead false\n")
		want(t, "subscribers", must(s.Subscribers(ctx)), map[string]int{"alive": 1, "dead": 1})
		check(t, errors.Join(s.Leave(ctx, "dead"), acme.PutPresence(ctx, []Presence{{Minion: "web", Node: "alive"}})))
		want(t, "sightings", collect(acme.Presence(ctx)), []Presence{{"db", "alive", false, "192.0.2.2"}})
	})
}

func TestSecretsAreSealed(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		fill(t, s, "acme")
		fill(t, s, "globex")
		plain := func() int {
			return must(one(ctx, s.pool, column[int], `SELECT COUNT(*) FROM secrets WHERE secret = $1`, []byte("private to acme")))
		}
		check(t, s.UseKeyFile(ctx, keyFileOf(t, "\ufeff# the first\r", keyA+"\r", "", keyB)))
		want(t, "plain secrets before Seal", plain(), 1)
		check(t, s.Seal(ctx, Key(keyA).ID()))
		want(t, "plain secrets after", plain(), 0)

		for path, text := range map[string]string{
			"": "name its file in store_key", keyFileOf(t, keyB): "which is not in", keyFileOf(t, "short"): "key:1: a key is",
			keyFileOf(t): "holds no key", keyFileOf(t) + ".absent": "no such file",
		} {
			wantError(t, open(t, address).UseKeyFile(ctx, path), text)
		}

		check(t, s.Seal(ctx, Key(keyB).ID()))
		other := open(t, address)
		check(t, other.UseKeyFile(ctx, keyFileOf(t, keyB)))
		want(t, "the secret", string(must(other.Tenant("acme").Secret(ctx, "master.pem")).Value), "private to acme")

		change(t, s.Tenant(""), func(tx *Tx) error {
			return tx.run(`UPDATE secrets SET secret = (SELECT secret FROM secrets WHERE tenant = 'acme') WHERE tenant = 'globex'`)
		})
		wantError(t, second(s.Tenant("globex").Secret(ctx, "master.pem")), "was altered")
	})
}

// The queries that count and search are the ones most likely to be taken by one database and not the other.
func TestSummariesAgree(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		serial, acme := fill(t, s, "acme"), s.Tenant("acme")
		must(acme.PutResult(ctx, serial, "db", packed(false), true))
		change(t, acme, func(tx *Tx) error {
			return errors.Join(tx.PutSettings("a = 1"), tx.PutSuspended(true), tx.PutUser("ops", "hash", []byte{1}),
				tx.AddSession("ops", "token", time.Now().Add(time.Hour)))
		})
		tally, periods := must(acme.Tally(ctx)), must(acme.Activity(ctx, time.UnixMicro(serial), time.Hour, 2, "saltutil.find_job"))
		want(t, "the tally", []int64{tally.Accepted, tally.Pending, tally.Jobs}, []int64{1, 0, 1})
		want(t, "all tallies", must(s.Tallies(ctx))["acme"], tally)
		want(t, "the activity", []int{periods[0].Jobs, periods[0].Failures, periods[1].Jobs}, []int{1, 1, 0})
		want(t, "without pings", must(acme.Activity(ctx, time.UnixMicro(serial), time.Hour, 1, "test.ping"))[0].Jobs, 0)
		var counts []int
		for _, kind := range must(acme.CountTargets(ctx, serial)) {
			counts = append(counts, kind.Count)
		}
		want(t, "returned, failed and sent", counts, []int{1, 1, 0})
		want(t, "unaccepted keys", must(acme.UnacceptedKeys(ctx))[0].State, Denied)
		want(t, "false claimants", len(must(acme.FalseClaimants(ctx))), 0)
		want(t, "suspended", must(s.TenantRows(ctx))[0].Suspended, true)
		want(t, "the session's user", must(s.SessionUser(ctx, "token", time.Now())).Name, "ops")
	})
}
