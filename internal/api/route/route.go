// Package route is what the HTTP front ends share: finding a request's caller, reading its body, and writing its reply.
//
//	route.New("GET /v1/tenants/{tenant}/tokens", route.Login, func(r *route.Request) (any, error) {
//		return r.Caller.Tokens().List(r.Ctx)
//	})
package route

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"strait/internal/client"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// A Route is one thing that can be asked over HTTP.
type Route struct {
	// Pattern is an http.ServeMux's. With {tenant}, the request's Caller asks about that tenant.
	Pattern string
	Access  Access
	Handler
	// Summary and Query are set by [Described].
	Summary string
	Query   []string
}

// An Access says which Caller a route's request starts with. The rights are checked by the operation that it calls.
type Access int

// The kinds of access.
const (
	Login Access = iota // whoever has a token or the socket
	Host                // an operator, who asks about the host
	Open                // none; the route is public, or proves its caller by the body
)

// New returns a route.
func New(pattern string, access Access, serve func(*Request) (any, error)) Route {
	return Route{Pattern: pattern, Access: access, Handler: Handler{Serve: serve}}
}

// Described returns a route of the OpenAPI description. Its pattern ends with all the parameters that it reads, as in
// "GET /v1/keys?match&pub". The first sentence of the summary gives the operation its name.
func Described(pattern string, access Access, summary string, h Handler) Route {
	pattern, query, _ := strings.Cut(pattern, "?")
	return Route{pattern, access, h, summary, strings.Fields(strings.ReplaceAll(query, "&", " "))}
}

// A Request is one that is being served.
type Request struct {
	Ctx    context.Context
	HTTP   *http.Request
	Writer http.ResponseWriter
	Ops    *ops.Service
	Caller *ops.Caller
	Held   wire.Holder // of the answer

	route    *Route
	unproven *semaphore.Weighted
}

// NewMux returns a handler for some routes. There is no other way from a request to an operation.
func NewMux(service *ops.Service, routes []Route) *http.ServeMux {
	mux, unproven := http.NewServeMux(), semaphore.NewWeighted(maxUnproven)
	for _, route := range routes {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, h *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			r := &Request{Ctx: h.Context(), HTTP: h, Writer: w, Ops: service, route: &route, unproven: unproven}
			var result any
			err := r.admit(route.Access)
			if err == nil {
				result, err = route.Serve(r)
			}
			if err != nil {
				r.Fail(err)
				return
			}
			r.reply(result)
		})
	}
	return mux
}

func (r *Request) admit(access Access) error {
	if access == Open {
		return nil
	}
	if err := r.Identify(); err != nil {
		return err
	}
	switch tenant := r.Path("tenant"); {
	case access == Host:
		return r.become(r.Caller.AtHost(r.Ctx))
	case tenant != "":
		return r.become(r.Caller.In(r.Ctx, tenant, ""))
	}
	return nil
}

func (r *Request) become(c *ops.Caller, err error) error {
	if err == nil {
		r.Caller = c
	}
	return err
}

// Path returns a wildcard of the route's pattern.
func (r *Request) Path(name string) string { return r.HTTP.PathValue(name) }

// Query returns a parameter of the URL.
func (r *Request) Query(name string) string {
	if values := r.QueryAll(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// QueryAll returns each value of a parameter. It panics if the route's description lacks the parameter.
func (r *Request) QueryAll(name string) []string {
	if r.route.Summary != "" && !slices.Contains(r.route.Query, name) {
		panic("add the parameter " + name + " to the route " + r.route.Pattern)
	}
	return r.HTTP.URL.Query()[name]
}

// WholeNumber returns a parameter of the URL that is a number.
func (r *Request) WholeNumber(parameter string, otherwise, least, most int) (int, error) {
	text := r.Query(parameter)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, refusal.Invalidf("%s must be a whole number from %d to %d, not %.40q", parameter, least, most, text)
	}
	return n, nil
}

// NotAcceptable refuses a body, or an Accept header, of a type that a route does not have.
const NotAcceptable refusal.Reason = "not_acceptable"

// statuses has the HTTP status of each reason. Any other, such as a quota, is a conflict with the tenant's state.
var statuses = map[refusal.Reason]int{
	refusal.Invalid:      http.StatusBadRequest,
	refusal.Suspended:    http.StatusBadRequest,
	refusal.NoLogin:      http.StatusUnauthorized,
	refusal.NotAllowed:   http.StatusForbidden,
	refusal.NotFound:     http.StatusNotFound,
	NotAcceptable:        http.StatusNotAcceptable,
	refusal.TooLarge:     http.StatusRequestEntityTooLarge,
	refusal.PillarFailed: http.StatusUnprocessableEntity,
	refusal.TooFast:      http.StatusTooManyRequests,
	ops.Failed:           http.StatusInternalServerError,
	refusal.SourceFailed: http.StatusBadGateway,
	refusal.Busy:         http.StatusServiceUnavailable,
	refusal.Unavailable:  http.StatusServiceUnavailable,
	refusal.DiskFull:     http.StatusInsufficientStorage,
}

func statusOf(told *refusal.Error) int { return cmp.Or(statuses[told.Reason], http.StatusConflict) }

// limitReasons name, for metrics, the statuses with which a limit refuses.
var limitReasons = map[int]string{
	http.StatusRequestEntityTooLarge: "api_too_large",
	http.StatusTooManyRequests:       "api_too_fast",
	http.StatusServiceUnavailable:    "api_busy",
}

func (r *Request) explain(err error) *refusal.Error {
	if refusal.Of(err) == nil && r.Ctx.Err() != nil { // which is what made it fail
		err = context.Canceled
	}
	return r.Ops.Explain(r.Caller, r.HTTP.Pattern, err)
}

// Fail answers with a refusal.
func (r *Request) Fail(err error) {
	told := r.explain(err)
	status, key := statusOf(told), "error"
	if label := limitReasons[status]; label != "" {
		r.Ops.CountRefusal(label)
	}
	if told.RetryAfter > 0 {
		r.Writer.Header().Set("Retry-After", strconv.Itoa(int(told.RetryAfter.Seconds())))
	}
	if !strings.HasPrefix(r.HTTP.URL.Path, "/v1/") {
		key = "return"
		if status == http.StatusForbidden { // salt-api's clients know no 403
			status = http.StatusUnauthorized
		}
	}
	r.Send(status, client.JSONType, value.JSON(value.MapOf("status", status, key, told.Text)))
}
