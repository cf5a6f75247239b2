package dial

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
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
)

// A Proxy is an HTTP, HTTPS or SOCKS5 proxy.
type Proxy struct {
	URL *url.URL // from ParseProxy
	// Except lists what is dialled directly, as NO_PROXY does: "*", addresses,
	// CIDR ranges, and domains with all beneath them, each with an optional port.
	Except []string
}

// proxyLogin is what a Dialer keeps between its logins to the proxy.
type proxyLogin struct{}

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// ParseProxy reads a proxy's URL, or a bare host:port as an HTTP proxy. Its
// errors never quote the text, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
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
		return &Proxy{u, append(except, "localhost", "127.0.0.0/8", "::1")}, nil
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

// throughProxy asks the proxy for a byte stream to target.
func (d *Dialer) throughProxy(ctx context.Context, target string) (net.Conn, error) {
	p := d.cfg.Proxy
	conn, err := d.connect(ctx, HopProxy, p.Addr())
	if err == nil && p.URL.Scheme == "https" {
		conn, err = d.secureOuter(ctx, conn, HopProxy, p.Addr(), d.cfg.OuterCAs)
	}
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	ask := p.askHTTP
	if strings.HasPrefix(p.URL.Scheme, "socks") {
		ask = p.askSOCKS
	}
	advice, err := ask(conn, target)
	if !stop() {
		advice, err = "it may be unable to reach "+target, ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, &Error{HopProxy, p.Addr(), err, advice}
	}
	d.cfg.Trace(HopProxy, p.Addr()+" connected us to "+target)
	return conn, nil
}

// askHTTP sends CONNECT (RFC 9110, section 9.3.6).
func (p *Proxy) askHTTP(conn net.Conn, target string) (advice string, err error) {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": {userAgent}}}
	if user := p.URL.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return "", err
	}
	const wrongKind = "check the proxy's port, and whether it is http://, https:// or socks5://"
	reply := bufio.NewReader(io.LimitReader(byteAtATime{conn}, maxProxyReply))
	resp, err := http.ReadResponse(reply, req) //nolint:bodyclose // What follows the header is the stream.
	if _, broken := errors.AsType[*net.OpError](err); broken || errors.Is(err, io.ErrUnexpectedEOF) {
		return wrongKind, err
	} else if err != nil {
		return wrongKind, errors.New("the answer to CONNECT is not HTTP")
	}

	// Only the status code is repeated: the proxy's own words could echo the password.
	err = fmt.Errorf("CONNECT %s got %s", target, status(resp))
	switch code := resp.StatusCode; {
	case code/100 == 2 && resp.ContentLength > 0 && isPage(resp), code/100 == 3, code == http.StatusNetworkAuthenticationRequired:
		return captive, fmt.Errorf("%w and a web page", err)
	case code/100 == 2:
		return "", nil
	case code == http.StatusProxyAuthRequired:
		return p.authAdvice(resp.Header.Values("Proxy-Authenticate")), err
	case code >= 500:
		return "the proxy cannot resolve or reach that address", err
	}
	return "the proxy forbids that host or port: have it allowed, or use port 443 or a tunnel", err
}

func (p *Proxy) authAdvice(challenges []string) string {
	offers := func(scheme string) bool {
		return slices.ContainsFunc(strings.Split(strings.Join(challenges, ","), ","), func(c string) bool {
			word, _, _ := strings.Cut(strings.TrimSpace(c), " ")
			return strings.EqualFold(word, scheme)
		})
	}
	others := slices.DeleteFunc([]string{"NTLM", "Negotiate", "Digest"}, func(s string) bool { return !offers(s) })
	switch {
	case len(others) > 0 && !offers("Basic"):
		return "the proxy wants " + strings.Join(others, " or ") + ", and only Basic is supported: have this host exempted, or go through a local helper such as Cntlm or Px"
	case p.URL.User == nil:
		return "set proxy_username and proxy_password"
	}
	return "the proxy refused the user name or password"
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
