package api_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/cli"
	"strait/internal/client"
	"strait/internal/store"
)

// command runs one of the master's commands, and returns its output.
func (f *fixture) command(stdin string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	root := cli.Root("master")
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err := root.ExecuteContext(f.t.Context())
	return strings.TrimSpace(stdout.String()), err
}

func (f *fixture) newLink(tenant string) string {
	f.t.Helper()
	link, err := f.command("", "user", "link", "--tenant", tenant, "--socket", f.master.Config().SocketPath())
	f.check(err)
	_, page, _ := strings.Cut(link, "/console/")
	return f.url + "/console/" + page // the configuration has the port 0
}

func (f *fixture) wantError(err error, text string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestALinkAddsOneAdministratorToItsOwnTenant(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("globex", "taken", `[]`)
	replaced, link := f.newLink("globex"), f.newLink("globex")
	for _, c := range []struct{ link, name, password, want string }{
		{replaced, "ann", password, "was replaced"},
		{strings.Replace(link, "globex", "acme", 1), "ann", password, "has been used"},
		{strings.Replace(link, "globex", "", 1), "ann", password, "has been used"},
		{f.url + "/console/", "ann", password, "looks like"},
		{link, "ann", "short", "12"},
		{link, "a:b", password, "a user's name"},
		{link, "taken", password, "exists already"},
	} {
		_, err := f.command(c.password, "user", "redeem", c.link, c.name)
		f.wantError(err, c.want)
	}

	var racers sync.WaitGroup
	var winners atomic.Int64
	for _, name := range []string{"ann", "bob", "cy"} {
		racers.Go(func() {
			if token, err := f.command(password, "user", "redeem", link, name); err == nil {
				winners.Add(1)
				f.want(http.StatusOK, token, "GET /v1/tenants/globex/users", "")
				f.want(http.StatusForbidden, token, "GET /v1/tenants/acme/users", "")
			}
		})
	}
	racers.Wait()
	users, err := f.master.Store().Tenant("globex").CountUsers(t.Context())
	if f.check(err); winners.Load() != 1 || users != 2 {
		t.Errorf("%d have redeemed the link, and there are %d users", winners.Load(), users)
	}
}

func TestALinkExpires(t *testing.T) {
	f := newFixture(t, "", "")
	link := f.newLink("acme")
	_, welcome, err := client.ParseLink(link)
	f.check(err)
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.PutLoginCode(hashToken(welcome.Secret), time.Now()) }))
	_, err = f.command(password, "user", "redeem", link, "ann")
	f.wantError(err, "has expired")
}
