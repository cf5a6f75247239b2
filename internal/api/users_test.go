package api_test

import (
	"strconv"
	"strings"
	"testing"

	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

func TestATenantHasOnlySoManyUsers(t *testing.T) {
	f := newFixture(t, "", "")
	f.check(f.master.Store().Tenant("acme").Update(t.Context(), func(tx *store.Tx) error {
		count, err := tx.CountUsers(tx.Context())
		for ; count < 10_000-1 && err == nil; count++ {
			err = tx.PutUser(strconv.Itoa(count), "", wire.Marshal([]any{}))
		}
		return err
	}))
	add := func(tenant, name string) error {
		return f.operator(tenant).Call(t.Context(), "POST", "users/"+name, value.MapOf("password", password, "rights", []any{}), nil)
	}
	f.check(add("acme", "last"))
	if err := add("acme", "over"); err == nil || !strings.Contains(err.Error(), "at most 10000 users") {
		t.Errorf("one more gives %v", err)
	}
	f.check(add("globex", "over"))
}
