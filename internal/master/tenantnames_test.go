package master

import (
	"testing"

	"strait/internal/refusal"
	"strait/internal/store"
)

func TestANewTenantInheritsRowsOnlyIfAsked(t *testing.T) {
	r := newRig(t, openTenant+"[tenant.globex]\n[tenant.initech]\n", nil)
	ctx, rows := t.Context(), r.Store().Tenant("globex")
	check(t, rows.Update(ctx, func(tx *store.Tx) error { return tx.PutUser("old-admin", "hash", []byte{0x90}) }))
	check(t, r.Reload(must(r.load(openTenant))))

	err := r.registry.Hosting.Add(ctx, "test", "globex", "")
	if wantFailure(t, err, "users: 1"); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("%v does not blame the request", err)
	}
	wantFailure(t, err, "--adopt")
	wantFailure(t, r.registry.Hosting.Add(ctx, "test", "GLOBEX", "names = ['g.test']"), "letter case")
	check(t, r.registry.Hosting.Adopt(ctx, "test", "globex", ""))
	must(rows.User(ctx, "old-admin"))

	wantFailure(t, r.registry.Hosting.Add(ctx, "test", "initech", ""), "tenant remove initech") // which has only a key
	check(t, r.registry.Hosting.Remove(ctx, "test", "initech"))
	check(t, r.registry.Hosting.Add(ctx, "test", "initech", ""))
}

func TestNewNamesDifferByMoreThanCase(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.addTenant("globex", "")
	wantFailure(t, r.registry.Hosting.Add(t.Context(), "test", "Acme", ""), `letter case from that of the tenant "acme"`)
	wantFailure(t, r.Reload(must(r.load(openTenant+"[tenant.Globex]\n"))), "master.toml:6: the name \"Globex\" differs")
	wantFailure(t, r.Reload(must(r.load(openTenant+"[tenant.new]\n[tenant.New]\n"))), "letter case")
	check(t, r.registry.Hosting.Add(t.Context(), "test", "Acme2", ""))

	// A pair that the store already has keeps working.
	check(t, r.Store().Tenant("Acme").Ensure(t.Context()))
	check(t, r.Reload(must(r.load(openTenant+"[tenant.Acme]\n"))))
	r.restart()
	must(r.registry.Tenant("Acme"))
}
