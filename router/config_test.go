package router

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func (t lab) load(text string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "edge.toml")
	t.must(os.WriteFile(path, []byte(text), 0o600))
	t.must(os.Mkdir(filepath.Join(filepath.Dir(path), "edge.d"), 0o700))
	t.certify(filepath.Join(filepath.Dir(path), "cert.pem"), "a.test")
	cfg, err := LoadConfig(path)
	if err != nil {
		return nil, err
	}
	return cfg, cfg.Check()
}

// Reported of other proxies: an IP address as a name (traefik/traefik#10793).
func TestFaultsNameTheirLine(t *testing.T) {
	const listen = "listen = [':443']\n"
	const route = "[[route]]\nbackends = ['10.0.0.1:1']\n"
	const good = route + "names = ['a.test']\n"
	const acme = "[acme]\nemail = 'ops@example.com'\ndirectory = 'https://127.0.0.1:1/dir'\n"
	for text, want := range map[string]string{
		listen + good + "backend = []":                                                               `:5: .*"backends"`,
		listen + good + "max_stream = 1":                                                             `:5: .*"max_streams"`,
		listen + good + "max_streams = -1":                                                           `:5: max_streams cannot be negative`,
		listen + good + "allow = []":                                                                 `:5: allow is empty`,
		listen + good + "deny = ['10.0.0.0/33']":                                                     `:5: `,
		listen + good + "source_addresses = ['a']":                                                   `:5: "a" is not an IP address`,
		listen + good + "source_addresses = ['::1']":                                                 `:3: .*other IP version`,
		listen + good + "listen = ['10.0.0.1:443']":                                                  `:5: .*already listened on, at line 1`,
		listen + good + "publish_backends = ['10.0.0.1']":                                            `:5: "10.0.0.1" is not an address and port`,
		listen + good + "publish_backends = ['10.0.0.256:1']":                                        `:5: .*neither an IP address nor a host name`,
		listen + good + "publish_backends = ['a:65536']":                                             `:5: the port`,
		listen + good + "publish_backends = [':1']":                                                  `:5: .*needs a host`,
		listen + good + "publish_backends = ['a:1', 'A:1']":                                          `:5: .*listed twice`,
		listen + good + "publish_backends = ['localhost:443']":                                       `:5: .*the edge itself, which listens there at line 1`,
		"[[route]]\nlisten = ['10.0.0.1:1']\nbackends = ['10.0.0.1:1']":                              `:3: .*the edge itself`,
		listen + good + "cert = 'cert.pem'":                                                          `:5: .*only with terminate`,
		listen + good + "terminate = true":                                                           `:2: .*cert and key, or an \[acme\]`,
		listen + good + "terminate = true\nkey = 'k'":                                                `:2: cert and key go together`,
		listen + good + "terminate = true\ncert = 'c'\nkey = 'k'":                                    `:6: .*/c`,
		listen + good + "terminate = true\n" + acme:                                                  `:6: .*needs data_dir`,
		listen + route + "names = ['*.b.test']\nterminate = true\n" + acme:                           `:4: .*\*\.b\.test`,
		listen + good + route + "names = ['A.test.']":                                                `:7: .*duplicate of one at line 4`,
		listen + good + "[tunnel]\nnames = ['a.test']":                                               `:6: .*duplicate`,
		listen + good + "[tunnel]":                                                                   `:5: nothing leads to the tunnel`,
		listen + route + "names = ['192.0.2.1']":                                                     `:4: .*IP address`,
		listen + route + "names = ['[::1]']":                                                         `:4: .*IP address`,
		listen + route + "names = ['*']":                                                             `:4: .*unknown name is always refused`,
		listen + route + "names = ['a*.test']":                                                       `:4: .*whole first label`,
		listen + route + "names = ['a.test:443']":                                                    `:4: .*leave out any scheme, port`,
		listen + route + "names = ['']":                                                              `:4: .*not a host name`,
		listen + route + "names = ['default']":                                                       `:4: .*default = true`,
		listen + route:                                                                               `:2: nothing leads to this route`,
		listen + "[[route]]\ndefault = true":                                                         `:2: .*needs backends`,
		listen + strings.Repeat(route+"default = true\n", 2):                                         `:7: .*default route already, at line 2`,
		listen + "include = [1]\n" + good:                                                            `:2: include: expected files`,
		listen + "include = ['[a']\n" + good:                                                         `:2: .*not a valid pattern`,
		listen + "max_hello = 10\n" + good:                                                           `:2: max_hello must be between`,
		listen + "admin = ':443'\n" + good:                                                           `:2: .*already listened on`,
		"listen = ['443']\n" + good:                                                                  `:1: "443" is not an address and port`,
		good + listen + route + "default = true":                                                     `:5: no port leads to this route`,
		good + "[tunnel]\nlisten = [':80']\nnames = ['b.test']\ncert = 'cert.pem'\nkey = 'cert.pem'": `:4: no port leads to the tunnel`,
		good:   `: nothing to listen on`,
		listen: `: there is no route`,
	} {
		_, err := lab{T: t}.load(text)
		if err == nil || !regexp.MustCompile(`edge\.toml(:1)?`+want).MatchString(err.Error()) {
			t.Errorf("%s\ngives %v\nwant %s", text, err, want)
		}
	}
}

func TestABackendMayBeAnotherRoute(t *testing.T) {
	const text = "listen = [':443']\n[[route]]\nnames = ['a.test']\nbackends = ['10.0.0.1:443']\n" +
		"[[route]]\nlisten = [':8443']\nbackends = ['127.0.0.1:443']\n"
	if _, err := (lab{T: t}).load(text); err != nil {
		t.Error(err)
	}
}

func TestEveryExampleInTheManualIsValid(t *testing.T) {
	manual, err := os.ReadFile("../docs/edge.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		if _, err := (lab{T: t}).load(string(example[1])); err != nil {
			t.Errorf("%s\n%v", example[1], err)
		}
	}
}

// A name that is taken is taken again as it was folded, whatever its case.
func FuzzParsePattern(f *testing.F) {
	for _, pattern := range []string{"A.test.", "*.example.com", "a*.test", "[::1]", "xn--bcher-kva.test", "default"} {
		f.Add(pattern)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		name, err := parsePattern(pattern)
		if err != nil {
			return
		}
		if again, err := parsePattern(strings.ToUpper(name)); again != name || strings.ContainsAny(name, " \r\n:/") {
			t.Fatalf("%q gave %q, and then %q, %v", pattern, name, again, err)
		}
	})
}
