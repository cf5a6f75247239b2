package master

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
)

func TestABadConfigurationNamesItsLineAndChangesNothing(t *testing.T) {
	r := newRig(t, treesTenant, trees)
	m := r.signedIn("web01", 3)
	for settings, want := range map[string]string{ // two lines come before these
		"[tenant.a]\nauto_acept = true":                                   `:4: .*auto_accept`,
		"[tenant.a]\nnames = [\"192.0.2.1\"]":                             `:4: "192.0.2.1" is not a host name`,
		"[tenant.a]\nnames = [\"x\"]\n[tenant.b]\nnames = [\"X\"]":        `:6: "x" is also a name of the tenant a`,
		"[tenant.a]\ndefault = true\n[tenant.b]\ndefault = true":          `:6: the tenant a is the default already`,
		"[tenant.\"../a\"]":                                               `:3: a tenant's name`,
		"[tenant.a]\nlisten = [\"4506\"]":                                 `:4: "4506" is not an address`,
		"[tenant.a]\ncert = \"absent\"\nkey = \"absent\"":                 `:4: .*absent`,
		"[tenant.a]\nautosign_certs = true":                               `:4: autosign_certs needs client_ca`,
		"[tenant.a]\nmaster_sign_pubkey = \"True\"":                       `:4: .*without quotes`,
		"[tenant.a]\nsign_pub_messages = \"N@nope\"":                      `:4: .*nope`,
		"[tenant.a]\nrequire_minion_sign_messages = \"G@os:x\"":           `:4: .*os`,
		"[tenant.a]\n\nhash_type = \"crc\"":                               `:5: .*crc`,
		"[tenant.a]\n\nnodegroups = { a = \"N@a\" }":                      `:5: .*a`,
		"[tenant.acme]\npolicy = \"absent.yaml\"":                         `:4: .*absent.yaml`,
		"[tenant.a]\nfile_roots = { base = [\".\"] }":                     `:4: the root "." holds`,
		"heartbeat = \"1m\"":                                              `:3: heartbeat may be at most`,
		"[tenant.a]\nlisten = [\"" + r.registry.Addr("").String() + "\"]": `:4: .*in use`,
	} {
		cfg, err := r.load(settings)
		if err == nil {
			err = r.Reload(cfg)
		}
		if err == nil || !regexp.MustCompile(`master\.toml`+want).MatchString(err.Error()) {
			t.Errorf("%q: got %v, want %s", settings, err, want)
		}
	}
	wantJSON(t, "the pillar after all that", m.pillar(), `{"mine":"web01"}`)
}

func TestAReloadKeepsStreamsAndTheLastGoodPolicy(t *testing.T) {
	settings := "include = [\"tenants.d/*.toml\"]\n" + trustTenant
	r := trustRig(t, settings, map[string]string{"policy.yaml": "grains: [{target: 'db*', set: {roles: db}}]\n"})
	m := r.signedIn("db01", 3)
	s := m.subscribe()
	m.pillar()
	r.write("policy.yaml", "grains: {\n")
	r.write("tenants.d/globex.toml", "[tenant.globex]\nlisten = [\"127.0.0.1:0\"]\nauto_accept = true\npillar_roots = { base = [\"p\"] }\n")
	r.write("tenants.d/p/top.sls", "base:\n  '*': [a]\n")
	r.write("tenants.d/p/a.sls", "from: beside its own file\n")
	check(t, r.Reload(must(r.load(settings))))

	r.publish(time.Minute, "db01")
	if s.next().Get("fun") != "test.ping" || !m.hasRole() {
		t.Error("the reload was felt")
	}
	newcomer := r.minion("web01", 3)
	newcomer.dial = func() net.Conn { return r.dialFrom("127.0.0.1", "globex") }
	check(t, newcomer.signIn())
	wantJSON(t, "the new tenant's pillar", newcomer.pillar(), `{"from":"beside its own file"}`)
	check(t, r.Reload(must(r.load(trustTenant))))
	wantClosed(t, newcomer.conn)
}

func TestAnInspectionKnowsThatARootHasVanished(t *testing.T) {
	r := newRig(t, treesTenant, trees)
	r.signedIn("web01", 3).ask("_file_envs")
	inspect := func() error {
		s := must(Inspect(t.Context(), r.Config(), zap.NewNop()))
		defer s.Close()
		_, err := must(s.Registry().Tenant("acme")).Files().Check()
		return err
	}
	check(t, inspect())
	check(t, os.RemoveAll(filepath.Join(r.dir, "salt")))
	if inspect() == nil {
		t.Error("the root passes for one that is yet to be made")
	}
}

func TestMetricsCountRefusals(t *testing.T) {
	admin := lab.FreeAddr(t)
	r := newRig(t, fmt.Sprintf("admin = %q\n", admin)+openTenant, nil)
	r.signedIn("web01", 3).ask("a minion's own label")
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + admin + "/metrics")
	check(t, err)
	defer response.Body.Close()
	text := string(must(io.ReadAll(response.Body)))
	if !strings.Contains(text, `strait_master_refusals_total{reason="unknown_command",tenant="acme"} 1`) || strings.Contains(text, "own label") {
		t.Errorf("the metrics are:\n%s", text)
	}
}

// Whatever is wrong with a configuration, down to a remote or an external pillar, the error starts with the file's name.
func FuzzParseConfig(f *testing.F) {
	f.Add(lab.ReadFile(f, "../../deploy/examples/master.toml"))
	f.Add(`[tenant.a]
trusted_command = "bin/cmdb --json"
peer = { "web.*" = ["test.ping", { "db*" = ["grains.get"] }] }
gitfs_remotes = ["main https://git.example.com/a.git", { url = "ssh://git.example.com/b", saltenv = { dev = { ref = "x" } } }]
ext_pillar = [{ cmd_json = "cmdb 'a b' %s" }, { git = [{ "https://git.example.com/c" = [{ root = "p" }] }] }, { nodegroups = "g" },
  { file_tree = { root_dir = "t", keep_newline = ["*.pem"] } }]
`)
	path := filepath.Join(f.TempDir(), "master.toml")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") { // which would read the machine's files
			return
		}
		if _, err := ParseConfig(path, text); err != nil && !strings.HasPrefix(err.Error(), path+":") {
			t.Fatalf("the error has no place: %v", err)
		}
	})
}
