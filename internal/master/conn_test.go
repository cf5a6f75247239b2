package master

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/pires/go-proxyproto"
	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

const threeTenants = `proxy_from = ["127.0.0.2"]
[tenant.acme]
default = true
names = ["acme.test"]
[tenant.globex]
names = ["Globex.Test.", "*.globex.test"]
[tenant.initech]
listen = ["127.0.0.1:0"]
`

func (r *rig) proxied(authority string) net.Conn {
	header := proxyproto.HeaderProxyFromAddrs(2,
		&net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 1234}, &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 443})
	if authority != "" {
		check(r.t, header.SetTLVs([]proxyproto.TLV{{Type: proxyproto.PP2_TYPE_AUTHORITY, Value: []byte(authority)}}))
	}
	conn := r.dialFrom("127.0.0.2", "")
	must(header.WriteTo(conn))
	return conn
}

func TestChoosingATenant(t *testing.T) {
	r := newRig(t, threeTenants, nil)
	for id, c := range map[string]struct {
		dial  func() net.Conn
		owner string
	}{
		"no name":      {r.dial, "acme"},
		"TLS, no name": {func() net.Conn { return r.secure(r.dial(), "acme", "127.0.0.1") }, "acme"},
		"SNI":          {func() net.Conn { return r.secure(r.dial(), "globex", "GLOBEX.test") }, "globex"},
		"wildcard":     {func() net.Conn { return r.secure(r.dial(), "globex", "eu.globex.test") }, "globex"},
		"authority":    {func() net.Conn { return r.proxied("globex.test") }, "globex"},
		"SNI, proxied": {func() net.Conn { return r.secure(r.proxied(""), "globex", "globex.test") }, "globex"},
		"own port":     {func() net.Conn { return r.dialFrom("127.0.0.1", "initech") }, "initech"},
		"unknown SNI":  {func() net.Conn { return r.secure(r.dial(), "acme", "nobody.test") }, ""},
		"unknown name": {func() net.Conn { return r.proxied("nobody.test") }, ""},
		"another's CA": {func() net.Conn { return r.secure(r.dial(), "acme", "globex.test") }, ""},
		"no header":    {func() net.Conn { return r.dialFrom("127.0.0.2", "") }, ""},
		"forged header": {func() net.Conn {
			c := r.dial()
			must(io.WriteString(c, "PROXY TCP4 192.0.2.7 192.0.2.1 1 2\r\n"))
			return c
		}, ""},
	} {
		m := r.minion(id, 3)
		m.dial = c.dial
		if err := m.signIn(); err == nil {
			t.Errorf("%s was accepted unasked", id)
		}
		for _, owner := range r.registry.Tenants() {
			if has := slices.Contains(r.keys(owner.Name()), id+" pending"); has != (owner.Name() == c.owner) {
				t.Errorf("%s: is the key in %s? %v", id, owner.Name(), has)
			}
		}
	}
	if cause := r.refused(refusal.UnknownTenant)["cause"]; !strings.Contains(cause.(string), "nobody.test") {
		t.Errorf("the log says %q", cause)
	}
}

func TestMinionsAreToldThePortThatTheyDialled(t *testing.T) {
	r := newRig(t, "proxy_from = [\"127.0.0.2\"]\n"+openTenant, nil)
	direct, proxied, split := r.signedIn("direct", 3), r.minion("proxied", 3), r.minion("split", 3)
	proxied.dial = func() net.Conn { return r.proxied("") }
	split.dial = func() net.Conn {
		conn := r.dialFrom("127.0.0.2", "")
		for _, b := range []byte("PROXY TCP4 192.0.2.7 192.0.2.1 1234 8443\r\n") {
			must(conn.Write([]byte{b}))
		}
		return conn
	}
	check(t, proxied.signIn())
	check(t, split.signIn())
	got := []int{direct.session.PublishPort, proxied.session.PublishPort, split.session.PublishPort}
	if want := []int{r.registry.Addr("").(*net.TCPAddr).Port, 443, 8443}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if attempts := must(r.acme().Diagnose(t.Context(), "192.0.2.7")).Attempts; len(attempts) != 2 {
		t.Errorf("from the client's own address there are %v", attempts)
	}
}

func TestHeartbeatsArePromisedOnlyToThoseWhoAsk(t *testing.T) {
	r := newRig(t, openTenant, nil)
	for offered, want := range map[string]string{"salt-publish strait": "strait", "h2": ""} {
		conn := tls.Client(r.dial(), &tls.Config{InsecureSkipVerify: true, NextProtos: strings.Fields(offered)})
		check(t, conn.HandshakeContext(t.Context()))
		if got := conn.ConnectionState().NegotiatedProtocol; got != want {
			t.Errorf("offered %q, got %q", offered, got)
		}
	}
}

func clearFrame(load ...any) string {
	return string(wire.Marshal(value.MapOf("head", value.MapOf("mid", 1), "body",
		value.MapOf("enc", "clear", "version", 3, "load", value.MapOf(load...)))))
}

// CVE-2017-14696, CVE-2020-11651, CVE-2023-20897, CVE-2026-47820.
func TestBadInputEndsOneConnectionAndStoresNothing(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		why   refusal.Reason
	}{
		"nonsense":         {"\x00\x01\x02", refusal.BadTransport},
		"ws":               {"GET /ws HTTP/1.1\r\n\r\n", refusal.BadTransport},
		"bad hello":        {"\x16\x03\x01\x00\x04junk", refusal.BadHandshake},
		"slow hello":       {"\x16\x03\x01", refusal.BadHandshake},
		"bad frame":        {"\x82\x01\x02\x03\x04", refusal.BadFrame},
		"slow frame":       {"\x82\xa4head", refusal.TooSlow},
		"huge box":         {"\x82\xa4head\x80\xa4body\xc6\x7f\xff\xff\xff", refusal.TooLarge},
		"large clear":      {clearFrame("cmd", "_auth", "pub", strings.Repeat("x", 70_000))[:100], refusal.TooLarge},
		"deep":             {"\x82\xa4head\x80\xa4body" + strings.Repeat("\x91", 200) + "\xc0", refusal.BadFrame},
		"clear command":    {clearFrame("cmd", "_prep_auth_info"), refusal.ClearCommand},
		"clear publish":    {clearFrame("cmd", "publish", "fun", "cmd.run"), refusal.ClearCommand},
		"bad key":          {clearFrame("cmd", "_auth", "id", "web02", "nonce", "n", "pub", "not a key"), refusal.BadSignIn},
		"stranger's hello": {string(wire.Marshal(value.MapOf("head", nothing, "body", value.MapOf("load", wire.RandomKey().Seal("", 1))))), refusal.UnknownKey},
	} {
		t.Run(name, func(t *testing.T) {
			limits := ""
			if strings.HasPrefix(name, "slow") {
				limits = "hello_timeout = \"1s\"\nframe_timeout = \"1s\"\n"
				t.Parallel()
			}
			r := newRig(t, limits+openTenant, nil)
			bystander, conn := r.signedIn("web01", 3), r.dial()
			must(io.WriteString(conn, c.input))
			wantClosed(t, conn)
			if peer := r.refused(c.why)["peer"]; peer != conn.LocalAddr().String() || r.logs.FilterMessage("refused").Len() != 1 {
				t.Errorf("the log names %v, in %d lines", peer, r.logs.FilterMessage("refused").Len())
			}
			wantJSON(t, "the keys", r.keys("acme"), `["web01 accepted"]`)
			wantJSON(t, "a bystander's answer", bystander.ask("_master_tops"), "{}")
		})
	}
}

func TestAFloodOfBadInputMakesFewLogLines(t *testing.T) {
	r := newRig(t, openTenant, nil)
	for range 300 {
		conn := r.dial()
		must(conn.Write([]byte{0}))
		wantClosed(t, conn)
	}
	check(t, r.dial().Close()) // a probe is no fault
	if n := r.logs.FilterLevelExact(zap.WarnLevel).Len(); n == 0 || n > 100 {
		t.Errorf("%d lines", n)
	}
}

func TestUnverifiedBytesHaveABudget(t *testing.T) {
	r := newRig(t, "max_unverified_per_source = \"1MiB\"\n"+openTenant, nil)
	m := r.signedIn("web01", 3)
	for range 3 { // what a proven frame took is given back
		wantJSON(t, "a large request", m.ask("_master_tops", "opts", make([]byte, 700_000)), "{}")
	}
	conn := r.dial()
	_, _ = conn.Write(append([]byte("\x82\xa4head\x80\xa4body\xc6\x01\x00\x00\x00"), bytes.Repeat([]byte{1}, 2<<20)...)) // it may be cut off
	wantClosed(t, conn)
	r.refused(refusal.OverBudget)
}

func TestSilentStrangersMakeRoomForMinions(t *testing.T) {
	r := newRig(t, "max_connections = 3\n"+openTenant, nil)
	proven := r.signedIn("web01", 3)
	proven.ask("_master_tops")
	first, _ := r.dial(), r.dial()
	lab.Eventually(t, "the connections", func() bool { return r.gateway.Connections() == 3 })
	r.signedIn("web02", 3)
	wantClosed(t, first)
	wantJSON(t, "the proven connection's answer", proven.ask("_master_tops"), "{}")
}

func TestConnectionsPerSource(t *testing.T) {
	r := newRig(t, "max_connections_per_source = 1\n"+openTenant, nil)
	r.signedIn("web01", 3)
	wantClosed(t, r.dial())
	r.refused(refusal.TooManyConnections)
	elsewhere := r.minion("web02", 3)
	elsewhere.dial = func() net.Conn { return r.dialFrom("127.0.0.3", "") }
	check(t, elsewhere.signIn())
}
