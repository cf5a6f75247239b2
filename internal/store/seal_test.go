package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

const hunter = "hunter2-is-secret"

// A hoard is a secret in every place that must be sealed.
type hoard struct {
	serial int64
	large  string
}

func putHoard(t *testing.T, tenant *Tenant, minions ...string) (h hoard) {
	t.Helper()
	h.large = strings.Repeat(hunter, 2*smallBlob/len(hunter))
	secret := value.MapOf("fun", "pillar.items", "arg", hunter)
	change(t, tenant, func(tx *Tx) (err error) {
		h.serial, err = tx.AddJob(Job{Load: secret}, append(minions, "web", "large"), time.Time{})
		tx.Announce("web", "deploy", secret)
		return errors.Join(err, tx.PutSecret("master.pem", []byte(hunter)), tx.PutSettings("password = '"+hunter+"'"),
			tx.PutMine("web", "keys", wire.Marshal(hunter)), tx.PutGrains(Grains{Minion: "web", Claimed: wire.Marshal(secret)}),
			tx.PutPillarRecord(PillarRecord{Minion: "web", Schedule: wire.Marshal(secret)}),
			tx.PutHighstate(Highstate{Minion: "web", Failures: wire.Marshal(secret)}),
			second(tx.PutResult(h.serial, "large", packed(h.large), false)))
	})
	must(tenant.PutResult(t.Context(), h.serial, "web", packed(hunter), false))
	change(t, tenant, func(tx *Tx) (err error) {
		for _, id := range minions {
			err = errors.Join(err, second(tx.PutResult(h.serial, id, packed(hunter), false)))
		}
		return err
	})
	return h
}

func (h hoard) wantIn(t *testing.T, tenant *Tenant) {
	t.Helper()
	ctx := t.Context()
	results := collect(tenant.Results(ctx, h.serial, []string{"web", "large"}))
	want(t, "the secrets", []string{
		must(tenant.Job(ctx, h.serial)).Load.Text("arg"), collect(tenant.Jobs(ctx, h.serial+1))[0].Load.Text("arg"), results[0].Text("return"),
		string(must(tenant.Secret(ctx, "master.pem")).Value), strings.Split(must(tenant.TenantRow(ctx)).Settings, "'")[1],
		value.Str(must(wire.Unmarshal(collect(tenant.MineOf(ctx, "keys", []string{"web"}))[0].Packed))),
		must(wire.UnmarshalMap(must(tenant.Grains(ctx, "web")).Claimed)).Text("arg"),
		must(wire.UnmarshalMap(must(tenant.PillarRecord(ctx, "web")).Schedule)).Text("arg"),
		must(wire.UnmarshalMap(must(tenant.HighstatesOf(ctx, []string{"web"}))["web"].Failures)).Text("arg"),
	}, strings.Fields(strings.Repeat(hunter+" ", 9)))
	want(t, "the large return's being whole", results[1].Text("return") == h.large, true)
	want(t, "the jobs of other functions", must(tenant.Activity(ctx, time.UnixMicro(h.serial), time.Microsecond, 1, "pillar.items"))[0].Jobs, 0)

	counted := must(tenant.StoredBytes(ctx))
	change(t, tenant, func(tx *Tx) error {
		var b batch
		b.recountStoredBytes(tx.tenant)
		return tx.runAll(b)
	})
	want(t, "the stored bytes", counted, must(tenant.StoredBytes(ctx)))
}

// holding names the tables whose rows have some bytes in them and, on SQLite, the files.
func holding(t *testing.T, s *Store, address string, needle []byte) (places []string) {
	t.Helper()
	for _, table := range append(must(s.pool.tables(t.Context())), table{name: "changes", columns: []string{"body"}}) {
		rows := must(all(t.Context(), s.pool, func(values *[]any) []any {
			*values = make([]any, len(table.columns))
			return pointersTo(*values)
		}, `SELECT `+quoted(table.columns)+` FROM `+table.name))
		if bytes.Contains(fmt.Appendf(nil, "%s", rows), needle) {
			places = append(places, table.name)
		}
	}
	if s.Shared() {
		return places
	}
	// Only another process may read the files, since closing one would drop this process's locks on it.
	for _, path := range must(filepath.Glob(address + "*")) {
		if strings.Contains(lab.Output(t, exec.Command("cat", path)), string(needle)) {
			places = append(places, filepath.Base(path))
		}
	}
	return places
}

func keyed(t *testing.T, address string, keys ...string) *Store {
	s := open(t, address)
	check(t, s.UseKeyFile(t.Context(), keyFileOf(t, keys...)))
	return s
}

func TestNothingSecretIsStoredInTheClear(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, other := keyed(t, address, keyA), keyed(t, address, keyA)
		f := follow(t, other)
		h := putHoard(t, ensured(t, s, "acme"))
		want(t, "places with the secret", holding(t, s, address, []byte(hunter)), nil)
		want(t, "a new database's being finished", must(s.Sealing(t.Context())).Finished, true)
		h.wantIn(t, other.Tenant("acme"))
		want(t, "the event at another node", f.await(t, 2)[1].Data.Text("arg"), hunter)
	})
}

func TestAValueOpensOnlyForItsTenantAndPurpose(t *testing.T) {
	s := keyed(t, databases["sqlite"](t), keyA)
	acme, globex := putHoard(t, ensured(t, s, "acme")), putHoard(t, ensured(t, s, "globex"))
	change(t, s.Tenant(Host), func(tx *Tx) error {
		return tx.run(`UPDATE returns SET result = (SELECT load FROM jobs WHERE tenant = 'acme')`)
	})
	wantError(t, second(s.Tenant("acme").Result(t.Context(), acme.serial, "web")), "was altered")
	change(t, s.Tenant(Host), func(tx *Tx) error {
		return tx.run(`UPDATE jobs SET load = (SELECT load FROM jobs WHERE tenant = 'acme')`)
	})
	wantError(t, second(s.Tenant("globex").Job(t.Context(), globex.serial)), "was altered")
}

// countdown is a context that ends once it has been asked a number of times, which stops work at every point in turn.
type countdown struct {
	context.Context
	cancel context.CancelFunc
	left   chan struct{}
}

func (c countdown) Done() <-chan struct{} {
	select {
	case c.left <- struct{}{}:
	default:
		c.cancel()
	}
	return c.Context.Done()
}

func TestSealingOldRowsBearsInterruptionAndLeavesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		old := open(t, address)
		putHoard(t, ensured(t, old, "pruned"), numbered(300)...)
		change(t, old.Tenant("pruned"), (*Tx).Erase)
		h := putHoard(t, ensured(t, old, "acme"), numbered(4*pageSize)...)
		change(t, old.Tenant("acme"), func(tx *Tx) error { return tx.run(`UPDATE jobs SET fun = ''`) }) // as an earlier release left it
		if plain := holding(t, old, address, []byte(hunter)); len(plain) < 8 {
			t.Fatalf("without a key, only %v have the secret", plain)
		}

		s := keyed(t, address, keyA)
		check(t, s.Seal(t.Context(), Key(keyA).ID()))
		wantError(t, old.Tenant("acme").Update(t.Context(), func(tx *Tx) error { return tx.PutMine("web", "more", packed(hunter)) }), "store_key")
		interruptions := 0
		for ; !must(s.Sealing(t.Context())).Finished; interruptions++ {
			ctx, cancel := context.WithCancel(t.Context())
			_ = s.FinishSealing(countdown{ctx, cancel, make(chan struct{}, 2*interruptions)})
			cancel()
			h.wantIn(t, s.Tenant("acme"))
		}
		want(t, "there having been interruptions", interruptions > 4, true)
		want(t, "places with the secret", holding(t, s, address, []byte(hunter)), nil)
	})
}

func TestRotationRewritesOnlyTheDataKeys(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := keyed(t, address, keyA)
		h := putHoard(t, ensured(t, s, "acme"))
		before := dump(t, s, "acme")
		wrapped := must(one(t.Context(), s.pool, column[[]byte], `SELECT sealed FROM data_keys`))
		check(t, os.WriteFile(s.keys.path, []byte(keyA+"\n"+keyB), 0o600))
		check(t, s.Seal(t.Context(), Key(keyB).ID()))
		want(t, "the rows", dump(t, s, "acme"), before)
		h.wantIn(t, keyed(t, address, keyB).Tenant("acme"))
		lab.Eventually(t, "the data key under the old store key to be gone", func() bool { return holding(t, s, address, wrapped) == nil })
	})
}

func TestRemovingATenantDestroysItsDataKey(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, other := keyed(t, address, keyA), keyed(t, address, keyA)
		putHoard(t, ensured(t, other, "acme")).wantIn(t, other.Tenant("acme")) // which fills that node's caches
		globex := putHoard(t, ensured(t, s, "globex"))
		for _, name := range numbered(100) { // the table outgrows its first page
			change(t, s.Tenant(name), func(tx *Tx) error { return tx.PutSecret("a", nil) })
		}
		wrapped := must(one(t.Context(), s.pool, column[[]byte], `SELECT sealed FROM data_keys WHERE tenant = 'acme'`))
		want(t, "the key's being in a file", s.Shared() || holding(t, s, address, wrapped) != nil, true)
		change(t, s.Tenant("acme"), (*Tx).Erase)
		lab.Eventually(t, "the data key to be gone", func() bool { return holding(t, s, address, wrapped) == nil })
		wantError(t, second(one(t.Context(), s.pool, column[string], `SELECT key_id FROM data_keys WHERE tenant = 'acme'`)), "not found")
		globex.wantIn(t, s.Tenant("globex"))

		again := putHoard(t, ensured(t, other, "acme"))
		again.wantIn(t, keyed(t, address, keyA).Tenant("acme"))
	})
}

func TestADataKeyThatWasRolledBackSealsNothing(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme := ensured(t, keyed(t, address, keyA), "acme")
		wantError(t, acme.Update(t.Context(), func(tx *Tx) error {
			return errors.Join(tx.PutSecret("first", nil), errors.New("never mind"))
		}), "never mind")
		putHoard(t, acme).wantIn(t, keyed(t, address, keyA).Tenant("acme"))
	})
}

func TestARemovedTenantsEventDoesNotHoldUpTheFeed(t *testing.T) {
	s := keyed(t, databases["sqlite"](t), keyA)
	for _, name := range []string{"acme", "globex"} {
		change(t, s.Tenant(name), func(tx *Tx) error { tx.Announce("", "deploy", value.MapOf("of", name)); return nil })
	}
	change(t, s.Tenant("acme"), (*Tx).Erase)
	f := &follower{}
	check(t, s.feed.catchUp(t.Context(), f.apply))
	want(t, "the changes", []any{len(f.changes()), f.changes()[0].Data.Text("of"), f.changes()[1].Kind}, []any{2, "globex", Everything})
}
