package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"strait/internal/store"
	"strait/internal/value"
)

func TestAStoredUserOutlivesTheRulesForNewOnes(t *testing.T) {
	f := newFixture(t, "", "")
	admin := f.user("admin", `['@admin']`).Token
	old := f.user("old", `['@job', '@jobs']`)
	f.want(http.StatusBadRequest, admin, "POST /v1/tenants/acme/users/new", `{"password": "a"}`)
	f.want(http.StatusBadRequest, admin, "PATCH /v1/tenants/acme/users/old", `{"password": "a"}`)
	f.want(http.StatusOK, old.Token, "GET /v1/tenants/acme/jobs", "")

	f.setPassword("old", "a")
	f.check(old.Login(t.Context(), "old", "a"))
}

func (f *fixture) setPassword(name, password string) {
	f.check(f.master.Store().Tenant("acme").Update(f.t.Context(), func(tx *store.Tx) error {
		user, err := tx.User(tx.Context(), name)
		if err != nil {
			return err
		}
		return tx.PutUser(name, quickHash(password), user.Rights)
	}))
}

func TestUnknownRightsAreRefused(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("acme", "ops", `[]`)
	set := func(rights ...any) error {
		return f.operator("acme").Call(t.Context(), "PATCH", "users/ops", value.MapOf("rights", rights), nil)
	}
	for want, right := range map[string]any{
		"did you mean @jobs?": "@job", "did you mean @admin?": "@admins", "did you mean @tokens?": "@token",
		"did you mean @manage?": value.MapOf("@mange", []any{"up"}), "there are @admin, @audit": "@everything",
	} {
		if err := set("test.*", right); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v gave %v", right, err)
		}
	}
	f.check(set("@jobs", "@runners", "@key", value.MapOf("@manage", []any{"up"}), value.MapOf("web*", []any{"@trust"})))
}
