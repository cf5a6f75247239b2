package dial

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

const password = "p@ss:w/rd"

func proxyAt(scheme, addr string) *Proxy {
	return &Proxy{URL: must(ParseProxy(scheme + "://me:p%40ss%3Aw%2Frd@" + addr))}
}

// connectProxy checks the password and the target, and then plays next itself.
func connectProxy(target string, next func(net.Conn)) func(net.Conn) {
	return func(conn net.Conn) {
		req, err := http.ReadRequest(bufio.NewReader(conn))
		switch {
		case err != nil:
		case req.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+password)):
			_, _ = io.WriteString(conn, "HTTP/1.1 407 Who\r\nProxy-Authenticate: Negotiate\r\nProxy-Authenticate: Basic realm=x\r\n\r\n")
		case req.Method != http.MethodConnect || req.RequestURI != target:
			_, _ = io.WriteString(conn, "HTTP/1.1 403 No\r\n\r\n")
		default:
			_, _ = io.WriteString(conn, "HTTP/1.0 200 Go on\r\n\r\n")
			next(conn)
		}
	}
}

// socksProxy is connectProxy for SOCKS5, and for salt.test:443 alone.
func socksProxy(next func(net.Conn)) func(net.Conn) {
	return func(conn net.Conn) {
		for _, step := range [][3]string{
			{"\x05\x02\x00\x02", "\x05\x02", "\x05\xff"},
			{"\x01\x02me\x09" + password, "\x01\x00", "\x01\x01"},
			{"\x05\x01\x00\x03\x09salt.test\x01\xbb", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", "\x05\x02\x00\x01"},
		} {
			buf := make([]byte, 512)
			if n, _ := conn.Read(buf); string(buf[:n]) != step[0] {
				_, _ = io.WriteString(conn, step[2])
				return
			}
			_, _ = io.WriteString(conn, step[1])
		}
		next(conn)
	}
}

func TestProxies(t *testing.T) {
	ca, company := newAuthority("ours"), newAuthority("company")
	master := greeter(ca.server("salt.test"))
	plain := serve(t, connectProxy("salt.test:443", master))
	socks := serve(t, socksProxy(master))
	secure := serve(t, func(c net.Conn) {
		connectProxy("salt.test:443", master)(tls.Server(c, company.server("127.0.0.1")))
	})
	answers := func(text string) Config { return Config{Proxy: proxyAt("http", serve(t, says(text)))} }
	const reached = "salt.test[salt-request"

	for name, c := range map[string]struct {
		cfg  Config
		want []string
	}{
		"http":            {Config{Proxy: proxyAt("http", plain)}, []string{reached}},
		"https":           {Config{Proxy: proxyAt("https", secure), OuterCAs: company.certs}, []string{reached}},
		"https, other ca": {Config{Proxy: proxyAt("https", secure)}, []string{"proxy " + secure, "unknown authority", "proxy_ca"}},
		"socks":           {Config{Proxy: proxyAt("socks5", socks)}, []string{reached}},
		"socks, wrong":    {Config{Proxy: &Proxy{URL: must(ParseProxy("socks5://me:x@" + socks))}}, []string{"proxy " + socks, "authentication failed"}},
		"no password":     {Config{Proxy: &Proxy{URL: must(ParseProxy(plain))}}, []string{"proxy " + plain, "407", "set proxy_username"}},
		"wrong password":  {Config{Proxy: &Proxy{URL: must(ParseProxy("me:x@" + plain))}}, []string{"407", "refused the user name"}},
		"ntlm":            {answers("HTTP/1.1 407 x\r\nProxy-Authenticate: Negotiate, NTLM\r\n\r\n"), []string{"offers NTLM, but sent no challenge"}},
		"bad gateway":     {answers("HTTP/1.1 502 " + password + "\r\n\r\n" + password), []string{"502 Bad Gateway", "cannot resolve or reach"}},
		"forbidden":       {answers("HTTP/1.1 403 x\r\n\r\n"), []string{"403", "forbids"}},
		"redirect":        {answers("HTTP/1.1 302 x\r\nLocation: /login\r\n\r\n"), []string{"proxy ", "captive portal"}},
		"page":            {answers("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 6\r\n\r\n<html>"), []string{"proxy ", "captive portal"}},
		"unsized page":    {answers("HTTP/1.1 200 OK\r\n\r\n<html>log in</html>"), []string{"captive portal"}},
		"garbage":         {answers(password + "\r\n\r\n"), []string{"not HTTP"}},
		"endless":         {answers("HTTP/1.1 200 OK\r\n" + strings.Repeat("A: b\r\n", maxProxyReply/5)), []string{"proxy "}},
	} {
		t.Run(name, func(t *testing.T) {
			c.cfg.Fingerprint = ca.pin
			got := outcome(t, c.cfg, Master{Addr: "salt.test:443"}, Request)
			if wantAll(t, got, c.want...); strings.Contains(got, password) {
				t.Errorf("the password shows in %q", got)
			}
		})
	}
}

func TestLocalDNSGivesTheProxyAnAddress(t *testing.T) {
	proxy := proxyAt("http", serve(t, connectProxy("127.0.0.1:443", func(c net.Conn) { _, _ = io.WriteString(c, "first bytes") })))
	wantAll(t, outcome(t, Config{Plain: true, Proxy: proxy, LocalDNS: true}, Master{Addr: "localhost:443"}, Request), "first bytes")
	wantAll(t, outcome(t, Config{Plain: true, Proxy: proxy}, Master{Addr: "localhost:443"}, Request), "CONNECT localhost:443 got 403")
}

func TestProxyFromEnv(t *testing.T) {
	env := map[string]string{"https_proxy": "gw:8080", "ALL_PROXY": "socks5://other", "no_proxy": " .Corp.test, one.test:443,10.0.0.0/8,[2001:db8::1],,"}
	p := must(ProxyFromEnv(func(k string) string { return env[k] }))
	if p.Addr() != "gw:8080" {
		t.Errorf("proxy %s", p.Addr())
	}
	for addr, want := range map[string]bool{
		"salt.test:443": true, "corp.test:1": false, "A.corp.test.:1": false, "notcorp.test:1": true,
		"one.test:443": false, "one.test:4506": true, "10.1.2.3:1": false, "11.1.2.3:1": true,
		"[2001:db8::1]:1": false, "[2001:db8::2]:1": true, "127.0.0.1:1": false, "localhost:1": false,
	} {
		if p.Carries(addr) != want {
			t.Errorf("Carries(%s) = %v", addr, !want)
		}
	}
}

func FuzzParseProxyHidesThePassword(f *testing.F) {
	for _, rest := range []string{"@gw:3128", "/x@gw", "%zz@gw", "#@gw", "@[::1"} {
		f.Add("http://me:", rest)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if _, err := ParseProxy(before + "hunter2" + after); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	})
}

func TestTunnel(t *testing.T) {
	ca, company := newAuthority("ours"), newAuthority("company")
	mux := http.NewServeMux()
	for path, master := range map[string]authority{"/tunnel": ca, "/inspected": company} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			ws := must(websocket.Accept(w, r, nil))
			defer func() { _ = ws.CloseNow() }()
			greeter(master.server("salt.test"))(websocket.NetConn(r.Context(), ws, websocket.MessageBinary))
		})
	}
	mux.HandleFunc("/portal", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Log in</html>") })
	mux.Handle("/moved", http.RedirectHandler("/tunnel", http.StatusFound))
	gate := httptest.NewUnstartedServer(mux)
	gate.TLS = &tls.Config{Certificates: []tls.Certificate{*must(company.Server([]string{"gate.test"})(&tls.ClientHelloInfo{}))}}
	gate.StartTLS()
	defer gate.Close()
	proxy := proxyAt("http", serve(t, connectProxy("gate.test:443", func(c net.Conn) {
		up := must(net.Dial("tcp", gate.Listener.Addr().String()))
		defer up.Close()
		go func() {
			_, _ = io.Copy(up, c)
			up.Close()
		}()
		_, _ = io.Copy(c, up)
	})))
	through := func(path string, trusted authority) string {
		cfg := Config{Fingerprint: ca.pin, Proxy: proxy, OuterCAs: trusted.certs, Tunnel: must(ParseTunnel("wss://gate.test" + path))}
		return outcome(t, cfg, Master{Addr: "salt.test:443"}, Publish)
	}

	wantAll(t, through("/tunnel", company), "salt.test[salt-publish")
	wantAll(t, through("/tunnel", ca), "tunnel gate.test:443", "unknown authority", "proxy_ca")
	wantAll(t, through("/inspected", company), "TLS salt.test:443", "ca_fingerprint")
	wantAll(t, through("/portal", company), "tunnel gate.test:443/portal", "captive portal")
	wantAll(t, through("/moved", company), "302 Found instead of a WebSocket")
	wantAll(t, through("/absent", company), fmt.Sprint(http.StatusNotFound), "Upgrade header")
}
