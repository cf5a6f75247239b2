package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"strait/internal/store"
	"strait/internal/value"
)

func TestWeakPasswordsAreRefused(t *testing.T) {
	for weak, why := range map[string]string{
		"a": "too short", "hunter2": "too short", "ääääääää": "too short", "": "too short",
		"aaaaaaaaaaaaaaaa": "too easy", "abababababab": "too easy", "            ": "too easy", "123456789012": "too easy",
		"Password1234!": "too easy", "passwordpassword": "too easy", "qwertyuiop12": "too easy", "987654321098": "too easy",
		"SaltMaster2026": "too easy", "deploy-deploy1": "too easy", "administrator": "too easy",
		"c\x00o\x00r\x00r\x00e\x00c\x00t\x00": "save that as UTF-8", strings.Repeat("long enough ", 100): "at most",
	} {
		if err := checkNewPassword(weak, "deploy"); !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("%q gave %v", weak, err)
		}
	}
	for _, good := range []string{"correct horse", "a long password", "a password for tests", "xK3$9vLq2#mZ", "größer als zwölf", "9f86d081884c7d65", "730591846205"} {
		if err := checkNewPassword(good, "deploy"); err != nil {
			t.Errorf("%q gave %v", good, err)
		}
	}
}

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
		return tx.PutUser(name, hashPassword(password), user.Rights)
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
