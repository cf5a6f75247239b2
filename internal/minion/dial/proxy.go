package dial

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/proxy"

	"strait/internal/minion/proxyauth"
)

// A Proxy is an HTTP, HTTPS or SOCKS5 proxy.
type Proxy struct {
	URL *url.URL // from ParseProxy
	// Except lists what is dialled directly, as NO_PROXY does: "*", addresses,
	// CIDR ranges, and domains with all beneath them, each with an optional port.
	Except []string
	// Auth is how to log in to an HTTP proxy. The user and password are the URL's.
	Auth proxyauth.Config
}

// proxyLogin is what a Dialer keeps between its logins to the proxy.
type proxyLogin = proxyauth.Login

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// ParseProxy reads a proxy's URL, or a bare host:port as an HTTP proxy. Its
// errors never quote the text, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(strings.ReplaceAll(text, `\`, "%5C")) // as in DOMAIN\user
	// An unescaped "/", "?" or "#" in a password would make a host of its first half.
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("not a proxy's address; write http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded")
	}
	if proxyPorts[u.Scheme] == "" {
		return nil, errors.New("a proxy's scheme must be http, https or socks5")
	}
	return u, nil
}

// ProxyFromEnv returns the proxy that HTTPS_PROXY or ALL_PROXY names, in either
// case, or nil. As in other programs, it is not used for loopback or NO_PROXY.
func ProxyFromEnv(getenv func(string) string) (*Proxy, error) {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"} {
		if getenv(name) == "" {
			continue
		}
		u, err := ParseProxy(getenv(name))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		except := strings.Split(cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")), ",")
		return &Proxy{URL: u, Except: append(except, "localhost", "127.0.0.0/8", "::1")}, nil
	}
	return nil, nil
}

// Addr returns the proxy's host:port.
func (p *Proxy) Addr() string {
	return net.JoinHostPort(p.URL.Hostname(), cmp.Or(p.URL.Port(), proxyPorts[p.URL.Scheme]))
}

// Carries reports whether streams to addr go through p, which may be nil.
func (p *Proxy) Carries(addr string) bool {
	host, port, _ := net.SplitHostPort(strings.ToLower(addr))
	host = strings.TrimSuffix(host, ".")
	ip, _ := netip.ParseAddr(host)
	return p != nil && !slices.ContainsFunc(p.Except, func(rule string) bool {
		rule = strings.ToLower(strings.TrimSpace(rule))
		if h, only, err := net.SplitHostPort(rule); err == nil {
			if only != port {
				return false
			}
			rule = h
		}
		if prefix, err := netip.ParsePrefix(rule); err == nil {
			return prefix.Contains(ip)
		}
		if one, err := netip.ParseAddr(strings.Trim(rule, "[]")); err == nil {
			return one == ip
		}
		domain := strings.Trim(rule, "*.")
		return rule == "*" || !ip.IsValid() && (host == domain || strings.HasSuffix(host, "."+domain))
	})
}

// Login returns who logs in to an HTTP proxy, and how.
func (p *Proxy) Login() proxyauth.Config {
	login := p.Auth
	if user := p.URL.User; user != nil {
		login.User = user.Username()
		login.Password, _ = user.Password()
	}
	login.SPN = cmp.Or(login.SPN, "HTTP/"+strings.ToLower(strings.TrimSuffix(p.URL.Hostname(), ".")))
	return login
}

// Check refuses a login that could never work.
func (p *Proxy) Check() error {
	if p.isSOCKS() && (len(p.Auth.Schemes) > 0 || p.Auth.Keytab != "" || p.Auth.CCache != "") {
		return errors.New("a SOCKS5 proxy takes only a user and password")
	}
	return p.Login().Check()
}

func (p *Proxy) isSOCKS() bool { return strings.HasPrefix(p.URL.Scheme, "socks") }

// ProxyScheme returns how d last logged in to its proxy, or "".
func (d *Dialer) ProxyScheme() proxyauth.Scheme { return d.proxyLogin.Scheme() }

// throughProxy asks the proxy for a byte stream to target.
func (d *Dialer) throughProxy(ctx context.Context, target string) (net.Conn, error) {
	p := d.cfg.Proxy
	call := &proxyCall{dialer: d, target: target}
	var err error
	if p.isSOCKS() {
		err = call.exchange(ctx, false, func() (string, error) { return p.askSOCKS(call.conn, target) })
	} else {
		err = d.proxyLogin.Run(ctx, p.Login(), func(authorization string, sameConnection bool) error {
			return call.exchange(ctx, sameConnection, func() (string, error) { return call.askHTTP(authorization) })
		})
	}
	if failed, ok := errors.AsType[*proxyauth.Error](err); ok {
		err = &Error{HopProxy, p.Addr(), failed.Err, failed.Advice}
	} else if _, named := errors.AsType[*Error](err); err != nil && !named {
		err = &Error{HopProxy, p.Addr(), err, ""}
	}
	if err != nil {
		call.hangUp()
		return nil, err
	}
	detail := p.Addr() + " connected us to " + target
	if scheme := d.ProxyScheme(); scheme != "" {
		detail += ", after a login by " + string(scheme)
	}
	d.cfg.Trace(HopProxy, detail)
	return call.conn, nil
}

// A proxyCall is the requests that it takes to get one stream from the proxy.
type proxyCall struct {
	dialer *Dialer
	target string
	conn   net.Conn
	last   *http.Response // on conn; its body is unread
}

func (c *proxyCall) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close()
	}
	c.conn, c.last = nil, nil
}

func (c *proxyCall) reconnect(ctx context.Context) error {
	c.hangUp()
	d, addr := c.dialer, c.dialer.cfg.Proxy.Addr()
	conn, err := d.connect(ctx, HopProxy, addr)
	if err == nil && d.cfg.Proxy.URL.Scheme == "https" {
		conn, err = d.secureOuter(ctx, conn, HopProxy, addr, d.cfg.OuterCAs)
	}
	if err == nil {
		c.conn = conn
	}
	return err
}

// exchange runs one request and its answer within a hop's time. Its error is an Error or a challenge.
func (c *proxyCall) exchange(ctx context.Context, sameConnection bool, ask func() (advice string, err error)) error {
	if !sameConnection {
		if err := c.reconnect(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.dialer.cfg.Timeout)
	defer cancel()
	conn := c.conn
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	advice, err := ask()
	if !stop() {
		advice, err = "it may be unable to reach "+c.target, ctx.Err()
	}
	if _, challenged := errors.AsType[*proxyauth.Challenge](err); err == nil || challenged {
		return err
	}
	return &Error{HopProxy, c.dialer.cfg.Proxy.Addr(), err, advice}
}

// askHTTP sends CONNECT (RFC 9110, section 9.3.6).
func (c *proxyCall) askHTTP(authorization string) (advice string, err error) {
	if c.last != nil {
		const keepOpen = "NTLM needs the proxy, and any balancer before it, to keep the connection open"
		if c.last.Close && c.last.ContentLength < 0 {
			return keepOpen, errors.New("the proxy hung up in the middle of the login")
		}
		if _, err := io.Copy(io.Discard, c.last.Body); err != nil {
			return keepOpen, err
		}
	}
	header := http.Header{"User-Agent": {userAgent}, "Proxy-Connection": {"Keep-Alive"}}
	if authorization != "" {
		header.Set("Proxy-Authorization", authorization)
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: c.target}, Host: c.target, Header: header}
	if err := req.Write(c.conn); err != nil {
		return "", err
	}
	const wrongKind = "check the proxy's port, and whether it is http://, https:// or socks5://"
	reply := bufio.NewReader(io.LimitReader(byteAtATime{c.conn}, maxProxyReply))
	resp, err := http.ReadResponse(reply, req) //nolint:bodyclose // What follows the header is the stream.
	if _, broken := errors.AsType[*net.OpError](err); broken || errors.Is(err, io.ErrUnexpectedEOF) {
		return wrongKind, err
	} else if err != nil {
		return wrongKind, errors.New("the answer to CONNECT is not HTTP")
	}
	c.last = resp

	// Only the status code is repeated: the proxy's own words could echo the password.
	err = fmt.Errorf("CONNECT %s got %s", c.target, status(resp))
	switch code := resp.StatusCode; {
	case code/100 == 2 && resp.ContentLength > 0 && isPage(resp), code/100 == 3, code == http.StatusNetworkAuthenticationRequired:
		return captive, fmt.Errorf("%w and a web page", err)
	case code/100 == 2:
		return "", nil
	case code == http.StatusProxyAuthRequired:
		return "", &proxyauth.Challenge{Err: err, Headers: resp.Header.Values("Proxy-Authenticate")}
	case code >= 500:
		return "the proxy cannot resolve or reach that address", err
	case authorization == "" && c.dialer.cfg.Proxy.URL.User != nil:
		return "the proxy forbids that host or port, and asked for no login: have it allowed, or set proxy_auth to log in unasked", err
	}
	return "the proxy forbids that host or port: have it allowed, or use port 443 or a tunnel", err
}

// askSOCKS speaks RFC 1928, with RFC 1929 for a password.
func (p *Proxy) askSOCKS(conn net.Conn, target string) (advice string, err error) {
	socks, err := proxy.FromURL(p.URL, opened{conn})
	if err == nil {
		_, err = socks.Dial("tcp", target)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = fmt.Errorf("SOCKS5 to %s: %w", target, op.Err)
	}
	return "check proxy_username and proxy_password, and that the proxy may reach that address", err
}

// opened is a dialer that hands out a connection made already.
type opened struct{ conn net.Conn }

func (o opened) Dial(_, _ string) (net.Conn, error) { return o.conn, nil }

// byteAtATime keeps a bufio.Reader from reading past a header, into the stream.
type byteAtATime struct{ io.Reader }

func (r byteAtATime) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

const (
	userAgent = "strait-minion"
	captive   = "a captive portal or a filter is in the way: log in to it, or have this host exempted"
)

func status(resp *http.Response) string {
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
}

func isPage(resp *http.Response) bool {
	return strings.Contains(strings.ToLower(resp.Header.Get("Content-Type")), "html")
}
