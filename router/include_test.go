package router

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/text/encoding/unicode"

	"strait/router/internal/stamp"
)

// A site is a folder with an edge.toml, under a name that would be a pattern.
type site struct {
	t   lab
	dir string
}

const includeAll = "listen = ['127.0.0.1:0']\nadmin = '127.0.0.1:0'\ninclude = ['edge.d/*.toml']\n"

func newSite(t *testing.T, files map[string]string) site {
	t.Parallel()
	s := site{lab{T: t}, filepath.Join(t.TempDir(), "etc[1]")}
	for name, text := range files {
		s.write(name, text)
	}
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) write(name, text string) {
	s.t.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.t.must(os.WriteFile(s.path(name), []byte(text), 0o600))
}

func (s site) load() *Config {
	s.t.Helper()
	cfg, err := LoadConfig(s.path("edge.toml"))
	s.t.must(err)
	return cfg
}

// serve starts an edge as the program does.
func (s site) serve() *edge {
	s.t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	r, err := Resume(s.load(), zap.New(core), func() error { return nil })
	s.t.must(err)
	s.t.Cleanup(func() { s.t.must(r.Close()) })
	return &edge{r, s.t, logs}
}

func routeTo(name, backend string) string {
	return fmt.Sprintf("[[route]]\nnames = [%q]\nbackends = [%q]\n", name, backend)
}

func routeFor(name string) string { return routeTo(name, "127.0.0.1:1") }

func (e *edge) serves(want string, stale int) {
	e.t.Helper()
	var labels []string
	for _, r := range e.Status().Routes {
		labels = append(labels, r.Route)
	}
	if got := strings.Join(labels, " "); got != want {
		e.t.Fatalf("the routes are %q, want %q", got, want)
	}
	if line := fmt.Sprintf("\nstrait_edge_config_stale %d\n", stale); !strings.Contains(e.t.get(e.port("admin"), "/metrics"), line) {
		e.t.Fatalf("/metrics lacks %q", line)
	}
}

func (e *edge) reloads(want string) {
	e.t.Helper()
	_, err := e.ReloadFiles()
	e.t.must(err)
	e.serves(want, 0)
}

func TestWhatIsIncludedAndInWhichOrder(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(routeFor("b"))
	files := map[string]string{
		"d/b.toml": utf16, "d/a.toml": "\uFEFF" + strings.ReplaceAll(routeFor("a"), "\n", "\r\n"), "d/C.TOML": routeFor("c"), "d/e": routeFor("e"),
		"d/none.toml": "# no routes", "d/sub.toml/f.toml": routeFor("f"), "top.toml": `route = [{names = ["top"], backends = ["a:1"]}]`,
	}
	for name := range strings.FieldsSeq(".a.toml .#a.toml #a.toml# ~$a.toml a.toml~ .a.toml.swp a.toml.tmp a.toml.BAK a.toml.dpkg-new a.toml.rpmsave sub.old/f.toml .git/f.toml") {
		files["d/"+name] = "[[route]]\nnames = ["
	}
	s := newSite(t, files)
	for include, want := range map[string]string{
		`"d"`: "main c a b", `["d/"]`: "main c a b", `["./d/*.toml"]`: "main c a b", `["d/*"]`: "main c a b e", `["d/*/f.toml"]`: "main f",
		`["d/**/*.toml"]`: "main c a b f", `["d/b.toml", "d", "top.toml"]`: "main b c a top", `["*.toml"]`: "main top", `["d/*.none"]`: "main",
		`["../*/top.toml"]`: "main top", `[]`: "main",
	} {
		s.write("edge.toml", "listen = [':443']\ninclude = "+include+"\n"+routeFor("main"))
		cfg := s.load()
		var names []string
		for _, r := range cfg.Routes {
			names = append(names, r.Names...)
		}
		if got, err := strings.Join(names, " "), cfg.Check(); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", include, got, err, want)
		}
	}
}

func TestCheckNamesEveryIncludedFileAtFault(t *testing.T) {
	s := newSite(t, map[string]string{
		"edge.toml":       "listen = [':443']\ninclude = ['d', 'gone.toml', 'gone/*.toml']\n" + routeFor("main") + "[tunnel]\nlisten = [':80']",
		"d/a.toml":        "\n" + routeFor("a") + "terminate = true\ncert = 'a.pem'\nkey = 'a.pem'",
		"d/again.toml":    routeFor("b") + routeFor("A"),
		"d/cut.toml":      "[[route]]\nnames = ['c",
		"d/empty.toml":    "",
		"d/main.toml":     routeFor("main"),
		"d/misspelt.toml": routeFor("d") + "alow = []",
		"d/nested.toml":   "\ninclude = ['x']",
		"d/port.toml":     routeFor("e") + "listen = [':80']",
		"d/table.toml":    routeFor("f") + "[acme]",
	})
	s.t.certify(s.path("d/a.pem"), "a")
	s.t.must(os.Symlink("nowhere", s.path("d/link.toml")))
	s.t.must(os.Symlink(os.DevNull, s.path("d/null.toml")))
	got := strings.Split(fmt.Sprint(s.load().Check()), "\n")
	want := []string{
		`cut\.toml:2: `, `empty\.toml: it is empty`, `link\.toml: cannot read`, `misspelt\.toml:4: .*"allow"`, `nested\.toml:2: include .* only routes`, `null\.toml: .*not a regular file`,
		`table\.toml:4: acme .* only routes`, `edge\.toml:2: cannot include "gone\.toml"`, `edge\.toml:2: cannot include "gone/\*\.toml"`,
		`again\.toml:5: .*duplicate of one at .*a\.toml:3$`,
		`main\.toml:2: .*duplicate of one at .*edge\.toml:4$`, `edge\.toml:7: .*already listened on, at .*port\.toml:4$`,
	}
	if !slices.EqualFunc(want, got, func(pattern, line string) bool { return regexp.MustCompile(pattern).MatchString(line) }) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestDroppedFileServesFromTheNextReload(t *testing.T) {
	s := newSite(t, map[string]string{"edge.toml": includeAll, "edge.d/.keep": ""})
	b, e := s.t.server(), s.serve()
	s.write("edge.d/a.toml", routeTo("a.test", b.addrs[0]))
	e.open(helloFor("a.test")).expectAlert(alertUnrecognizedName)
	e.reloads("a.test")
	client, backend := e.reach(b, helloFor("a.test"))
	if got := e.Status().Routes[0].File; got != s.path("edge.d/a.toml") {
		t.Errorf("the route is said to be in %q", got)
	}

	for _, bad := range []string{"[[route]]\nnames = [", routeFor("a.test")} {
		s.write("edge.d/0.toml", bad)
		if _, err := e.ReloadFiles(); err == nil || !strings.Contains(err.Error(), "0.toml:2") {
			t.Errorf("a reload with %q gives %v", bad, err)
		}
		e.serves("a.test", 1)
		talk(e.reach(b, helloFor("a.test")))
	}

	s.write("edge.d/0.toml", "# nothing")
	e.reloads("a.test")
	s.write("edge.d/a.toml", "")
	if _, err := e.ReloadFiles(); err == nil || !strings.Contains(err.Error(), "a.toml: it is empty") {
		t.Errorf("a reload with an emptied file gives %v", err)
	}
	s.t.must(os.RemoveAll(s.path("edge.d")))
	if _, err := e.ReloadFiles(); err == nil || !strings.Contains(err.Error(), "cannot include") {
		t.Errorf("a reload without the folder gives %v", err)
	}
	e.serves("a.test", 1)

	s.write("edge.d/.keep", "")
	e.reloads("")
	talk(client, backend)
}

func TestReloadMissesNoChange(t *testing.T) {
	s := newSite(t, map[string]string{"edge.toml": includeAll, "edge.d/a.toml": routeFor("a"), "one": routeFor("x"), "two": routeFor("y")})
	path, then := s.path("edge.d/a.toml"), time.Unix(1_000_000, 0)
	s.t.must(os.Chtimes(path, then, then))
	e := s.serve()
	remember := func(want string) {
		for i := 0; i < 40 && !stamp.Of(path).Same(stamp.Of(path)); i++ { // which only Linux comes to
			time.Sleep(10 * time.Millisecond)
		}
		e.reloads(want)
	}
	remember("a")
	for _, name := range []string{"b", "c", "d"} { // with the same size and time, and then within one tick of the clock
		s.write("edge.d/a.toml", routeFor(name))
		s.t.must(os.Chtimes(path, then, then))
		e.reloads(name)
	}
	for target, name := range map[string]string{"../one": "x", "../two": "y"} {
		s.t.must(os.Remove(path))
		s.t.must(os.Symlink(target, path))
		remember(name)
	}

	s.t.certify(s.path("cert.pem"), "y")
	s.write("edge.d/a.toml", routeFor("y")+"terminate = true\ncert = '../cert.pem'\nkey = '../cert.pem'")
	remember("y")
	s.write("cert.pem", "damaged")
	if _, err := e.ReloadFiles(); err == nil {
		t.Error("a reload takes a certificate that has been damaged")
	}
}

func TestStartLeavesOutFilesAtFault(t *testing.T) {
	s := newSite(t, nil)
	b := s.t.server()
	s.write("edge.toml", includeAll+routeTo("*.test", b.addrs[0]))
	s.write("edge.d/serving.toml", routeTo("a.test", b.addrs[0]))
	bad := map[string]string{
		"edge.d/empty.toml": "", "edge.d/cut.toml": routeFor("private.test") + "allow = [",
		"edge.d/port.toml": routeFor("*.port.test") + fmt.Sprintf("listen = [%q]", b.addrs[0]),
	}
	for name, text := range bad {
		s.write(name, text)
	}
	e := s.serve()
	e.serves("*.test a.test", 1)
	if n := e.logs.FilterLevelExact(zap.ErrorLevel).Len(); n != len(bad) {
		t.Errorf("%d errors are logged", n)
	}
	talk(e.reach(b, helloFor("a.test")))
	talk(e.reach(b, helloFor("other.test")))
	e.open(helloFor("private.test")).expectAlert(alertUnrecognizedName)
	e.open(helloFor("x.port.test")).expectAlert(alertUnrecognizedName)

	for name := range bad {
		s.t.must(os.Remove(s.path(name)))
	}
	e.reloads("*.test a.test")
	talk(e.reach(b, helloFor("private.test")))
}

func TestStartGivesAContestedNameToNoFile(t *testing.T) {
	s := newSite(t, nil)
	b := s.t.server()
	to := func(name string) string { return routeTo(name, b.addrs[0]) }
	for name, text := range map[string]string{
		"edge.toml": includeAll + to("*.test") + to("main.test"), "edge.d/a.toml": to("x.test"), "edge.d/b.toml": to("x.test") + to("y.test"),
		"edge.d/c.toml": to("X.test"), "edge.d/d.toml": to("y.test"), "edge.d/main.toml": to("main.test"), "edge.d/own.toml": to("own.test"),
	} {
		s.write(name, text)
	}
	e := s.serve()
	e.serves("*.test main.test own.test", 1)
	e.open(helloFor("x.test")).expectAlert(alertUnrecognizedName)
	e.open(helloFor("y.test")).expectAlert(alertUnrecognizedName)
	talk(e.reach(b, helloFor("main.test")))
	if got := e.Status().LeftOut; len(got) != 5 || got[0] != s.path("edge.d/a.toml") {
		t.Errorf("these are said to be left out: %q", got)
	}
}

func TestStartFailsWithNothingLeft(t *testing.T) {
	s := newSite(t, map[string]string{"edge.toml": includeAll, "edge.d/a.toml": "nonsense"})
	if _, err := Resume(s.load(), zap.NewNop(), func() error { return nil }); err == nil || !strings.Contains(err.Error(), "a.toml:1: ") {
		t.Errorf("got %v", err)
	}
}
