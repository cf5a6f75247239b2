package api

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
)

// stall sends a request up to its body, and returns once the server has admitted it. Finishing it gives the status.
func (f *fixture) stall(token, line, body string) (finish func() int) {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.server.Addr().String())
	f.check(err)
	f.t.Cleanup(func() { conn.Close() })
	f.check(conn.SetDeadline(time.Now().Add(lab.Patience)))
	replies := bufio.NewReader(conn)
	exchange := func(text string) int {
		_, err := io.WriteString(conn, text)
		f.check(err)
		response, err := http.ReadResponse(replies, nil)
		f.check(err)
		defer response.Body.Close()
		return response.StatusCode
	}
	const head = "%s HTTP/1.1\r\nHost: master\r\n%s: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
	if status := exchange(fmt.Sprintf(head, line, tokenHeader, token, len(body))); status != http.StatusContinue {
		f.t.Fatalf("%s was not admitted: %d", line, status)
	}
	return func() int { return exchange(body) }
}

func TestAHalfSentRequestDoesNotOutliveItsRights(t *testing.T) {
	f := newFixture(t, "", "")
	asOperator := func(method, path string, in any) {
		f.check(f.operator("acme").Call(t.Context(), method, path, in, nil))
	}
	for i, c := range []struct {
		meanwhile func(user string)
		want      int
	}{
		{func(string) {}, http.StatusNoContent},
		{func(user string) { asOperator("PATCH", user, value.MapOf("rights", []any{"@jobs"})) }, http.StatusForbidden},
		{func(user string) { asOperator("DELETE", user, nil) }, http.StatusUnauthorized},
		{func(string) { asOperator("POST", "/v1/tenants/acme/suspend", nil) }, http.StatusUnauthorized},
	} {
		name := fmt.Sprint("admin", i)
		token := f.user(name, `['@admin']`).Token
		addUser := f.stall(token, "POST /v1/tenants/acme/users/heir-of-"+name, `{"password": "long enough to pass", "rights": ["@admin"]}`)
		setTrust := f.stall(token, "PATCH /v1/tenants/acme/trust/web01", `{"stage": "prod"}`)
		c.meanwhile("users/" + name)
		if added, set := addUser(), setTrust(); added != c.want || set != c.want {
			t.Errorf("case %d: got %d and %d, want %d", i, added, set, c.want)
		}
	}
}

func TestARemovedTenantsUserIsToldOfNoOther(t *testing.T) {
	f := newFixture(t, "", "")
	f.check(f.master.AddTenant(t.Context(), "test", "globe", ""))
	f.addUser("globe", "admin", `['@admin']`)
	token := f.want(http.StatusOK, "", "POST /login", credentials("globe/admin", password)).header.Get(tokenHeader)
	r := &request{server: f.server, ctx: t.Context()}
	var err error
	r.who, err = f.server.identifyToken(t.Context(), token)
	f.check(err)
	r.tenant, err = f.master.Tenant("globe")
	f.check(err)
	f.check(r.recheck())

	f.check(f.master.RemoveTenant(t.Context(), "test", "globe"))
	if err := r.recheck(); err == nil || strings.Contains(err.Error(), "globex") {
		t.Errorf("the user is told: %v", err)
	}
}

// A tenant that gives its own user an operator's name learns from each login whether their passwords are the same.
func TestNewPasswordsComeNoFasterThanGuesses(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser(store.Host, "ops", `[]`)
	f.addUser("acme", "ops", `[]`)
	token := f.user("admin", `['@admin']`).Token
	const line, guess = "PATCH /v1/tenants/acme/users/", `{"password": "a long, wrong guess"}`
	// Each of these takes up to a hash's time, in which a slow machine may earn another.
	start, taken := time.Now(), 0
	for taken <= maxGuesses+int(time.Since(start)/guessEvery) {
		response := f.open(t.Context(), token, line+"ops", guess)
		if response.Body.Close(); response.StatusCode == http.StatusTooManyRequests {
			break
		}
		taken++
	}
	if taken < maxGuesses || taken > maxGuesses+int(time.Since(start)/guessEvery) {
		t.Errorf("%d passwords were set in %v", taken, time.Since(start))
	}
	f.check(f.operator("acme").Call(t.Context(), "PATCH", "users/ops", value.MapOf("password", "the operator's choice"), nil))
	f.want(http.StatusNoContent, token, line+"ops", `{"rights": []}`)
	f.want(http.StatusNoContent, token, line+"admin", guess)
}

func TestRefusalsCannotFloodTheAuditLog(t *testing.T) {
	f := newFixture(t, "", "")
	token := f.user("nobody", `[]`).Token
	audited := func() int {
		records, err := f.acme.Rows().Audit(t.Context(), store.AuditFilter{Refusals: true, Limit: 10})
		f.check(err)
		return len(records)
	}
	f.want(http.StatusForbidden, token, "GET /v1/tenants", "")
	f.server.pace.spend(limit{auditPace("acme").key, 1, time.Hour}) // as a flood would
	f.want(http.StatusForbidden, token, "GET /v1/tenants", "")
	if n := audited(); n != 1 {
		t.Errorf("%d refusals were noted, want only the one before the flood", n)
	}
}
