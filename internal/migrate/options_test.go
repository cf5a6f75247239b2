package migrate

import (
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/master"
	straittls "strait/tls"
)

func TestANewFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, "interface: '::1'\nret_port: 14506\npublish_port: 14505\nauto_accept: True\n", nil)
	s.run()
	want := `listen = ["[::1]:14506", "[::1]:14505"]
data_dir = "data"
store_key = "store.key"

[tenant.acme]
default = true
publish_port = 14505
auto_accept = true
# This costs a signature for each minion and job. Only minions that set it too need it.
sign_pub_messages = true
file_roots = { base = ["ROOT/srv"] }
pillar_roots = { base = ["ROOT/srv"] }
`
	if s.text() != want {
		t.Errorf("the file is:\n%s", s.text())
	}
	s.open()
	if again := s.run(); s.text() != want || again.Settings != "" || len(again.Secrets) > 0 {
		t.Errorf("a second import did %+v", again)
	}
}

func TestOptions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		files    map[string]string
		lines    []string
		warnings []string
		blockers []string
	}{
		"master.d merges, then replaces, and include comes last": {
			settings: "timeout: 1\nfile_ignore_glob: [lost]\nhash_type: md5\ninclude: [more/*, absent]",
			files: map[string]string{
				"etc/salt/master.d/a.conf":  "timeout: 2\nfile_ignore_glob: [a]\nnodegroups: {a: 'a*'}",
				"etc/salt/master.d/b.conf":  "\ufefftimeout: 3\r\nfile_ignore_glob: [b, a]\r\nnodegroups: {b: 'b*'}\r\nhash_type: sha1",
				"etc/salt/master.d/.c.conf": "failhard: 'no'",
				"etc/salt/master.d/d.conf~": "timeout: 9",
				"etc/salt/master.d/e.conf":  "timeout: 9\nbad: [",
				"etc/salt/more/one":         "include: ../nested\nhash_type: sha224",
				"etc/salt/nested":           "hash_type: SHA512\ninclude: more/one",
			},
			lines:    []string{"timeout = 3", `file_ignore_glob = ["a", "b"]`, `nodegroups = { a = "a*", b = "b*" }`, `hash_type = "sha512"`},
			warnings: []string{"e.conf:", `"absent" matches no file`},
		},
		"values in Salt's forms": {
			settings: "keep_jobs: 2\nrenderer: yaml_jinja\nfile_ignore_regex: '\\.swp$'\nauto_accept: 'True'\nfile_recv: 1\npillarenv: 2024\n" +
				"state_top_saltenv: null\nautosign_file: /etc/salt/autosign\nsign_pub_messages: False\ndecrypt_pillar: [a, {'b:c': gpg}]\n" +
				"nodegroups:\n  - web: [web01, 7]\n  - all: N@web or db*\njinja_sls_env: {trim_blocks: True}",
			files: map[string]string{"etc/salt/autosign": ""},
			lines: []string{
				"keep_jobs_seconds = 7200", `renderer = "jinja|yaml"`, `file_ignore_regex = ["\\.swp$"]`, "auto_accept = false", "file_recv = true",
				`pillarenv = "2024"`, `autosign_file = "ROOT/etc/salt/autosign"`, "sign_pub_messages = false", `decrypt_pillar = ["a", "b:c"]`,
				`nodegroups = { web = ["web01", "7"], all = "N@web or db*" }`, "jinja_sls_env = { trim_blocks = true }",
			},
		},
		"roots keep their order, and globs are expanded": {
			settings: "file_roots: {base: [ROOT/f/*, ROOT/gone]}\npillar_roots: {z: [], 1: [], a: []}",
			files:    map[string]string{"f/b/x": "", "f/a/x": "", "f/.git/x": ""},
			lines: []string{`file_roots = { base = ["ROOT/f/a", "ROOT/f/b"] }`,
				`pillar_roots = { z = [], 1 = [], a = [] }`},
			warnings: []string{"the 2 folders"},
			blockers: []string{"file_roots.base"},
		},
		"what loads of an option is kept": {
			settings: "ext_pillar:\n  - file_tree: {password: hunter2}\n  - cmd_json: cmdb %s\n  - nodegroups:\n" +
				"fileserver_backend: [s3fs, roots]\nnodegroups: {first: N@last, loop: N@loop, last: 'web*'}\n" +
				"jinja_env: {finalize: x, trim_blocks: True}\nrenderer: jinja -x|yaml\ntimeout: soon",
			lines: []string{
				`ext_pillar = [{ cmd_json = "cmdb %s" }, { nodegroups = {} }]`, `fileserver_backend = ["roots"]`,
				`nodegroups = { first = "N@last", last = "web*" }`, "jinja_env = { trim_blocks = true }",
			},
			blockers: []string{"ext_pillar.file_tree", "fileserver_backend.s3fs", "nodegroups.loop", "jinja_env.finalize", "renderer"},
		},
		"a site's own options": {
			settings: "auto_acept: True\nmysql.pass: hunter2\npolicy: strict\nlog_server: {port: 514}\nsite: ''",
			lines: []string{`salt_options.auto_acept = true`, `salt_options."mysql.pass" = "hunter2"`, `salt_options.policy = "strict"`,
				`salt_options.log_server = { port = 514 }`, `salt_options.site = ""`},
			warnings: []string{"slip for auto_accept"},
		},
		"merging strategies": {
			settings: "pillar_source_merging_strategy: overwrite\ntop_file_merging_strategy: same",
			lines:    []string{`pillar_source_merging_strategy = "overwrite"`, `top_file_merging_strategy = "same"`},
		},
		"the only backend is lost": {
			settings: "fileserver_backend: [hgfs]\nhgfs_base: tip",
			lines:    []string{"fileserver_backend = []"},
			blockers: []string{"fileserver_backend.hgfs"},
		},
		"remotes that Salt does not use": {
			settings: "gitfs_remotes: [ROOT/repo]",
			lines:    []string{`fileserver_backend = ["roots"]`},
			warnings: []string{"unused until"},
		},
		"salt-api and peers": {
			settings: "token_expire: 600\nrest_cherrypy: {port: 8000, disable_ssl: True, root_prefix: /api}\npeer: {'web.*': [test.ping, {'db*': [mine.update]}]}",
			lines: []string{"[api]\nlisten = \"0.0.0.0:8000\"\ntoken_expire = 600",
				`peer = { "web.*" = ["test.ping.*", { "db*" = ["mine.update.*"] }] }`},
			warnings: []string{"clients must use https", "only the start of a name"},
			blockers: []string{"rest_cherrypy.routes"},
		},
		"SaltGUI, local users and the style of states": {
			settings: "rest_cherrypy: {host: 127.0.0.1, port: 3333, app: /srv/ui/index.html, static: /srv/ui/static, static_path: /files}\n" +
				"saltgui_preview_grains: [os]\nstate_output: changes\nstate_verbose: False\npublisher_acl_blacklist: {modules: [cmd.*]}\n" +
				"publisher_acl: {ann: [test.ping, '@jobs', {'web*': ['pkg.*']}], 'dev*': [{'@runner': [manage.up]}], bob: ['*']}",
			lines: []string{
				`app = "/srv/ui/index.html"`, `static = "/srv/ui/static"`, `static_path = "/files"`, `salt_options = { saltgui_preview_grains = ["os"] }`,
				`state_output = "changes"`, `state_verbose = false`,
				`publisher_acl.ann = ["test.ping.*", "@jobs", { "web*" = ["pkg.*"] }]`, `publisher_acl."dev*" = [{ "@runner" = ["manage.up.*"] }]`,
			},
			warnings: []string{"only the start of a name"},
			blockers: []string{"publisher_acl.bob", "publisher_acl_blacklist"},
		},
		"ssl without its files": {
			settings: "transport: tcp\nssl: {certfile: ROOT/no.crt, keyfile: ROOT/no.key}",
			lines:    []string{"require_tls = true"},
			blockers: []string{"ssl.certfile"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.settings, c.files)
			if c.blockers != nil {
				s.wantBlocked(c.blockers...)
			}
			report := s.run(c.warnings...)
			if shown := strings.Join(report.Warnings, "") + reasons(report.Accepted) + report.Settings; strings.Contains(shown, "hunter2") {
				t.Errorf("a secret is shown: %s", shown)
			}
			s.wantLines(c.lines...)
			s.open()
		})
	}
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	pair, err := straittls.NewCA("salt")
	s := newSite(t, "ssl: {certfile: ROOT/tls.pem, keyfile: ROOT/tls.pem, cert_reqs: CERT_REQUIRED}\n"+
		"rest_cherrypy: {host: 127.0.0.1, port: 8443, ssl_crt: ROOT/tls.pem, ssl_key: ROOT/tls.pem}", map[string]string{"tls.pem": string(pair)})
	s.ok(err)
	s.run("no effect on ZeroMQ")
	const lines = "cert = \"ROOT/tls.pem\"\nkey = \"ROOT/tls.pem\""
	if s.open(); strings.Count(s.text(), lines) != 2 {
		t.Errorf("the file is:\n%s", s.text())
	}
}

func TestPasswordsStayPrivate(t *testing.T) {
	t.Parallel()
	s := newSite(t, `gitfs_password: hunter2
ext_pillar:
  - git:
    - main https://bot:hunter2@127.0.0.1:1/a.git
    - main https://127.0.0.1:1/b.git:
      - user: bot
      - password: hunter2
      - depth: 1
      - env: 2024
  - git:
    - main https://hunter2@127.0.0.1:1/c.git:
      - colour: red
`, nil)
	s.configure("data_dir = 'data'\nlisten = [':4505', ':4506']\n")
	s.DryRun = true
	s.wantBlocked("ext_pillar.git")
	report := s.run()
	if shown := report.Settings + reasons(report.Accepted); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "b.git") {
		t.Errorf("a dry run shows:\n%s", shown)
	}
	if files := contents(t, filepath.Dir(s.Config)); len(files) != 1 || strings.Contains(s.text(), "tenant") {
		t.Errorf("a dry run left %q", files)
	}
	s.DryRun = false
	s.run("only its owner may read it")
	s.wantMode(s.Config, 0o600)
	if want := `{ url = "main https://127.0.0.1:1/b.git", user = "bot", password = "hunter2", env = "2024" }`; !strings.Contains(s.text(), want) {
		t.Errorf("the file is:\n%s", s.text())
	}
}

func TestAFurtherTenant(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	const before = "# Ours.\r\nlisten = ['192.0.2.1:443']\r\ndata_dir = 'data'\r\n[tenant.first] # the old one\r\n"
	s.configure(before + "auto_accept = true")
	s.wantRefusal("--listen 0.0.0.0:4506 --listen 0.0.0.0:4505")
	s.Listen = []string{":443"}
	s.wantRefusal("all tenants share that port")
	s.Listen, s.Names = nil, []string{"not a name"}
	s.wantRefusal("is not a host name")

	s.Names = []string{"acme.example.com"}
	if route := s.run("not on Salt's port 4506 or 4505").Route; route != "[[route]]\nnames = [\"acme.example.com\"]\nbackends = [\"192.0.2.1:443\"]\n" {
		t.Errorf("the route is:\n%s", route)
	}
	if !strings.HasPrefix(s.text(), "store_key = \"store.key\"\r\n"+before+"default = true\r\nauto_accept = true\r\n\r\n[tenant.acme]\r\nnames =") {
		t.Errorf("the file is:\n%s", s.text())
	}

	s.Tenant = "globex"
	s.wantRefusal("a name of the tenant acme")
	s.Names, s.Listen = nil, []string{"192.0.2.1:14506"}
	if route := s.run("not on Salt's port").Route; route != "[[route]]\nlisten = [\":4506\", \":4505\"]\nbackends = [\"192.0.2.1:14506\"]\n" {
		t.Errorf("the route is:\n%s", route)
	}
	s.open()
	s.Tenant = "../up"
	s.wantRefusal("a tenant's name")
}

func TestATenantThatWasAddedByCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t, "timeout: 7", fourStates())
	const text = "data_dir = 'data'\n"
	s.configure(text)
	cfg, err := master.LoadConfig(s.Config)
	s.ok(err)
	server, err := master.Open(t.Context(), cfg, zap.NewNop())
	s.ok(err)
	defer server.Close()
	s.ok(server.Registry().Hosting.Add(t.Context(), "test", "acme", "default = true"))

	if said := reasons(s.wantBlocked("settings").Blockers); !strings.Contains(said, "timeout = 7") {
		t.Errorf("the import said %s", said)
	}
	if s.run("no store_key"); s.text() != text {
		t.Errorf("the file is:\n%s", s.text())
	}
	s.wantMasterKeys(s.open(), 1)
	s.Tenant = "globex"
	s.wantRefusal("has a tenant already")
}

func TestALaterImportKeepsTheOperatorsEdits(t *testing.T) {
	t.Parallel()
	s := newSite(t, "auto_accept: True\ntimeout: 7\nhash_type: sha512", nil)
	s.run()
	edited := strings.NewReplacer("auto_accept = true\n", "", "timeout = 7", "timeout = 8 # slow links").Replace(lab.ReadFile(t, s.Config))
	s.configure(edited)
	s.run()
	if lab.ReadFile(t, s.Config) != edited {
		t.Errorf("the file is:\n%s", s.text())
	}
	s.write(map[string]string{"etc/salt/master.d/new.conf": "failhard: True\ntimeout: 9"})
	s.run("keeps its own timeout; from Salt's it would be 9")
	s.wantLines("[tenant.acme]\nfailhard = true", "timeout = 8 # slow links")

	s.write(map[string]string{"etc/salt/master.d/new.conf": "failhard: False"})
	s.wantBlocked("failhard")
}

func TestStateTopThatNeedsTheMinionNeedsNoSetting(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", map[string]string{
		"srv/top.sls": "base: {'*': [{{ salt['cmd.run']('id') }}, {{ salt.config.get('role') }}]}", "etc/salt/master.d/pillar.conf": "pillar_roots: {base: []}",
	})
	s.run()
	if s.open().Config().StateTopOnMaster != nil {
		t.Errorf("the file is:\n%s", s.text())
	}
}

func TestWhatIsNoSaltMaster(t *testing.T) {
	t.Parallel()
	s := newSite(t, "timeout: [\n", nil)
	s.wantRefusal("etc/salt/master:")
	s.Salt = s.root
	s.wantRefusal("such as /etc/salt")
}
