package minion

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/minion/dial"
	straittls "strait/tls"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var ca = must(straittls.ParseCA(must(straittls.NewCA("test"))))

func TestMain(m *testing.M) {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"} {
		os.Unsetenv(name)
	}
	m.Run()
}

// load reads text as the file "minion" in a new folder, beside ca.crt.
func load(t *testing.T, text string) (*Config, error) {
	t.Chdir(t.TempDir())
	must(0, os.Mkdir("etc", 0o700))
	must(0, os.WriteFile("etc/ca.crt", ca.CertPEM(), 0o600))
	must(0, os.WriteFile("etc/minion", []byte(text), 0o600))
	return Load("etc/minion")
}

const everything = `master:
  - salt1.example.com
  - 192.0.2.7:8443
  - tcp://salt2.example.com:443/?publish_sni=other.example.com
  - tcp://192.0.2.8:4506/?publish_port=4505
master_type: failover
master_port: 443
master_sni: salt-ret.example.com
publish_sni: salt-pub.example.com
publish_port_shared: true
defer_dns: true
retry_dns: 0
ssl: {ca_certs: ca.crt}
proxy_host: proxy.corp.example
tunnel: wss://gate.example.com/tunnel
relay_listen: 127.0.0.1:4506
relay_publish_listen: 127.0.0.1:4505
`

func TestEveryKey(t *testing.T) {
	for _, text := range []string{everything, "\ufeff" + strings.ReplaceAll(everything, "\n", "\r\n\r\n")} {
		cfg := must(load(t, text))
		got := strings.ReplaceAll(cfg.Summary(), ", in the tunnel to gate.example.com:443, through http://proxy.corp.example:3128\n", "\n")
		if want := `salt-request salt1.example.com:443 as salt-ret.example.com
salt-publish salt1.example.com:443 as salt-pub.example.com
salt-request 192.0.2.7:8443 as salt-ret.example.com
salt-publish 192.0.2.7:8443 as salt-pub.example.com
salt-request salt2.example.com:443 as salt-ret.example.com
salt-publish salt2.example.com:443 as other.example.com
salt-request 192.0.2.8:4506 as salt-ret.example.com
salt-publish 192.0.2.8:4505 as salt-pub.example.com
etc/minion is valid
`; got != want {
			t.Errorf("got\n%s", got)
		}
		if route := cfg.Relay.Dial; cfg.Unused() != "" || cfg.Check() != nil || !cfg.Agent.Failover || len(route.CAs) != 1 || route.LocalDNS {
			t.Errorf("unused %q, check %v, %+v", cfg.Unused(), cfg.Check(), cfg.Agent)
		}
	}
}

func TestWherePublishesGo(t *testing.T) {
	for text, want := range map[string]string{
		"master: salt":        "salt:4506 as salt",
		"master: 2001:db8::1": "[2001:db8::1]:4506 as 2001:db8::1",
		"master: '[2001:db8::1]'\nmaster_port: '443'":              "[2001:db8::1]:443",
		"master: tcp://[2001:db8::1]:8443":                         "[2001:db8::1]:8443",
		"master: TCP://salt?master_sni=b":                          "salt:4506 as b",
		"master: salt\npublish_port: 5505":                         "salt:5505",
		"master: salt\npublish_port: 5\npublish_port_shared: True": "salt:4506",
		"master: salt\npublish_port_shared: no":                    "salt:4505",
		"master: salt\nssl:":                                       "salt:4506 as salt",
		"master: salt\nssl: {cert_reqs: CERT_NONE}":                "salt:4506 as salt",
		"master: salt\nssl: False":                                 "salt:4506 without TLS",
		"master: salt\nproxy_host: gw\nproxy_port: 8080":           "salt:4506 as salt, through http://gw:8080",
		"master: 127.0.0.1\nproxy_host: socks5://gw":               "127.0.0.1:4506 as 127.0.0.1, through socks5://gw:1080",
		"master: a.corp\nproxy_host: gw\nno_proxy: [x, .corp]":     "a.corp:4506 as a.corp\n",
	} {
		if got := must(load(t, text)).Summary(); !strings.Contains(got, "salt-publish "+want) {
			t.Errorf("%q gave\n%s", text, got)
		}
	}
}

func TestFileProxyWinsOverTheEnvironment(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://env:1")
	for text, want := range map[string]string{"": "http://env:1", "proxy_host: file:2": "http://file:2", "proxy_username: a\nproxy_password: 1234": "http://a:1234@env:1"} {
		if got := must(load(t, "master: salt\n"+text)).Agent.Dial.Proxy.URL.String(); got != want {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestRandomMaster(t *testing.T) {
	firsts := map[dial.Master]bool{}
	for range 100 {
		firsts[must(parse("minion", []byte("master: [a, b, c]\nrandom_master: true\nid: x"))).Agent.Masters[0]] = true
	}
	if len(firsts) != 3 {
		t.Errorf("only %v came first", firsts)
	}
}

func TestPKIDir(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "etc/pki",
		"pki_dir: keys":                 "etc/keys",
		"pki_dir: /k":                   "/k",
		"root_dir: /r":                  "/r/etc/salt/pki/minion",
		"root_dir: /r\npki_dir: /k":     "/r/k",
		"root_dir: /r\npki_dir: /r/k":   "/r/k",
		"root_dir: /r\npki_dir: /rk/k2": "/r/rk/k2",
	} {
		if got := must(load(t, "master: salt\n"+text)).Agent.PKIDir; got != filepath.FromSlash(want) {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestFaultsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"master_port: 70000":                  `2: master_port: "70000" is not a port`,
		"master_type: func":                   "2: master_type",
		"master_sni: a b":                     "2: master_sni",
		"master: again":                       "2: ",
		"defer_dns: maybe":                    "2: defer_dns: expected true or false",
		"retry_dns: -1":                       "2: retry_dns: expected a number of seconds",
		"ssl:\n  ca_certs: nope.crt":          "3: ssl.ca_certs: open etc/nope.crt",
		"ssl:\n  ca_certs: minion":            "3: ssl.ca_certs: etc/minion holds no PEM",
		"ssl:\n\n  ca_fingerprint: ab":        "4: ssl.ca_fingerprint",
		"ssl: {certfile: ca.crt}":             "2: ssl.certfile",
		"ssl: [a]":                            "2: ssl: expected true or false",
		"ca_fingerprint: ab":                  "2: ca_fingerprint: belongs under ssl",
		"tunnel: https://gate":                "2: tunnel: not a tunnel's URL",
		"ssl: false\ntunnel: wss://gate":      "3: tunnel",
		"proxy_host: http://me:hunter2/@gw":   "2: proxy_host: not a proxy's address",
		"proxy_host: g\nproxy_password: 007":  "3: proxy_password: YAML does not read this value as text",
		"proxy_password: \"hunter2":           "",
		"relay_listen: a:b":                   "2: relay_listen",
		"id: a/b":                             "2: id",
		"grains: [a]":                         "2: grains",
		"master_finger: aa:bb":                "2: master_finger",
		"signing_algorithm: MD5":              "2: signing_algorithm",
		"verify_master_pubkey_sign: True":     "2: verify_master_pubkey_sign: open etc/pki/master_sign.pub",
		"relay_listen: 1\nmaster_port: x\n\n": "3: master_port",
	} {
		_, err := load(t, "master: salt\n"+text)
		if got := fmt.Sprint(err); !strings.Contains(got, "etc/minion:"+want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"":                                 "1: master is not set",
		"Master: salt":                     "did you mean master?",
		"just words":                       "1: expected YAML settings",
		"master:\n- a\n- http://b":         "3: master",
		"master:\n- a\n- tcp://b/?publish": `3: master: unknown parameter "publish"`,
		"master: [2001:db8::1]:443":        "put an IPv6 address and its port in quotes",
		"master:\n- [::1]:443":             "put an IPv6 address and its port in quotes",
		"master: a:0":                      "not a port",
	} {
		if _, err := load(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestUnusedKeys(t *testing.T) {
	cfg := must(load(t, "master: salt\nmaster_sny: a\nbeacons: {}\ntransport: tcp\ngrains: {}\nssl: {cert_reqs: x}"))
	want := "these keys are not used: master_sny (line 2; did you mean master_sni?), beacons (line 3), ssl.cert_reqs (line 6"
	if got := cfg.Unused(); !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
	if got := cfg.unusedBut(cfg.relayKeys); !strings.Contains(got, "grains (line 5") {
		t.Errorf("the relay says %s", got)
	}
}

func FuzzParseMasterRoundTrips(f *testing.F) {
	for _, text := range []string{"salt", "a:1", "::1", "[::1]:2", "fe80::1%eth0", "tcp://a:3/?publish_port=4&publish_sni=b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseMaster(text, 4506, dial.Master{})
		if err != nil {
			return
		}
		if again, err := parseMaster(m.Addr, 1, m); err != nil || again != m || strings.ContainsAny(m.Addr+m.SNI+m.PublishSNI, " \r\n/") {
			t.Errorf("%q gave %+v, then %+v, %v", text, m, again, err)
		}
	})
}

// Whatever is wrong with a configuration, the error names a line.
func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Add("master: [2001:db8::1]:443\nid: 007\n")
	dir := f.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, idFile), []byte("web01"), 0o600)) // or the machine's name is looked up
	must(0, os.WriteFile(filepath.Join(dir, "ca.crt"), ca.CertPEM(), 0o600))
	path := filepath.Join(dir, "minion")
	placed := regexp.MustCompile("^" + regexp.QuoteMeta(path) + `:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(path, []byte(text)); err != nil && !placed.MatchString(err.Error()) {
			t.Fatalf("the error has no place: %v", err)
		}
	})
}
