package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/master"
	"strait/internal/value"
	"strait/internal/wire"
)

// A route is one thing that can be asked.
type route struct {
	// pattern is an http.ServeMux's. With {tenant}, the request has its tenant. With {minion}, it is enough to have the
	// right over that minion.
	pattern string
	needs   acl.Right
	// serve returns what [request.reply] can send.
	serve func(*request) (any, error)
}

// A route needs one of acl's rights, or one of these, which no list can hold.
const (
	nothing  acl.Right = "nothing"
	anyUser  acl.Right = "a login" // what may be done hangs on the request, so serve goes on to check that
	operator acl.Right = "the host's operator"
)

// routes returns all that can be asked. There is no other way from a request to a function.
func routes() []route {
	return slices.Concat(
		keyRoutes(),
		tenantRoutes(),
		trustRoutes(),
		explainRoutes(),
		auditRoutes(),
		jobRoutes(),
		historyRoutes(),
		eventRoutes(),
		runnerRoutes(),
		loginRoutes(),
		userRoutes(),
		saltRoutes(),
		consoleRoutes(),
	)
}

// impliedTenant, in a path, is the user's own tenant or the only one.
const impliedTenant = "-"

// A request is one that is being served.
type request struct {
	server *Server
	ctx    context.Context
	http   *http.Request
	w      http.ResponseWriter
	needs  acl.Right // by its route
	who    *identity
	tenant *master.Tenant
	held   wire.Holder // of the answer
}

func (s *Server) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, h *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			r := &request{server: s, ctx: h.Context(), http: h, w: w, needs: route.needs}
			var result any
			var err error
			if route.needs != nothing {
				err = r.admit()
			}
			if err == nil {
				result, err = route.serve(r)
			}
			if err != nil {
				r.fail(err)
				return
			}
			r.reply(result)
		})
	}
	return mux
}

// admit finds out who is asking and about which tenant, and refuses a caller who lacks the right.
func (r *request) admit() (err error) {
	if r.who, err = r.identify(); err != nil {
		return err
	}
	if name := r.http.PathValue("tenant"); name != "" {
		err = r.enter(name)
	} else if r.isSalt() && (r.http.Method != http.MethodPost || !r.who.isOperator()) { // an operator's body may name it
		err = r.enter(r.tenantHint(nil))
	}
	if err != nil {
		return err
	}
	return r.permit()
}

// readmit is for a request that has waited, as for its body. Otherwise a user could keep some requests half sent, and
// finish them on losing its rights.
func (r *request) readmit() error {
	if r.who == nil {
		return nil
	}
	if err := r.recheck(); err != nil {
		return err
	}
	return r.permit()
}

// permit refuses a caller who lacks the right that the route needs.
func (r *request) permit() error {
	switch {
	case r.needs == nothing, r.needs == anyUser, r.who.isOperator():
		return nil
	case r.needs == operator:
		return r.forbid("only the host's operator may do this")
	}
	return r.require(r.needs, r.http.PathValue("minion"))
}

// enter chooses the request's tenant. A tenant's user cannot tell another that exists from one that does not.
func (r *request) enter(name string) (err error) {
	if name == impliedTenant {
		name = r.who.tenant
	}
	if name == "" && r.isSalt() { // its clients know of no tenants
		if r.tenant = r.server.master.TenantAt(r.host()); r.tenant != nil {
			return nil
		}
	}
	if !r.who.isOperator() && name != r.who.tenant {
		return r.forbid("a user may reach only its own tenant")
	}
	r.tenant, err = r.server.master.Tenant(name)
	return err
}

// tenantHint returns the tenant that a request names outside its path: in a field, a header or the query.
func (r *request) tenantHint(fields *value.Map) string {
	return cmp.Or(fields.Text("tenant"), r.http.Header.Get(tenantHeader), r.http.URL.Query().Get("tenant"), impliedTenant)
}

func (r *request) host() string { return (&url.URL{Host: r.http.Host}).Hostname() }

// isSalt reports whether the request is for one of salt-api's routes.
func (r *request) isSalt() bool { return !strings.HasPrefix(r.http.URL.Path, "/v1/") }

// require refuses a caller who does not hold a right over a minion or, if that is empty, over the whole tenant.
func (r *request) require(right acl.Right, minion string) error {
	held, err := r.covers(r.who.rights.Holds(right), minion)
	if err == nil && !held {
		err = r.forbid("this needs the right %s", right)
	}
	return err
}

// covers reports whether a minion is in a scope. Only the scope of all covers the empty id.
func (r *request) covers(scope acl.Scope, minion string) (bool, error) {
	if scope.All || scope.Empty() || minion == "" || r.tenant == nil {
		return scope.All, nil
	}
	inside, err := r.tenant.Within(r.ctx, scope, []string{minion})
	return len(inside) > 0, err
}
