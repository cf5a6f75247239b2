//go:build e2e

package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"strait/internal/api"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/value"
)

// everyRoute returns the routes of the OpenAPI description, the console's and salt-api's. Lists come before the routes
// that take an id, which the asker's own audit log may then repeat. Those that log out come last.
func (p *provider) everyRoute() []route.Route {
	routes := api.Routes()
	_, _, text := fetch(p.t, p.browser, "GET", p.url+"/v1/openapi.json", "")
	paths := parseMap(p.t, text, "").Map("paths")
	for path := range paths.All() {
		for method := range paths.Map(path).All() {
			pattern := strings.ToUpper(value.Str(method)) + " " + value.Str(path)
			if !slices.ContainsFunc(routes, func(r route.Route) bool { return r.Pattern == pattern }) {
				p.t.Errorf("the master describes %s, which would not be tried", pattern)
			}
		}
	}
	rank := func(r route.Route) int { return 10*strings.Count(r.Pattern, "logout") + strings.Count(r.Pattern, "{") }
	slices.SortStableFunc(routes, func(a, b route.Route) int { return rank(a) - rank(b) })
	return routes
}

// holdings is what the customer has, as its own commands show it.
func (c *customer) holdings() (all string) {
	for _, command := range []string{
		"runner jobs.list_jobs", "key -L", "user list", "token list --json", "tree list --json", "settings show", "trust show " + acmeMinion,
	} {
		all += c.must(strings.Fields(command)...)
	}
	return all
}

// A probe asks any route about what one tenant has, and tells whether the answer shows any of it.
type probe struct {
	names *strings.Replacer // of a pattern's wildcards
	marks *regexp.Regexp
}

func newProbe(jid string) probe {
	return probe{
		names: strings.NewReplacer("{name}", acmeAdmin, "{jid}", jid, "{minion}", acmeMinion, "{mid}", acmeMinion,
			"{act}", "delete", "{fun}", "manage.up", "{$}", ""),
		marks: regexp.MustCompile(strings.Join([]string{acmeSecret, acmeState, acmeAdmin, acmeMinion, jid}, "|")),
	}
}

var wildcard = regexp.MustCompile(`\{.*?\}`)

// ask names one tenant in the path, and perhaps another in the header, the query and the body.
func (p probe) ask(as *customer, pattern, inPath, hint string) (status int, answer string, reveals bool) {
	pattern = strings.NewReplacer("{tenant}", inPath, "tenants/{name}", "tenants/"+inPath).Replace(pattern)
	method, path, _ := strings.Cut(wildcard.ReplaceAllString(p.names.Replace(pattern), "1"), " ")
	body := `{"client": "local", "tgt": "*", "fun": "pillar.items", "timeout": 1, "tenant": "` + hint + `"}`
	status, _, answer = fetch(as.t, as.browser, method, as.url+path+"?tenant="+hint, body, client.TokenHeader, as.token, client.TenantHeader, hint)
	for _, asked := range p.marks.FindAllString(path, -1) { // an answer may repeat the question
		answer = strings.ReplaceAll(answer, asked, "")
	}
	return status, answer, p.marks.MatchString(answer)
}

// tryEveryRoute has an administrator ask for all that another tenant has, naming it in every place that can name one.
func (c *customer) tryEveryRoute(other *customer) {
	t, routes, before := c.t, c.everyRoute(), other.holdings()
	p, revealing := newProbe(regexp.MustCompile(`\d{20}`).FindString(before)), 0
	try := func(pattern, inPath, hint string, forbidden bool) {
		status, answer, reveals := p.ask(c, pattern, inPath, hint)
		refused := status == http.StatusForbidden || status == http.StatusUnauthorized && !strings.Contains(pattern, " /v1/") // as salt-api does
		if reveals || status == 0 || status >= http.StatusInternalServerError || forbidden && !refused {
			t.Errorf("%s, for the tenants %s and %s, gives %d: %.300s", pattern, inPath, hint, status, answer)
		}
	}
	for _, r := range routes { // its own tenant knows nothing by the other's ids, which its owner does find
		if strings.HasPrefix(r.Pattern, "GET /v1/tenants/{tenant}/") {
			try(r.Pattern, c.tenant, other.tenant, false)
			if _, _, reveals := p.ask(other, r.Pattern, other.tenant, other.tenant); reveals {
				revealing++
			}
		}
	}
	if revealing < 15 {
		t.Errorf("only %d routes show a tenant its own data, so the search for that proves little", revealing)
	}
	for _, r := range routes {
		forbidden := r.Access == route.Host || r.Access == route.Login && strings.Contains(r.Pattern, "{tenant}")
		goesByHint := r.Access == route.Login && !strings.Contains(r.Pattern, " /v1/") && !strings.Contains(r.Pattern, "logout")
		try(r.Pattern, other.tenant, other.tenant, forbidden || goesByHint)
		try(r.Pattern, other.tenant, c.tenant, forbidden)
	}
	if after := other.holdings(); after != before {
		t.Errorf("the tenant had:\n%s\nand now has:\n%s", before, after)
	}
	t.Logf("%d routes were tried, of which %d show their own tenant what was searched for", len(routes), revealing)
}
