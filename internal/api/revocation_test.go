package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"strait/internal/client"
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
	f.check(conn.SetDeadline(time.Now().Add(lab.Timeout)))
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
	if status := exchange(fmt.Sprintf(head, line, client.TokenHeader, token, len(body))); status != http.StatusContinue {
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
	f.check(f.master.Registry().Hosting.Add(t.Context(), "test", "globe", ""))
	f.addUser("globe", "admin", `['@admin']`)
	token := f.want(http.StatusOK, "", "POST /login", credentials("globe/admin", password)).header.Get(client.TokenHeader)
	finish := f.stall(token, "POST /v1/tenants/globe/targets", `{"tgt": "*"}`)
	f.check(f.master.Registry().Hosting.Remove(t.Context(), "test", "globe"))
	if status := finish(); status != http.StatusUnauthorized { // a 404 would suggest globex
		t.Errorf("the user gets %d", status)
	}
}

// Otherwise a tenant that gives its own user an operator's name would learn from a login whether their passwords are the same.
func TestALoginDoesNotTellThatAnOperatorHasTheSamePassword(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser(store.Host, "ops", `[]`)
	f.addUser("acme", "ops", `[]`)
	if body := f.want(http.StatusOK, "", "POST /v1/login", `{"username": "ops", "password": "`+password+`"}`).body; !strings.Contains(body, `"operator":false`) {
		t.Errorf("the login gives %s", body)
	}
}

func TestRefusalsCannotFloodTheAuditLog(t *testing.T) {
	f := newFixture(t, "", "")
	token, start := f.user("nobody", `[]`).Token, time.Now()
	for range 400 {
		f.want(http.StatusForbidden, token, "GET /v1/tenants", "")
	}
	records, err := f.acme.Rows.Audit(t.Context(), store.AuditFilter{Refusals: true, Limit: 1000})
	f.check(err)
	if most := 201 + int(20*time.Since(start).Seconds()); len(records) < 200 || len(records) > most {
		t.Errorf("%d refusals were noted, want from 200 to %d", len(records), most)
	}
}
