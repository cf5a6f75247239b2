package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"strait/internal/value"
	"strait/internal/wire"
)

// grantAccess gives a tenant one of everything for each of some names.
func grantAccess(t *testing.T, tenant *Tenant, names ...string) {
	for _, name := range names {
		change(t, tenant, func(tx *Tx) error {
			later := time.Now().Add(time.Hour)
			return errors.Join(accept(name)(tx), tx.PutMine(name, "ips", wire.Marshal(name)), tx.PutSecret(name, []byte("first")),
				tx.PutGrants(name, "operator", GrantRow{Grains: value.MapOf("roles", "db")}), tx.AddToken(Token{Hash: name, UsesLeft: 2, Expires: later}),
				tx.PutUser(name, "first", []byte("all")), tx.AddSession(name, tenant.tenant+name, later))
		})
	}
}

// accessOf says what there is under a name.
func accessOf(t *testing.T, tenant *Tenant, name string) string {
	ctx := t.Context()
	key, token, user := must(optional(tenant.Minion(ctx, name))), must(optional(tenant.Token(ctx, name))), must(optional(tenant.User(ctx, name)))
	var grains []string
	for _, g := range must(tenant.Grants(ctx, name)) {
		grains = append(grains, g.Grains.Text("roles"))
	}
	_, noSession := tenant.store.SessionUser(ctx, tenant.tenant+name, time.Now())
	return fmt.Sprintf("key=%s/%s mine=%d trust=%v generation=%d uses=%d user=%s/%s session=%t secret=%s", key.State, key.PublicKey,
		len(collect(tenant.MineOf(ctx, "ips", []string{name}))), grains, must(tenant.Generation(ctx, name)), token.UsesLeft,
		user.Password, user.Rights, noSession == nil, must(optional(tenant.Secret(ctx, name))).Value)
}

func TestARestoreKeepsLaterRevocations(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := keyed(t, address, keyA), t.Context()
		acme, names := ensured(t, s, "acme"), []string{"deleted", "narrowed", "rekeyed", "widened", "lost", "earlier"}
		grantAccess(t, acme, names...)
		change(t, acme, func(tx *Tx) error { return errors.Join(tx.DeleteMinion("earlier"), accept("earlier")(tx)) })
		saved := map[string]string{}
		for _, name := range append(names, "added", "unwelcome") {
			saved[name] = accessOf(t, acme, name)
		}
		file := backUp(t, s, "")

		grantAccess(t, acme, "added")
		change(t, acme, func(tx *Tx) error {
			return errors.Join(
				tx.DeleteMinion("deleted"), tx.DeleteToken("deleted"), tx.DeleteUser("deleted"), tx.DeleteSecret("deleted"),
				tx.PutMinion("narrowed", Rejected, "key of narrowed"), tx.PutGrants("narrowed", "operator", GrantRow{Grains: value.MapOf("roles", "web")}),
				second(tx.SpendToken("narrowed", time.Now())), tx.PutUser("narrowed", "second", []byte("few")), tx.EndSession("acmenarrowed"),
				tx.RotateSecret("narrowed", []byte("second")), tx.VoidSignedGrains("narrowed"),
				tx.DeleteMinion("rekeyed"), tx.PutMinion("rekeyed", Accepted, "new"),
				tx.PutMinion("unwelcome", Rejected, "odd"), tx.PutSuspended(true), tx.Audit(Record{Action: "key.delete"}),
				// None of these is a revocation of something in the backup.
				tx.PutGrants("widened", "operator", GrantRow{Grains: value.MapOf("roles", "db")}, GrantRow{Grains: value.MapOf("roles", "root")}),
				tx.PutUser("added", "second", nil), tx.run(`DELETE FROM minions WHERE id IN ('lost', 'earlier')`), tx.run(`DELETE FROM users WHERE name = 'lost'`))
		})
		wanted := map[string]string{"widened": saved["widened"], "lost": saved["lost"], "earlier": saved["earlier"], "added": saved["added"]}
		for _, name := range []string{"deleted", "narrowed", "rekeyed", "unwelcome"} {
			wanted[name] = accessOf(t, acme, name)
		}
		want(t, "what is left of deleted", wanted["deleted"], "key=/ mine=0 trust=[] generation=1 uses=0 user=/ session=false secret=")

		for range 2 { // a restore must not forget them either
			var kept []string
			for _, k := range must(s.Restore(ctx, bytes.NewReader(file), RestoreOptions{Replace: true})).KeptOut {
				kept = append(kept, string(k.Kind)+":"+k.Name)
			}
			want(t, "what was kept out", strings.Join(kept, " "), "key:deleted key:narrowed key:rekeyed trust:deleted trust:narrowed trust:rekeyed "+
				"token:deleted token:narrowed user:deleted user:narrowed sessions:deleted sessions:narrowed secret:deleted secret:narrowed suspension:acme")
			for name, access := range wanted {
				want(t, name, accessOf(t, acme, name), access)
			}
		}
		actions := func() (list []string) {
			for _, record := range must(acme.Audit(ctx, AuditFilter{Limit: 9})) {
				list = append(list, record.Action)
			}
			return list
		}
		want(t, "the audit log", actions(), []string{"backup.restore", "backup.restore", "key.delete", "backup.create"})
		want(t, "suspended", must(acme.TenantRow(ctx)).Suspended, true)

		check(t, restoreFrom(t, s, file, RestoreOptions{Replace: true, UndoWithdrawals: true}))
		for name, access := range saved {
			want(t, name+", when asked for", accessOf(t, acme, name), access)
		}
		want(t, "the audit log's staying", slices.Contains(actions(), "key.delete"), true)
		check(t, restoreFrom(t, s, file, RestoreOptions{Replace: true, ReplaceAudit: true}))
		want(t, "the audit log, replaced", actions(), []string{"backup.restore", "backup.create"})
	})
}

func TestARemovedTenantComesBackOnlyByName(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		grantAccess(t, ensured(t, s, "acme"), "web")
		grantAccess(t, ensured(t, s, "globex"), "web")
		file := backUp(t, s, "")
		change(t, s.Tenant("acme"), (*Tx).Erase)
		restored := must(s.Restore(t.Context(), bytes.NewReader(file), RestoreOptions{Replace: true}))
		want(t, "the restore", []any{restored.Tenants, restored.KeptOut}, []any{[]string{"globex"}, []KeptOut{{"acme", TenantAccess, "acme"}}})
		want(t, "its tables", len(dump(t, s, "acme")), 0)
		check(t, restoreFrom(t, s, file, RestoreOptions{Tenant: "acme", Replace: true}))
		want(t, "its minions", idsOf(t, s.Tenant("acme")), []string{"web"})
	})
}

func TestABackupOpensOnlyWithItsKey(t *testing.T) {
	s, ctx := keyed(t, databases["sqlite"](t), keyA), t.Context()
	h, identity := putHoard(t, ensured(t, s, "acme")), must(age.GenerateHybridIdentity())
	save := func(o BackupOptions) []byte {
		var file bytes.Buffer
		must(s.Backup(ctx, &file, o))
		return file.Bytes()
	}
	opens := func(file []byte, keyFile string, identities ...age.Identity) bool {
		to := keyed(t, databases["sqlite"](t), keyFile)
		err := restoreFrom(t, to, file, RestoreOptions{Identities: identities})
		if !errors.Is(err, ErrNoIdentity) {
			check(t, err)
			h.wantIn(t, to.Tenant("acme"))
		}
		return err == nil
	}
	first, forRecipient := save(BackupOptions{}), save(BackupOptions{Recipients: []age.Recipient{identity.Recipient()}})
	rotated := KeyFile{Keys: []Key{Key(keyA), Key(keyB)}}
	check(t, os.WriteFile(s.keys.path, rotated.Text(), 0o600))
	staged := save(BackupOptions{})
	check(t, s.Seal(ctx, Key(keyB).ID()))
	later, retired := save(BackupOptions{}), string(rotated.Retire().Text())
	rotatedTwice := must(ReadKeyFile(keyFileOf(t, retired, string(NewKey())))).Retire()

	want(t, "the old key's being in the new file", strings.Contains(retired, keyA), false)
	want(t, "with the key that it was made under", []bool{opens(first, keyA), opens(staged, keyA), opens(later, keyB)}, []bool{true, true, true})
	want(t, "after rotations", []bool{opens(first, retired), opens(first, string(rotatedTwice.Text()))}, []bool{true, true})
	want(t, "with another key", []bool{opens(first, keyB), opens(later, keyA), opens(forRecipient, keyA)}, []bool{false, false, false})
	want(t, "with an identity", []bool{opens(forRecipient, keyB, identity), opens(first, keyB, must(ReadIdentities(keyFileOf(t, keyA)))...)}, []bool{true, true})

	before := dump(t, s, "acme")
	for _, at := range []int{len(ageMagic) + 9, len(later) / 2, len(later) - 1} {
		flipped := slices.Clone(later)
		flipped[at] ^= 1
		for _, file := range [][]byte{later[:at], flipped} {
			wantError(t, restoreFrom(t, s, file, RestoreOptions{Replace: true}), "the backup is")
		}
	}
	want(t, "the rows after damaged backups", dump(t, s, "acme"), before)
}
