package api

import (
	"slices"

	"strait/internal/api/route"
	"strait/internal/api/saltapi"
	"strait/internal/console"
)

// Routes returns all that can be asked: the routes of /v1, the console's and salt-api's.
func Routes() []route.Route {
	all := slices.Concat(tenantRoutes(), hostRoutes(), console.Routes(), saltapi.Routes())
	root := &all[slices.IndexFunc(all, func(r route.Route) bool { return r.Pattern == "GET /{$}" })]
	root.Serve = console.RedirectVisitors(root.Serve)
	return all
}

func tenantRoutes() []route.Route {
	in := func(method, path string, serve func(*route.Request) (any, error)) route.Route {
		return route.New(method+" /v1/tenants/{tenant}/"+path, route.Login, serve)
	}
	return []route.Route{
		route.New("POST /v1/login", route.Open, withBody(login)),
		route.New("POST /v1/logout", route.Login, logout),
		route.New("GET /v1/diagnose/{minion}", route.Login, diagnose),
		in("GET", "keys", listKeys),
		in("GET", "keys/local", listLocalKeys),
		in("POST", "keys/{act}", withBody(changeKeys)),
		in("POST", "targets", withBody(previewTarget)),
		in("POST", "jobs", withBody(startJob)),
		in("GET", "jobs", listJobs),
		in("GET", "jobs/{jid}", showJob),
		in("GET", "jobs/{jid}/watch", watchJob),
		in("POST", "jobs/{jid}/stop", withBody(stopJob)),
		in("GET", "jobs/{jid}/steps", listSteps),
		in("GET", "events", streamEvents),
		in("GET", "reactors", listReactors),
		in("POST", "reactors/test", withBody(testReactors)),
		in("POST", "runners/{fun}", withBody(callRunner)),
		in("GET", "trust/{minion}", showTrust),
		in("PATCH", "trust/{minion}", withBody(setTrust)),
		in("DELETE", "trust/{minion}", unsetTrust),
		in("POST", "trust/{minion}/sign", withBody(signGrains)),
		in("POST", "trust/{minion}/revoke", revokeTrust),
		in("GET", "tokens", listJoinTokens),
		in("POST", "tokens", withBody(createJoinToken)),
		in("DELETE", "tokens/{id}", revokeJoinToken),
		in("GET", "pillar/{minion}", showPillar),
		in("GET", "explain/{minion}", explainMinion),
		in("GET", "who", explainWho),
		in("GET", "diagnose/{minion}", diagnose),
		in("GET", "audit", listAudit),
		in("GET", "users", listUsers),
		in("POST", "users/{name}", withBody(addUser)),
		in("PATCH", "users/{name}", withBody(changeUser)),
		in("DELETE", "users/{name}", removeUser),
		in("GET", "usage", showUsage),
		in("GET", "output", showOutputDefaults),
	}
}

// hostRoutes say {name}, since {tenant} would turn away one that is suspended or not served.
func hostRoutes() []route.Route {
	return []route.Route{
		route.New("GET /v1/tenants", route.Host, listTenants),
		route.New("POST /v1/tenants", route.Host, withBody(addTenant)),
		route.New("GET /v1/tenants/{name}", route.Host, showTenant),
		route.New("PUT /v1/tenants/{name}", route.Host, withBody(updateTenant)),
		route.New("DELETE /v1/tenants/{name}", route.Host, removeTenant),
		route.New("POST /v1/tenants/{name}/suspend", route.Host, suspendTenant),
		route.New("POST /v1/tenants/{name}/resume", route.Host, resumeTenant),
		route.New("GET /v1/operators", route.Host, listUsers),
		route.New("POST /v1/operators/{name}", route.Host, withBody(addUser)),
		route.New("PATCH /v1/operators/{name}", route.Host, withBody(changeUser)),
		route.New("DELETE /v1/operators/{name}", route.Host, removeUser),
		route.New("GET /v1/audit", route.Host, listAudit),
	}
}

// withBody returns what serves a route whose body is a T.
func withBody[T any](serve func(r *route.Request, body *T) (any, error)) func(*route.Request) (any, error) {
	return func(r *route.Request) (any, error) {
		body := new(T)
		if err := r.Decode(body); err != nil {
			return nil, err
		}
		return serve(r, body)
	}
}
