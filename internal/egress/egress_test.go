package egress

import (
	"errors"
	"net"
	"net/netip"
	"testing"
)

func TestAllows(t *testing.T) {
	list, err := Parse("Vault.Acme.Example.:8200", "*.github.com:443", "10.1.0.0/16:5432", "[fd00::1]:636", "localhost:9000")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		host, to string
		want     bool
	}{
		{"vault.acme.example", "10.0.0.5:8200", true},
		{"VAULT.acme.example.", "203.0.113.5:8200", true},
		{"vault.acme.example", "10.0.0.5:8201", false},
		{"a.vault.acme.example", "10.0.0.5:8200", false},
		{"10.0.0.5", "10.0.0.5:8200", false},
		{"vault.acme.example", "127.0.0.1:8200", false},
		{"vault.acme.example", "[::ffff:127.0.0.1]:8200", false},
		{"vault.acme.example", "0.0.0.0:8200", false},
		{"vault.acme.example", "169.254.1.1:8200", false},
		{"api.github.com", "203.0.113.5:443", true},
		{"a.b.github.com", "[2001:db8::5]:443", true},
		{"github.com", "203.0.113.5:443", false},
		{"notgithub.com", "203.0.113.5:443", false},
		{"api.github.com", "10.0.0.5:443", false},
		{"api.github.com", "100.64.0.1:443", false},
		{"api.github.com", "[64:ff9b::a00:5]:443", false},
		{"db", "10.1.2.3:5432", true},
		{"", "10.2.2.3:5432", false},
		{"ldap", "[fd00::1]:636", true},
		{"ldap", "[fd00::2]:636", false},
		{"localhost", "[::1]:9000", true},
		{"localhost", "127.0.0.2:9000", false},
	} {
		if got := list.Allows(c.host, netip.MustParseAddrPort(c.to)); got != c.want {
			t.Errorf("%s at %s: got %v", c.host, c.to, got)
		}
	}
}

func TestBadRules(t *testing.T) {
	for _, rule := range []string{"", "vault", "vault:", "vault:0", "vault:65536", "vault:https", ":443", "*:443", "a.*.com:443", "https://vault:8200", "10.1.2:80", "10.0.0.0/33:80", "fd00::1:80", "[fe80::1%eth0]:80"} {
		if _, err := Parse(rule); err == nil {
			t.Errorf("%q was taken", rule)
		}
	}
}

func TestTheDialledAddressIsChecked(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	for rule, want := range map[string]error{"127.0.0.1:" + port: nil, "127.0.0.2:" + port: ErrRefused, "127.0.0.1:1": ErrRefused, "vault:" + port: ErrRefused} {
		list, _ := Parse(rule)
		conn, err := list.DialContext(t.Context(), "tcp", listener.Addr().String())
		if !errors.Is(err, want) {
			t.Errorf("under %s: %v", rule, err)
		}
		if err == nil {
			conn.Close()
		}
	}
}

// A rule by name never leads to this machine.
func FuzzRule(f *testing.F) {
	for _, seed := range []string{"vault.example:8200", "*.github.com:443", "10.0.0.0/8:1", "[::1]:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse(text)
		if err != nil {
			return
		}
		r := list[0]
		if r.port == 0 || (r.name == "") == (r.addresses == nil) {
			t.Fatalf("%q gave %+v", text, r)
		}
		if r.name != "" && list.Allows(r.name, netip.AddrPortFrom(netip.IPv6Loopback(), r.port)) {
			t.Fatalf("%q allows loopback", text)
		}
	})
}
