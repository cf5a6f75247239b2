package master

import (
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"

	"strait/auth"
	"strait/internal/refusal"
	"strait/internal/value"
	straittls "strait/tls"
)

// CVE-2025-22237, CVE-2025-22241, CVE-2026-47804.
func TestAMinionCanRunNothingOnTheMaster(t *testing.T) {
	r := newRig(t, treesTenant+"peer = { \".*\" = [\".*\"] }\n", trees)
	m := r.signedIn("web01", 3)
	for _, ext := range []*value.Map{
		value.MapOf("git", []any{"master " + r.dir}), value.MapOf("virtkey", "web02"), value.MapOf("libvirt", nothing),
	} {
		wantJSON(t, ext.String(), m.ask("_pillar", "ext", ext).(*value.Map).Keys(), `["_errors"]`)
	}
	wantJSON(t, "a runner", m.ask("minion_runner", "fun", "manage.up", "arg", []any{}), `{"error":"`+noRunners+`","success":false}`)
	if cause := r.refused(refusal.NotAllowed)["cause"]; cause == nil {
		t.Error("the log gives no cause")
	}
	wantJSON(t, "the keys", r.keys("acme"), `["web01 accepted"]`)
}

// CVE-2022-22936, and saltstack/salt#65114: on a slow link, a minion sends its next request before it has an answer.
func TestEachReplyIsBoundToItsRequest(t *testing.T) {
	m := newRig(t, treesTenant, trees).signedIn("web01", 3)
	const requests = 3
	for i := range requests {
		load := value.MapOf("cmd", "_serve_file", "saltenv", "base", "path", "motd.txt", "loc", i, "nonce", fmt.Sprint("nonce", i))
		check(t, m.frames.Write(value.MapOf("mid", 10+i), m.envelope(load)))
	}
	for i := range requests {
		head, body, err := m.frames.Read()
		check(t, err)
		wantJSON(t, "the head", head.Get("mid"), fmt.Sprint(10+i))
		for nonce := range requests {
			if _, err := m.requestKey().Open(fmt.Sprint("nonce", nonce), append([]byte(nil), body.([]byte)...)); (err == nil) != (nonce == i) {
				t.Errorf("reply %d under nonce %d: %v", i, nonce, err)
			}
		}
	}
}

// saltstack/salt#45202.
func TestPublishPortIsSetApartFromTheListener(t *testing.T) {
	wantJSON(t, "the port", newRig(t, openTenant+"publish_port = 8443\n", nil).signedIn("web01", 3).session.PublishPort, "8443")
}

// saltstack/salt#66577.
func TestAKeyThatIsNotTheCertificatesIsRefusedAtLoad(t *testing.T) {
	ca := must(straittls.ParseCA(must(straittls.NewCA("test"))))
	r := newRig(t, openTenant, map[string]string{"cert.pem": string(ca.CertPEM()), "key.pem": string(auth.PrivateText(rsaKeys()[2]))})
	err := r.Reload(must(r.load(openTenant + "cert = \"cert.pem\"\nkey = \"key.pem\"\n")))
	if err == nil || !strings.Contains(err.Error(), "master.toml:6: ") || !strings.Contains(err.Error(), "does not match") {
		t.Errorf("got %v", err)
	}
	check(t, r.secure(r.dial(), "acme", "127.0.0.1").HandshakeContext(t.Context()))
}

// saltstack/salt#65609.
func TestEndlessFailedHandshakesMakeFewLogLines(t *testing.T) {
	r := newRig(t, openTenant, nil)
	const tries = 100
	for range tries {
		conn := r.dial()
		if tls.Client(conn, &tls.Config{ServerName: "127.0.0.1", MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}).HandshakeContext(t.Context()) == nil {
			t.Fatal("TLS 1.1 was taken")
		}
		wantClosed(t, conn)
	}
	line := r.refused(refusal.BadHandshake)
	if n := r.logs.FilterMessage("refused").Len(); n > tries/2 || line["peer"] == nil || !strings.Contains(line["cause"].(string), "versions") {
		t.Errorf("%d lines, of which the first is %v", n, line)
	}
}

// saltstack/salt#67076.
func TestIdleRequestConnectionsAreClosedButSubscriptionsStay(t *testing.T) {
	r := newRig(t, "idle_timeout = \"1s\"\n"+openTenant, nil)
	m := r.signedIn("web01", 3)
	s, unused := m.subscribe(), r.dial()
	wantClosed(t, m.conn)
	wantClosed(t, unused)
	r.publish(time.Minute, "web01")
	wantJSON(t, "the job", s.next().Get("fun"), `"test.ping"`)
}

func TestProxyHeadersAsBalancersWriteThem(t *testing.T) {
	r := newRig(t, "proxy_from = [\"127.0.0.2\"]\n"+openTenant, nil)
	v2 := func(family proxyproto.AddressFamilyAndProtocol, from, to net.Addr, extra int) string {
		header := proxyproto.Header{Version: 2, Command: proxyproto.PROXY, TransportProtocol: family, SourceAddr: from, DestinationAddr: to}
		check(t, header.SetTLVs([]proxyproto.TLV{{Type: proxyproto.PP2_TYPE_MIN_CUSTOM, Value: make([]byte, extra)}}))
		return string(must(header.Format()))
	}
	v4, v6, unix := &net.TCPAddr{IP: net.ParseIP("192.0.2.7")}, &net.TCPAddr{IP: net.ParseIP("2001:db8::1")}, &net.UnixAddr{Net: "unix", Name: "a"}
	for id, c := range map[string]struct{ header, source string }{
		"two families":     {v2(proxyproto.TCPv6, v4, v6, 1), "192.0.2.7"},
		"mapped":           {"PROXY TCP6 ::ffff:192.0.2.7 ::ffff:192.0.2.1 1 2\r\n", "192.0.2.7"},
		"long":             {v2(proxyproto.TCPv4, v4, v4, 4000), "192.0.2.7"},
		"local":            {string(proxyproto.SIGV2) + "\x20\x00\x00\x00", "127.0.0.2"},
		"unix":             {v2(proxyproto.UnixStream, unix, unix, 1), "127.0.0.2"},
		"too long":         {v2(proxyproto.TCPv4, v4, v4, 4100), ""},
		"IPv4 called TCP6": {"PROXY TCP6 192.0.2.7 2001:db8::1 1 2\r\n", ""},
	} {
		m := r.minion(id, 3)
		m.dial = func() net.Conn {
			conn := r.dialFrom("127.0.0.2", "")
			must(io.WriteString(conn, c.header))
			return conn
		}
		if err := m.signIn(); (err == nil) != (c.source != "") {
			t.Errorf("%s: %v", id, err)
		} else if tried := must(r.acme().Diagnose(t.Context(), id)).Attempts; err == nil && !strings.Contains(fmt.Sprint(tried), c.source) {
			t.Errorf("%s: got %v, want the source %s", id, tried, c.source)
		}
	}
	r.refused(refusal.BadProxyHeader)
}

func TestABadPolicyAtStartIsLoggedOnceWithItsLine(t *testing.T) {
	files := maps.Clone(trees)
	files["policy.yaml"] = "groups: {}\nfiels: []\n"
	r := newRig(t, treesTenant+"policy = \"policy.yaml\"\n", files)
	m := r.signedIn("web01", 3)
	for range 3 {
		wantJSON(t, "the pillar's keys", m.pillar().Keys(), `["_errors"]`)
	}
	lines := r.logs.FilterMessageSnippet("bad policy; no files or pillar are served").All()
	if len(lines) != 1 || lines[0].ContextMap()["tenant"] != "acme" || !strings.Contains(fmt.Sprint(lines[0].ContextMap()), "policy.yaml:2: ") {
		t.Errorf("the log has %v", lines)
	}
}
