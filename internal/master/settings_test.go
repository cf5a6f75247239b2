package master

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/review"
	"strait/internal/settings"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

// set changes acme's own keys. A word is KEY=VALUE, or a key to unset.
func (r *rig) set(words ...string) error {
	change := settings.Change{Typed: &value.Map{}}
	for _, word := range words {
		if key, typed, isSet := strings.Cut(word, "="); isSet {
			change.Typed.Set(key, typed)
		} else {
			change.Unset = append(change.Unset, key)
		}
	}
	return r.acme().ChangeSettings(r.t.Context(), "test", change, func([]string, *tenant.Config, *tenant.Config) error { return nil })
}

func (r *rig) setting(key string) client.Setting {
	for _, s := range must(r.acme().DescribeSettings()).Settings {
		if s.Key == key {
			return s
		}
	}
	return client.Setting{}
}

const withPillar = openTenant + "pillar_roots.base = ['pillar']\n"

func pillarOf(text string) map[string]string {
	return map[string]string{"pillar/top.sls": "base: {'*': [a]}", "pillar/a.sls": text}
}

func TestOwnSettingsServeAtOnceAndAfterARestart(t *testing.T) {
	key := must(openpgp.NewEntity("", "", "salt@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
	var secret, message bytes.Buffer
	block := must(armor.Encode(&secret, openpgp.PrivateKeyType, nil))
	check(t, key.SerializePrivate(block, nil))
	check(t, block.Close())
	block = must(armor.Encode(&message, "PGP MESSAGE", nil))
	plain := must(openpgp.Encrypt(block, []*openpgp.Entity{key}, nil, nil, nil))
	must(plain.Write([]byte("opened")))
	check(t, plain.Close())
	check(t, block.Close())

	r := newRig(t, withPillar, pillarOf(fmt.Sprintf("#!jinja|yaml|gpg\nsite: {{ opts.site.name }}\nsealed: %q", message.String())))
	m := r.signedIn("web01", 3)
	check(t, r.set("salt_options.site.name=ams", "nodegroups.web=web*", "ext_pillar=[{ nodegroups = {} }]", "gpg_keys="+secret.String()))
	const want = `{"site":"ams","sealed":"opened","nodegroups":["web"]}`
	wantJSON(t, "the pillar", m.pillar(), want)
	r.restart()
	wantJSON(t, "the pillar after a restart", r.signedIn("web01", 3).pillar(), want)
	check(t, r.set("ext_pillar"))
	wantJSON(t, "the pillar without ext_pillar", r.signedIn("web01", 3).pillar(), `{"site":"ams","sealed":"opened"}`)
}

func TestATenantSetsNothingOfTheHosts(t *testing.T) {
	r := newRig(t, withPillar, pillarOf("a: 1"))
	for key := range config.Keys[tenant.HostConfig]() {
		wantFailure(t, r.set(key+"=1"), "only the host can set "+key)
	}
	for word, want := range map[string]string{
		"auto_accept=false":                                   "the host has pinned auto_accept",
		"trusted_grain=[]":                                    `did you mean "trusted_grains"`,
		"state_output=loud":                                   "state_output is one of",
		"trusted_grains=roles":                                "trusted_grains must be a list",
		"nodegroups.a=N@a":                                    "nodegroups",
		"gitfs_remotes=['" + r.dir + "']":                     "only the host can name a path",
		"policy_remote=file:///srv/a.git":                     "only the host can name a path",
		"ext_pillar=[{ git = ['main ../a.git'] }]":            "only the host can name a path",
		"gitfs_remotes=['https://127.0.0.1:1/a.git']":         "egress does not allow it",
		"ext_pillar=[{ git = ['http://localhost:1/a.git'] }]": "egress does not allow it",
		"gitfs_privkey=data/key":                              "not a path",
		"git_pillar_ca_certs=ca.crt":                          "not a path",
		"gitfs_proxy=http://127.0.0.1:1":                      "only the host",
		"ext_pillar=[{ cmd_json = 'true' }]":                  "the host has given it none",
		"ext_pillar=[{ file_tree = { root_dir = 'data' } }]":  "the host has given it none",
		"ext_pillar=[{ cmd_yamlex = 'true' }]":                "Python",
		"reactor=[{ a = ['master.toml'] }]":                   "must be a salt:// URL",
		"gpg_keys=gpgkeys":                                    "gpg --export-secret-keys",
		"webhook_secret=" + strings.Repeat("a", 300_000):      "may take 256 KiB",
	} {
		err := r.set("failhard=true", word)
		if wantFailure(t, err, want); err != nil && strings.Contains(err.Error(), r.dir) {
			t.Errorf("the error names a folder of the host's: %v", err)
		}
	}
	if r.setting("failhard").Stored {
		t.Error("a change that was refused stored a part of itself")
	}
}

func TestTheHostsRemotesAndPythonAreNotTheTenantsToSteer(t *testing.T) {
	for table, words := range map[string][]string{
		"gitfs_password = 'hosts'":                {"gitfs_remotes=['https://127.0.0.1:1/a']", "gitfs_ssl_verify=false"},
		"gitfs_remotes = ['/srv/all.git']":        {"gitfs_root=other", "gitfs_update_interval=1"},
		"git_pillar_privkey = 'key'":              {"ext_pillar=[{ git = ['https://127.0.0.1:1/a'] }]"},
		"ext_pillar = [{ cmd_json = '/srv/cm' }]": {"git_pillar_root=other"},
		"policy = 'pillar/a.sls'":                 {"policy_remote=https://127.0.0.1:1/a"},
		"python = 'host'": {
			"ext_pillar=[{ cmd_json = 'true' }]", "salt_options.cachedir=/tmp", "event_return=rawfile_json", "external_auth.pam.root=['.*']",
			"master_tops.ext_nodes=true", "gitfs_remotes=['https://127.0.0.1:1/a']", "peer_run.a=['salt.cmd']",
		},
	} {
		r := newRig(t, openTenant+"egress = ['127.0.0.1:1']\n"+table, pillarOf("{}"))
		for _, word := range words {
			wantFailure(t, r.set(word), "the host ")
		}
		check(t, r.set("state_output=terse"))
		if shown := must(json.Marshal(must(r.acme().DescribeSettings()))); bytes.Contains(shown, []byte("/srv")) || bytes.Contains(shown, []byte(r.dir)) {
			t.Errorf("the tenant is shown a path: %s", shown)
		}
	}
}

func TestASecretIsNeverReadBack(t *testing.T) {
	const secret = "hunter2hunter2"
	files := pillarOf("all: {{ opts | string | json }}")
	files["store.key"] = strings.Repeat("k", 64)
	server := httptest.NewServer(lab.GitRefs(secret))
	defer server.Close()
	address := server.Listener.Addr().String()
	r := newRig(t, "store_key = 'store.key'\n"+withPillar+fmt.Sprintf("egress = [%q]\n", address), files)
	check(t, r.set("webhook_secret="+secret, "gitfs_remotes=['http://u:"+secret+"@"+address+"/a']", "gitfs_insecure_auth=true", "git_pillar_password="+secret,
		"salt_options={ site = 'ams', vault = { token = '"+secret+"' }, saltgui_password = '"+secret+"' }"))
	if r.acme().Config().WebhookSecret != secret {
		t.Fatal("the secret is not in force")
	}
	audit := must(r.acme().Rows().Audit(t.Context(), store.AuditFilter{Limit: 100}))
	for what, c := range map[string]struct {
		shown any
		has   string
	}{
		"show":          {must(r.acme().DescribeSettings()), "u:(hidden)@127"},
		"audit":         {audit, "u:(hidden)@127"},
		"config.values": {must(r.handle().PublicOptions()), "saltgui_password"},
		"opts":          {r.signedIn("web01", 3).pillar(), "ams"},
		"an error":      {fmt.Sprint(r.set("gitfs_remotes.0=http://u:(hidden)@"+address+"/a", "gitfs_ref_types=['x']")), "ref_types"},
	} {
		if text := string(must(json.Marshal(c.shown))); strings.Contains(text, secret) || !strings.Contains(text, c.has) {
			t.Errorf("%s: %s", what, text)
		}
	}
	for _, file := range must(filepath.Glob(filepath.Join(r.dir, "data", "strait.db*"))) {
		if bytes.Contains(must(os.ReadFile(file)), []byte(secret)) {
			t.Errorf("%s has the secret", file)
		}
	}
}

func TestAChangedRemoteIsAskedBeforeItIsStored(t *testing.T) {
	const secret = "hunter2hunter2"
	server, missing := httptest.NewServer(lab.GitRefs(secret)), httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	defer missing.Close()
	r := newRig(t, openTenant+fmt.Sprintf("egress = [%q, %q]\n", server.Listener.Addr(), missing.Listener.Addr()), nil)
	redirect := httptest.NewServer(http.RedirectHandler(server.URL+"/a/info/refs?service=git-upload-pack", http.StatusFound))
	defer redirect.Close()
	a, b := server.URL+"/a", server.URL+"/b"
	check(t, r.set("gitfs_insecure_auth=true", "gitfs_user=u", "gitfs_password="+secret, fmt.Sprintf("gitfs_remotes=[%q, %q]", a, b),
		"git_pillar_insecure_auth=true", "git_pillar_user=u", "git_pillar_password="+secret, fmt.Sprintf("ext_pillar=[{ git = [%q] }]", a)))
	refused := func(want string, words ...string) {
		t.Helper()
		err := r.set(append(words, "failhard=true")...)
		wantFailure(t, err, want)
		if told := fmt.Sprint(err); strings.Contains(told+fmt.Sprint(r.logs.All()), secret) || strings.Contains(told, "is wrong") || strings.Contains(told, "dial") {
			t.Errorf("too much is told or logged: %s", told)
		}
		if r.setting("failhard").Stored {
			t.Fatalf("%q was stored", words)
		}
	}
	refused("check the remote's user and password", "gitfs_password="+secret+"x")
	refused("check the remote's user and password", "git_pillar_password="+secret+"x")
	refused("repository not found; check the URL", "gitfs_remotes.1="+missing.URL, "gitfs_password="+secret)
	refused(`no branch, tag or commit "mian"`, "gitfs_base=mian")
	refused(`no branch, tag or commit "mian"`, fmt.Sprintf("ext_pillar=[{ git = ['mian %s'] }]", a))
	check(t, r.set("gitfs_base=main"))

	// The stored remotes can no longer be reached, and that stands in no change's way.
	check(t, r.Reload(must(r.load(openTenant+fmt.Sprintf("egress = [%q]\n", redirect.Listener.Addr())))))
	refused("egress does not allow it; use a public address", "gitfs_remotes.1="+redirect.URL, "gitfs_password="+secret)
	check(t, r.set("gitfs_root=salt"))
	check(t, r.set(fmt.Sprintf("gitfs_remotes=[%q]", b)))
	check(t, r.set("gitfs_remotes", "ext_pillar"))
}

func TestATenantsNameMustWorkUnderTheDomain(t *testing.T) {
	r := newRig(t, "domain = 'salt.test'\n"+openTenant, nil)
	for _, name := range []string{"my_co", "a.b"} {
		if added := r.addTenant(name, "self_service = true"); r.registry.Routing().Choose("", name+".salt.test") != added {
			t.Errorf("%s is not reached under the domain", name)
		}
	}
	for name, want := range map[string]string{"co-": "with a dash", "a.-b": "with a dash", "a..b": "must fit in a host name", "co.": "must fit in a host name"} {
		wantFailure(t, r.registry.Hosting.Add(t.Context(), "test", name, "self_service = true"), want)
	}
}

func TestAStoredSettingThatStopsBeingValidIsKeptAndNamed(t *testing.T) {
	r := newRig(t, withPillar+"python = 'sandbox'\n", pillarOf("a: 1"))
	check(t, r.set("ext_pillar=[{ cmd_json = 'true' }]", "state_output=terse", "failhard=true"))
	check(t, r.Reload(must(r.load(withPillar+"state_output = 'mixed'\n"))))
	for range 2 {
		c := r.acme().Config()
		if c.StateOutput != "mixed" || !c.Failhard {
			t.Errorf("state_output is %s, and failhard %v", c.StateOutput, c.Failhard)
		}
		for key, want := range map[string]string{"ext_pillar": "the host has given it none", "state_output": "the host has pinned"} {
			if s := r.setting(key); !s.Stored || !strings.Contains(s.Fault, want) {
				t.Errorf("%+v", s)
			}
		}
		if got := r.signedIn("web01", 3).pillar(); !got.Has("_errors") {
			t.Errorf("a pillar without its ext_pillar is %v", got)
		}
		if report := must(json.Marshal(must(review.Check(t.Context(), r.acme())))); !bytes.Contains(report, []byte("stored state_output is not in force")) {
			t.Errorf("check reports %s", report)
		}
		r.restart()
	}
	check(t, r.set("state_events=true"))
	check(t, r.set("ext_pillar"))
	wantJSON(t, "the pillar", r.signedIn("web01", 3).pillar(), `{"a":1}`)
	check(t, r.Reload(must(r.load(withPillar))))
	if got := r.acme().Config().StateOutput; got != "terse" {
		t.Errorf("without the pin, state_output is %s", got)
	}
}

func TestATenantWhoseChangeWaitsCanBeSuspended(t *testing.T) {
	asked, answer := make(chan struct{}), make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		noteAsked()
		<-answer
		http.NotFound(w, request)
	}))
	defer server.Close()
	r := newRig(t, openTenant+fmt.Sprintf("egress = [%q]\n", server.Listener.Addr()), nil)
	changed := make(chan error, 1)
	go func() { changed <- r.set("policy_remote=" + server.URL + "/policy.git") }()
	<-asked
	check(t, r.registry.Hosting.Suspend(t.Context(), "test", "acme"))
	if len(changed) > 0 {
		t.Error("the suspension waited for the change")
	}
	close(answer)
	wantFailure(t, <-changed, "the policy would fail")
	if r.logs.FilterMessageSnippet("bad policy").Len() > 0 {
		t.Error("the log takes a refused policy for the one in force")
	}
}

func TestAddedTenantsGetTheHostsDefaults(t *testing.T) {
	r := newRig(t, "[tenant_defaults]\nmax_pending_keys = 7\nauto_accept = false\n"+openTenant, nil)
	c := r.addTenant("globex", "self_service = true\nmax_streams = 9").Config()
	wantJSON(t, "globex", []any{c.Mode, c.MaxPendingKeys, c.MaxStreams, c.MaxMinions, len(c.FileRoots), len(c.PillarRoots), c.Policy}, `["sandbox",7,9,10000,0,0,""]`)
	if _, err := os.Stat(filepath.Join(r.dir, "srv")); err == nil || r.acme().Config().Mode != "off" {
		t.Error("globex has a folder, or acme has the defaults")
	}
	wantFailure(t, r.registry.Hosting.Add(t.Context(), "test", "hooli", "self_service = true\npython = 'host'"), "read every other's keys")
	change := settings.Change{Values: value.MapOf("auto_accept", true)}
	wantFailure(t, must(r.registry.Tenant("globex")).ChangeSettings(t.Context(), "test", change, nil), "pinned")
	for line, want := range map[string]string{"names = ['a']": "master.toml:4: tenants cannot share names", "pyton = 'host'": `master.toml:4: unknown key "pyton"`} {
		_, err := r.load("[tenant_defaults]\n" + line)
		wantFailure(t, err, want)
	}
}

func TestGrantsAndJoinTokensAreLimited(t *testing.T) {
	r := newRig(t, openTenant+"trusted_grains = ['roles']\nmax_grants = 2\nmax_join_tokens = 2\n", nil)
	h, ctx := r.handle(), t.Context()
	small, large := value.MapOf("roles", "db"), value.MapOf("roles", strings.Repeat("a", 1500))
	check(t, h.Trust.Set(ctx, "test", "a", small))
	check(t, h.Trust.Set(ctx, "test", "b", small))
	check(t, h.Trust.Set(ctx, "test", "b", value.MapOf("roles", "web")))
	wantFailure(t, h.Trust.Set(ctx, "test", "c", small), "max_grants")
	wantFailure(t, h.Trust.Set(ctx, "test", "b", large), "max_grants")
	check(t, h.Trust.Unset(ctx, "test", "a", nil))
	check(t, h.Trust.Set(ctx, "test", "b", large))

	create := func(grains *value.Map) (string, error) {
		return h.Enrol.CreateToken(ctx, "test", enrol.Token{Uses: 1, Expires: time.Now().Add(time.Hour), Grains: grains})
	}
	first := must(create(nil))
	_, err := create(large)
	wantFailure(t, err, "max_join_tokens")
	must(create(small))
	_, err = create(nil)
	wantFailure(t, err, "max_join_tokens")
	check(t, h.Enrol.RevokeToken(ctx, "test", first))
	must(create(nil))
}
