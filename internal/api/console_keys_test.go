package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/store"
)

func TestKeysArePagedWithWhatTheUserMayDo(t *testing.T) {
	f := newFixture(t, "", "")
	for id, state := range map[string]store.KeyState{"web01": store.Accepted, "Web02": store.Pending, "web03": store.Pending, "db01": store.Pending} {
		f.key(id, state)
	}
	user := f.user("webmaster", `[{"@wheel": [key.list_all, {key.accept: {args: ["web.*"]}}]}]`)
	page := f.read(user, "fleet/keys?find=WEB")
	f.wantValue("the counts", page.Get("counts"), `{accepted: 1, pending: 2, denied: 0, rejected: 0}`)
	f.wantValue("the ids", pluck(page.List("keys"), "id"), `[Web02, web03]`)
	f.wantValue("the acts", pluck(page.List("keys"), "may"), `[{accept: false, reject: false, delete: false}, {accept: true, reject: false, delete: false}]`)
	f.wantValue("the second page", pluck(f.read(user, "fleet/keys?find=web&offset=1&limit=1").List("keys"), "id"), `[web03]`)
	f.wantValue("the accepted", pluck(f.read(user, "fleet/keys?state=accepted").List("keys"), "id"), `[web01]`)
	f.want(http.StatusBadRequest, user.Token, "GET /v1/tenants/-/fleet/keys?state=lost", "")
}

func TestAKeyIsReplacedOnlyWhileItIsAsShown(t *testing.T) {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	_, other := lab.KeyPair(t)
	other = strings.TrimSpace(other)
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.PutDeniedKey("web01", other) }))
	denied := func(c *client.Client) client.ListedKey {
		var page client.KeyPage
		f.check(c.Call(t.Context(), "GET", "fleet/keys?state=denied", nil, &page))
		return page.Keys[0]
	}
	if key := denied(f.user("accepter", `[{"@wheel": [key.list_all, key.accept]}]`)); key.May[client.Accept] {
		t.Error("a user who may not delete the present key is offered to replace it")
	}
	admin := f.user("admin", `["@admin"]`)
	key := denied(admin)
	if !key.May[client.Accept] || key.Fingerprint != auth.Fingerprint(other) || key.Current.State != client.Accepted {
		t.Fatalf("the denied key is listed as %+v", key)
	}
	for want, replaces := range [][]string{{"", key.Fingerprint}, {key.Current.Fingerprint}} {
		for _, shown := range replaces {
			var changed []client.Key
			key.Replaces = &shown
			f.check(admin.Call(t.Context(), "POST", "keys/accept", []client.Key{key.Key}, &changed))
			if len(changed) != want {
				t.Errorf("in place of %q, %d keys changed, want %d", shown, len(changed), want)
			}
		}
	}
}

func TestEveryFrontEndRefusesATokenThatNoIDCouldUse(t *testing.T) {
	f := newFixture(t, "", "")
	admin := f.user("admin", `["@admin"]`)
	for glob, status := range map[string]int{"sp* ": http.StatusBadRequest, "a,b": http.StatusBadRequest, "sp*": http.StatusOK} { //nolint:gocritic // the blank is the slip
		for _, path := range []string{"tokens", "forms/tokens"} {
			f.want(status, admin.Token, "POST /v1/tenants/-/"+path, fmt.Sprintf(`{"id_glob": %q, "uses": 1, "ttl": 60}`, glob))
		}
	}
}

func TestTheAuditLogShowsArgumentsOnlyToThoseWhoMaySeeTheJob(t *testing.T) {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	admin := f.user("admin", `["@admin"]`)
	f.want(http.StatusOK, admin.Token, "POST /", `{"client": "local_async", "tgt": "web01", "fun": "state.apply", "arg": ["nginx", "pillar={a: hunter2}"]}`)
	for name, c := range map[string]struct {
		rights         string
		args, password bool
	}{
		"auditor":  {`["@audit"]`, false, false},
		"pinger":   {`["@audit", "@jobs", test.ping]`, false, false},
		"observer": {`["@audit", "@jobs"]`, true, false},
		"trusted":  {`["@audit", "@jobs", "@pillar"]`, true, true},
	} {
		body := f.want(http.StatusOK, f.user(name, c.rights).Token, "GET /v1/tenants/-/fleet/audit?action=job", "").body
		if !strings.Contains(body, "job.run") || strings.Contains(body, "nginx") != c.args || strings.Contains(body, "hunter2") != c.password {
			t.Errorf("%s is shown %s", name, body)
		}
	}
}

func TestTrustedGrainsAreEditedOnlyWithinTheRight(t *testing.T) {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	f.key("db01", store.Accepted)
	user := f.user("webmaster", `[{"web*": ["@trust"]}, {"db01": ["@explain"]}]`)
	f.want(http.StatusNoContent, user.Token, "PATCH /v1/tenants/-/forms/trust/web01", `{"stage": "2"}`)
	f.want(http.StatusForbidden, user.Token, "PATCH /v1/tenants/-/forms/trust/db01", `{"stage": "2"}`)
	f.want(http.StatusForbidden, user.Token, "GET /v1/tenants/-/forms/trust/db02", "")
	f.wantValue("the grains", f.read(user, "trust/web01").Get("grains"), `{stage: 2}`)
	f.wantValue("may_edit", []any{f.read(user, "forms/trust/web01").Get("may_edit"), f.read(user, "forms/trust/db01").Get("may_edit")}, `[true, false]`)
}
