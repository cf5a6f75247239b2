package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
)

type Pillar struct {
	Roots map[string][]string `toml:"pillar_roots"`
}

type tenant struct {
	Pillar
	AutoAccept bool     `toml:"auto_accept"`
	Sign       any      `toml:"sign"`
	Timeout    Duration `toml:"timeout"`
}

type route struct {
	Names      []string `toml:"names"`
	MaxStreams uint16   `toml:"max_streams"`
	Allow      Ranges   `toml:"allow"`
}

type sample struct {
	Listen   []string           `toml:"listen"`
	Password string             `toml:"password"`
	Ratio    float64            `toml:"ratio"`
	Frame    Size               `toml:"frame"`
	Source   netip.Addr         `toml:"source"`
	Routes   []route            `toml:"route"`
	Tenants  map[string]*tenant `toml:"tenant"`
	Derived  string             `toml:"-"`
}

func load(t *testing.T, text string, into any) (*File, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.toml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("c.toml", into)
}

func windows(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

const good = `listen = [":443"] # [[route]]
password = """
[[route]]
names = 1"""
ratio = 2
frame = "1KiB"

[[route]]
names = ["a"]

[[route]]
names = [
  "b", # ]
  'c\',
]

[tenant."a.b"]
auto_accept = true
sign = "web*"
pillar_roots = { base = ["x"] }
`

func TestLoad(t *testing.T) {
	for _, text := range []string{good, windows(good)} {
		got := sample{Source: netip.IPv6Loopback()}
		f, err := load(t, text, &got)
		if err != nil {
			t.Fatal(err)
		}
		want := sample{
			Listen: []string{":443"}, Password: "[[route]]\nnames = 1", Ratio: 2, Frame: 1024, Source: netip.IPv6Loopback(),
			Routes:  []route{{Names: []string{"a"}}, {Names: []string{"b", `c\`}}},
			Tenants: map[string]*tenant{"a.b": {Pillar{map[string][]string{"base": {"x"}}}, true, "web*", 0}},
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		for key, line := range map[string]int{
			"": 1, "ratio": 5, "route/0/names": 9, "route/1": 11, "route/1/names/1": 14, "route/1/absent": 11,
			"tenant/a.b": 17, "tenant/a.b/pillar_roots/base/0": 20,
		} {
			err := f.Errorf(strings.Split(key, "/"), "no %w", fs.ErrExist)
			if want := fmt.Sprintf("c.toml:%d: no file already exists", line); err.Error() != want || !errors.Is(err, fs.ErrExist) {
				t.Errorf("%s: got %q, want %q", key, err, want)
			}
		}
		if !f.Has("route", "1", "names") || f.Has("route", "2") {
			t.Error("Has is wrong about the routes")
		}
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		"\nlisten = \n\n":                 `2: expected value`,
		"\n\npassword = \"open\nratio=1":  `3: strings cannot contain newlines`,
		"ratio = 1\n\nratio = 2":          `3: Key 'ratio' has already been defined`,
		"\n[route\nnames = []":            `2: expected '.' or ']'`,
		"\nlisten = [\n\"a\"\n\"b\"]":     `4: expected a comma`,
		"\nlisetn = []\nzzz = 1\naaa = 1": `2: unknown key "lisetn"; did you mean "listen"?`,
		"[tenant.a]\nratio = 1":           `2: unknown key "ratio" in tenant.a; it belongs at the top of the file`,
		"pillar_roots = {}":               `1: unknown key "pillar_roots"; it belongs under [tenant.NAME]`,
		"[tenant.a]\nallow = []":          `2: unknown key "allow" in tenant.a; it belongs under [[route]]`,
		"Listen = []":                     `1: unknown key "Listen"; did you mean "listen"?`,
		"derived = 'x'":                   `1: unknown key "derived"; the nearest key is "`,
		"\n[[routes]]":                    `2: unknown key "routes"; did you mean "route"?`,

		"[[route]]\nname = []\n[[route]]\nname = []":                    `2: unknown key "name" in route; did you mean "names"?`,
		"[[route]]\nnames = 'a'\n[[route]]\nnames = []":                 `2: route.names must be a list, not a string; put it in [brackets]`,
		"route = [\n{names = []},\n{names = [\n1]}]":                    `4: route.names must be a string, not a whole number; put it in quotes`,
		"[route]\nnames = []":                                           `1: route must be a list, not a table; write [[route]] above each item`,
		"[[route]]\n[[route]]\nmax_streams = -1":                        `3: route.max_streams: -1 is out of range`,
		"[[route]]\nmax_streams = 65536":                                `2: route.max_streams: 65536 is out of range`,
		"[[route]]\nallow = ['10.0.0.0/33']\n[[route]]\nallow = []":     `2: route.allow: "10.0.0.0/33" is not an address`,
		"[tenant.a]\n[tenant.1]\npilar_roots = {}":                      `3: unknown key "pilar_roots" in tenant.1; did you mean "pillar_roots"?`,
		"[tenant]\na.sign = 1\n\"\\u0062\".auto_accept = 'yes'":         `3: tenant.b.auto_accept must be true or false, not a string; write one of those, in lower case and without quotes`,
		"[tenant.a]\npillar_roots = ['x']":                              `2: tenant.a.pillar_roots must be a table, not a list`,
		"[tenant.a.pillar_roots]\nbase = ['x']\n[tenant.a]\ntimeout=-1": `4: tenant.a.timeout: "-1" is not a duration`,

		"source = 'nowhere'":    `1: source: ParseAddr("nowhere")`,
		"source = []":           `1: source must be a string, not a list`,
		"password = 2026-01-01": `1: password must be a string, not a date`,
	} {
		for _, text := range []string{text, windows(text)} {
			if _, err := load(t, text, &sample{}); err == nil || !strings.HasPrefix(err.Error(), "c.toml:"+want) {
				t.Errorf("%q\n got %v\nwant c.toml:%s", text, err, want)
			}
		}
	}
	if _, err := load(t, "\xff\xfe\n\x00a\x00=\x001\x00", &sample{}); err == nil || !strings.Contains(err.Error(), `:2: unknown key "a"`) {
		t.Errorf("UTF-16 gave %v", err)
	}
	if _, err := load(t, "password = 31337", &sample{}); err == nil || strings.Contains(err.Error(), "31337") {
		t.Errorf("a password without quotes gave %v", err)
	}
	if _, err := Load("absent.toml", &sample{}); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent.toml") {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestKeysKeepTheirOrder(t *testing.T) {
	f, err := load(t, "[tenant.z]\npillar_roots = {prod = [], base = [], dev = []}\n[tenant.a]", &sample{})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(f.Keys("tenant"), f.Keys("tenant", "z", "pillar_roots"), f.Keys("tenant", "absent"))
	if want := "[z a] [prod base dev] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPath(t *testing.T) {
	f, err := load(t, "", &sample{})
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := os.Getwd()
	elsewhere := t.TempDir()
	t.Chdir(elsewhere)
	for path, want := range map[string]string{"": "", "a/b": filepath.Join(dir, "a", "b"), elsewhere: elsewhere} {
		if got := f.Path(path); got != want {
			t.Errorf("Path(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestDurationAndSize(t *testing.T) {
	const refused = -1
	for data, want := range map[any]time.Duration{
		"10s": 10 * time.Second, int64(90): 90 * time.Second, 0.25: 250 * time.Millisecond, "30": 30 * time.Second, "0": 0,
		"1H 30m": 90 * time.Minute, "7d": 168 * time.Hour, "1.5d1h": 37 * time.Hour,
		"": refused, "soon": refused, "-1s": refused, "1d-1h": refused, "999999d": refused, "d": refused, true: refused,
	} {
		got := Duration(refused)
		if err := got.UnmarshalTOML(data); time.Duration(got) != want || (err != nil) != (want == refused) {
			t.Errorf("duration %v: got %v, %v; want %v", data, got, err, want)
		}
	}
	for data, want := range map[any]Size{
		"64MiB": 64 << 20, "1.5 gb": 1_500_000_000, int64(4096): 4096, 1e6: 1_000_000,
		"": refused, "big": refused, int64(-1): refused, "9EiB": refused,
	} {
		got := Size(refused)
		if err := got.UnmarshalTOML(data); got != want || (err != nil) != (want == refused) {
			t.Errorf("size %v: got %d, %v; want %d", data, got, err, want)
		}
	}
}

func TestRanges(t *testing.T) {
	var r Ranges
	if err := r.UnmarshalTOML([]any{"10.1.2.3/16", "192.0.2.7", "fe80::/64", "::ffff:198.51.100.0/120"}); err != nil {
		t.Fatal(err)
	}
	for addr, want := range map[string]bool{
		"10.1.255.1": true, "10.2.0.0": false, "192.0.2.7": true, "192.0.2.8": false, "::ffff:10.1.0.1": true,
		"fe80::1%eth0": true, "fe80:1::1": false, "198.51.100.9": true, "198.51.101.9": false,
	} {
		if got := r.Contains(netip.MustParseAddr(addr)); got != want {
			t.Errorf("Contains(%s) = %v", addr, got)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"key", "cert", "listen", "proxy_from", "proxy_protocol", "backends"}
	for word, want := range map[string]string{
		"kye": "key", "CERT": "cert", "proxy-protocol": "proxy_protocol", "proxy_form": "proxy_from", "backend": "backends",
		"certificate": "cert", "colour": "", "x": "", "": "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

// The scanner must find the keys and items that the library does.
func FuzzLocate(f *testing.F) {
	for _, seed := range []string{
		good, "a = '''x'''''\nb = \"\"\"\\\"\"\"\"\"\nc = 1979-05-27 07:32:00", "[[a.b]]\n[[a.b.c]]\n[[a.b]]\n[a.b.d]\n'e' = [[], [{x.y = 1}]]",
		"[ a . \"b\" ] # c\nd = {\n e = 1, # f\n}", "a = ''\nb = \"\"",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var data map[string]any
		file := &File{}
		if len(text) > 1000 || file.decode(decodeText([]byte(text)), &data) != nil {
			return
		}
		var walk func(key toml.Key, v reflect.Value)
		walk = func(key toml.Key, v reflect.Value) {
			if line := file.Line(key...); !file.Has(key...) || line > 1+strings.Count(text, "\n") {
				t.Fatalf("%s was not found, or is past the end, on line %d", key, line)
			}
			switch v = reflect.ValueOf(v.Interface()); v.Kind() {
			case reflect.Map:
				for name, item := range v.Seq2() {
					if name.String() != "" { // under the empty key, the library mistakes an array of tables for a table
						walk(with(key, name.String()), item)
					}
				}
			case reflect.Slice:
				for i := range v.Len() {
					walk(with(key, strconv.Itoa(i)), v.Index(i))
				}
			}
		}
		walk(nil, reflect.ValueOf(data))
	})
}
