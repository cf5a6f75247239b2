package route

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"os/user"
	"strconv"
	"strings"
	"time"

	"strait/internal/account"
	"strait/internal/client"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/value"
)

const sessionCookie = "session_id"

// expectedUserHeader names, as an escaped TENANT/NAME, the user that a tab of the console shows. All tabs share one cookie,
// which a login in any of them replaces.
const expectedUserHeader = "X-Expected-User"

type overSocket struct{}

// A Peer is the user at the other end of the operator's socket, as the kernel tells.
type Peer struct {
	UID   int
	Owner bool // it is root, or the master's own user
}

// name returns the peer's name in /etc/passwd, or else its number.
func (p Peer) name() string {
	if known, err := user.LookupId(strconv.Itoa(p.UID)); err == nil {
		return known.Username
	}
	return strconv.Itoa(p.UID)
}

// OverSocket marks the context of the requests on the operator's socket, which need no token.
func OverSocket(ctx context.Context, peer Peer) context.Context {
	return context.WithValue(ctx, overSocket{}, peer)
}

func (r *Request) peer() (peer Peer, onSocket bool) {
	peer, onSocket = r.Ctx.Value(overSocket{}).(Peer)
	return peer, onSocket
}

// Identify sets the Caller, by the request's token or its socket.
func (r *Request) Identify() error {
	if token := tokenOf(r.HTTP); token != "" {
		if err := r.become(r.Ops.ByToken(r.Ctx, r.Origin(), token)); err != nil {
			return err
		}
		return r.checkExpectedUser()
	}
	if r.Anonymous() {
		return account.ErrNoLogin
	}
	if peer, _ := r.peer(); !peer.Owner {
		hint, _ := r.TenantHint(nil)
		return r.become(r.Ops.ByLocalUser(r.Ctx, r.Origin(), cmp.Or(r.Path("tenant"), hint), peer.name()))
	}
	r.Caller = r.Ops.Owner(r.Origin(), r.HTTP.Header.Get(client.UserHeader))
	return nil
}

func (r *Request) checkExpectedUser() error {
	expected, err := url.PathUnescape(r.HTTP.Header.Get(expectedUserHeader))
	if err != nil || expected != "" && expected != r.Caller.Tenant+"/"+r.Caller.Name {
		return refusal.New(refusal.NoLogin, "this browser has since logged in as another user")
	}
	return nil
}

// Anonymous reports whether the request has no token, and is not on the socket.
func (r *Request) Anonymous() bool { return tokenOf(r.HTTP) == "" && r.Ctx.Value(overSocket{}) == nil }

// tokenOf never looks in the URL, which ends up in logs.
func tokenOf(h *http.Request) string {
	if token := h.Header.Get(client.TokenHeader); token != "" {
		return token
	}
	if scheme, token, _ := strings.Cut(h.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	if cookie, err := h.Cookie(sessionCookie); err == nil {
		return cookie.Value
	}
	return ""
}

// Origin says where the request comes from. On IPv6, one machine has a whole /64.
func (r *Request) Origin() ops.Origin {
	from := ops.Origin{Source: "the socket", Route: r.HTTP.Pattern}
	if local, onSocket := r.peer(); onSocket && !local.Owner {
		from.Source = "the socket, as uid " + strconv.Itoa(local.UID)
		return from
	}
	peer, err := netip.ParseAddrPort(r.HTTP.RemoteAddr)
	if ip := peer.Addr().Unmap(); ip.Is4() {
		from.Source = ip.String()
	} else if err == nil {
		from.Source = netip.PrefixFrom(ip, 64).Masked().String()
	}
	return from
}

// TenantHint returns the tenant that a request names outside its path, in a field, a header or the query, and its host name.
func (r *Request) TenantHint(fields *value.Map) (tenant, host string) {
	inQuery := r.HTTP.URL.Query().Get("tenant") // any route may have it, so none lists it
	tenant = cmp.Or(fields.Text("tenant"), r.HTTP.Header.Get(client.TenantHeader), inQuery, client.ImpliedTenant)
	return tenant, (&url.URL{Host: r.HTTP.Host}).Hostname()
}

// PublicURL returns where users reach the console: as the host has said, or else as this request did. On the socket, it may be "".
func (r *Request) PublicURL() string {
	if _, onSocket := r.peer(); onSocket || r.Ops.PublicURL() != "" {
		return r.Ops.PublicURL()
	}
	if r.HTTP.TLS == nil {
		return "http://" + r.HTTP.Host
	}
	return "https://" + r.HTTP.Host
}

// Credentials reads the fields username, password and eauth.
func Credentials(r *Request, fields *value.Map) ops.Credentials {
	tenant, host := r.TenantHint(fields)
	return ops.Credentials{Name: fields.Text("username"), Password: fields.Text("password"), Eauth: fields.Text("eauth"), Tenant: tenant, Host: host}
}

// LogIn checks a name and a password, and returns a new token with what Salt's /login says of one.
func LogIn(r *Request, fields *value.Map) (*value.Map, error) {
	who, session, err := r.Ops.Login(r.Ctx, r.Origin(), Credentials(r, fields))
	if err != nil {
		return nil, err
	}
	return GiveSession(r, who, session, fields.Text("eauth")), nil
}

// GiveSession sets the cookie, and returns what Salt's /login says of a new token.
func GiveSession(r *Request, who *ops.Caller, session account.Session, eauth string) *value.Map {
	r.Writer.Header().Set(client.TokenHeader, session.Token)
	setCookie(r, session.Token, session.Expires)
	unix := func(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
	return value.MapOf("token", session.Token, "expire", unix(session.Expires), "start", unix(session.Start), "eauth", eauth,
		"user", who.Name, "perms", who.Rights(), "tenant", who.Tenant, "operator", who.Kind == ops.Operator)
}

// LogOut ends the request's token.
func LogOut(r *Request) error {
	setCookie(r, "", time.Unix(0, 0))
	return r.Caller.Logout(r.Ctx)
}

func setCookie(r *Request, token string, expires time.Time) {
	http.SetCookie(r.Writer, &http.Cookie{
		Name: sessionCookie, Value: token, Path: "/", Expires: expires,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.HTTP.TLS != nil,
	})
}
