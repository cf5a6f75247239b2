package migrate

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"strait/internal/acl"
	"strait/internal/fileserver"
	"strait/internal/lab"
	"strait/internal/pillar"
	"strait/internal/sls/stock"
	"strait/internal/value"
	"strait/internal/yaml"
	straittls "strait/tls"
)

func TestEveryOptionOfSaltsIsSorted(t *testing.T) {
	t.Parallel()
	for key := range stock.MasterOptions().All() {
		name := key.(string)
		if tenantKeys()[name] == nil && !matchesAny(read, name) && meaningOf(name) == "" && !isHarmless(name) {
			t.Errorf("%s is neither carried, nor a blocker, nor harmless", name)
		}
	}
}

func TestSaltsDefaultsAreNeitherTuningNorBlockers(t *testing.T) {
	t.Parallel()
	defaults := stock.MasterOptions().Copy()
	for _, name := range []string{"root_dir", "pki_dir", "cachedir", "extension_modules", "file_roots", "pillar_roots"} {
		defaults.Delete(name) // they name this machine's folders
	}
	s := newSite(t, "", map[string]string{"etc/salt/master.d/all.conf": yaml.Dump(defaults, yaml.DumpOptions{})})
	if report := s.run(); len(report.Tuning) > 0 || !strings.HasPrefix(report.Verdict(), "This master can move; ") {
		t.Errorf("the tuning is %q, and the verdict: %s", report.Tuning, report.Verdict())
	}
}

func TestBlockersStopAnImportUntilEachIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, `ext_pillar: [{file_tree: {}}, {nodegroups: {}}]
engines: [{x: {}}]
reactor_worker_threads: 3
job_cache: False
minion_data_cache: False
fileserver_followsymlinks: False
gitfs_refspecs: ['+refs/pull/*:refs/pull/*']
on_demand_ext_pillar: []
open_mode: False
transport: ws
worker_threads: 9
gitfs_provider: pygit2
gitfs_password: sdb://vault/x
spare: null
`, map[string]string{pki + "minions_autosign/web09": ""})
	names := []string{
		"ext_pillar.file_tree", "engines", "job_cache", "minion_data_cache", "fileserver_followsymlinks", "gitfs_refspecs", "transport",
		"gitfs_password", "spare", "minions_autosign",
	}
	report := s.wantBlocked(names...)
	if want := []string{"gitfs_provider", "reactor_worker_threads", "worker_threads"}; !slices.Equal(report.Tuning, want) {
		t.Errorf("the tuning is %q", report.Tuning)
	}

	s.Without = append([]string{"ext_pillar"}, names[1:]...) // the whole option does not stand for its part
	report, err := Import(t.Context(), s.Options)
	if !errors.Is(err, ErrBlocked) || exists(s.Config) || !strings.Contains(report.Verdict(), "cannot move, because of ext_pillar.file_tree;") {
		t.Fatalf("with one blocker left: %v, %s", err, report.Verdict())
	}
	s.wantWarnings(report, "--without ext_pillar names no blocker")

	s.Without = names
	if verdict := s.run().Verdict(); !strings.HasPrefix(verdict, "This master can move, without gitfs_password, ext_pillar.file_tree, ") {
		t.Error(verdict)
	}
	s.wantLines("ext_pillar = [{ nodegroups = {} }]")
}

func TestAPillarThatFailsIsABlockerWithoutSalt(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", map[string]string{
		pki + "minions/web01": public(1), "etc/salt/master.d/pillar.conf": "pillar_roots: {base: [ROOT/pillar]}",
		"pillar/top.sls": "base: {'*': [db]}", "pillar/db.sls": "a: {{ nothing }}",
	})
	if said := reasons(s.wantBlocked("pillar").Blockers); !strings.Contains(said, "web01") || !strings.Contains(said, "db.sls") {
		t.Errorf("the import said %s", said)
	}

	s.ok(os.CopyFS(filepath.Join(s.root, "var/cache/salt/master"), os.DirFS("testdata/3008.6")))
	s.write(map[string]string{"pillar/db.sls": "a: {{ grains['roles'][0] }}\nb: {{ salt['mine.get']('*', 'address')['web01'] }}"})
	s.Without = nil
	if verdict := s.run().Verdict(); !strings.Contains(verdict, "were not compared") {
		t.Error(verdict)
	}
}

func TestARemoteThatCannotBeFetchedIsABlocker(t *testing.T) {
	t.Parallel()
	newSite(t, "fileserver_backend: [gitfs]\ngitfs_remotes: [ROOT/no-repo]", nil).wantBlocked("files")
}

func TestASaltThatCannotRunIsABlocker(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", map[string]string{pki + "minions/web01": public(1)})
	s.SaltPython = filepath.Join(s.root, "no-python")
	s.wantBlocked("comparison")
	s.run()
}

func TestPatternsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	// Python's re.match finds each pattern at the start of the first name, and not of the second.
	for pattern, names := range map[string][2]string{
		"web":           {"web01", "aweb"},
		"test":          {"test.ping", "state.test"},
		"web.*":         {"web01", "db01"},
		"web01$":        {"web01", "web011"},
		`web\.*`:        {"web01", "db01"},
		`web\$`:         {"web$1", "web"},
		"web|db.*":      {"web01", "mail"},
		"(?i)web|db":    {"WEB01", "mail"},
		`grains\.(get)`: {"grains.get_or_set_hash", "grains.set"},
	} {
		converted, err := acl.ParseNames(withAnyEnd(pattern))
		if err != nil || !converted.Contains(names[0]) || converted.Contains(names[1]) {
			t.Errorf("%q became %q (%v)", pattern, withAnyEnd(pattern), err)
		}
	}
}

func TestPeerAndMineGet(t *testing.T) {
	t.Parallel()
	s := newSite(t, "peer: {web: [test], 'web.*': [{'db*': [{cmd.run: {args: [ls]}}]}]}\nmine_get: {web: [network], db: [disk]}",
		map[string]string{pki + "minions/web01": public(1)})
	s.wantBlocked("peer.arguments", "mine_get.ids")
	s.run("peer is carried with .*", "mine_get is carried with .*")
	s.wantLines(`peer = { "web.*" = ["test.*", { "db*" = [{ "cmd.run" = { args = ["ls"] } }] }] }`, `mine_get = { web = ["network.*"], db = ["disk.*"] }`)

	// To Salt, a mine_get that lists nobody allows nobody.
	for _, settings := range []string{"mine_get: {}", "mine_get:"} {
		s := newSite(t, settings, nil)
		if s.run(); s.open().Config().MineGet == nil {
			t.Errorf("after %q, every minion may read the mine", settings)
		}
	}
}

func TestSSLIsRequiredAsInSalt(t *testing.T) {
	t.Parallel()
	pair, err := straittls.NewCA("salt")
	for _, c := range []struct {
		transport, ssl, warning, blocker string
		tls, cert                        bool
	}{
		{transport: "tcp", tls: true},
		{transport: "tcp", ssl: "cert_reqs: CERT_REQUIRED, ca_certs: ROOT/tls.pem", tls: true, cert: true},
		{transport: "tcp", ssl: "cert_reqs: CERT_OPTIONAL, ca_certs: ROOT/tls.pem", tls: true},
		{transport: "tcp", ssl: "ca_certs: ROOT/tls.pem", warning: "has no cert_reqs", tls: true, cert: true},
		{transport: "tcp", ssl: "cert_reqs: CERT_REQUIRED, ca_certs: ROOT/gone.pem", blocker: "ssl.cert_reqs", tls: true},
		{transport: "zeromq", ssl: "cert_reqs: CERT_REQUIRED, ca_certs: ROOT/tls.pem", warning: "no effect on ZeroMQ"},
	} {
		s := newSite(t, "transport: "+c.transport+"\nssl: {certfile: ROOT/tls.pem, "+c.ssl+"}", map[string]string{"tls.pem": string(pair)})
		if s.ok(err); c.blocker != "" {
			s.wantBlocked(c.blocker)
		}
		s.run(texts(c.warning)...)
		if cfg := s.open().Config(); cfg.RequireTLS != c.tls || cfg.RequireClientCert != c.cert {
			t.Errorf("for %+v the file is:\n%s", c, s.text())
		}
	}
}

func TestLinksOutOfTheRootsAreGranted(t *testing.T) {
	t.Parallel()
	s := newSite(t, "pillar_roots: {base: [ROOT/pillar]}", map[string]string{
		pki + "minions/web01": public(1), "pillar/top.sls": "base: {'*': [users.*]}",
		"private/users/alice.sls": "alice: 1", "further/bob.sls": "bob: 2", "unlinked/x": "",
	})
	for link, target := range map[string]string{
		"pillar/users": "../private/users", "private/users/bob.sls": s.root + "/further/bob.sls", "srv/inside": "README", "srv/dangling": "../nowhere/x",
	} {
		s.ok(os.Symlink(target, filepath.Join(s.root, link)))
	}
	s.run("link_roots lets them")
	s.wantLines(`link_roots = ["ROOT/further", "ROOT/private/users"]`)
	result, err := s.acquire(s.open()).Pillar.Compile(t.Context(), "web01", nil, pillar.Query{})
	if s.ok(err); result.Data.Int("alice") != 1 || result.Data.Int("bob") != 2 {
		t.Errorf("the pillar is %v", result.Data)
	}
}

func TestIgnoredSymlinksAreLeftOutOfListsAlone(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string][]string{
		"True":  {"README", "dir/f", "dirlink/f"}, // as Salt's roots backend lists them
		"False": {"README", "dir/f", "dirlink/f", "link"},
	} {
		s := newSite(t, "fileserver_ignoresymlinks: "+setting, map[string]string{"srv/dir/f": "content"})
		s.ok(errors.Join(os.Symlink("dir/f", s.root+"/srv/link"), os.Symlink("dir", s.root+"/srv/dirlink")))
		s.run()
		files, minion := s.open().Files(), fileserver.Minion{ID: "web01"}
		listed, errList := files.List(t.Context(), minion, fileserver.Files, "base", "")
		links, errLinks := files.Links(t.Context(), minion, "base", "")
		chunk, errRead := files.Read(t.Context(), minion, "base", "link", 0)
		s.ok(errors.Join(errList, errLinks, errRead))
		if !slices.Equal(listed, want) || (len(links) == 0) != (setting == "True") || string(chunk.Data) != "content" {
			t.Errorf("under %s the files are %q, the links %q, and the link has %q", setting, listed, links, chunk.Data)
		}
	}
}

func TestSaltsDefaultRootsAreLeftOutWhereMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "# file_roots and pillar_roots are Salt's defaults", nil)
	s.run()
	for _, root := range []string{"/srv/salt", "/srv/spm/salt", "/srv/pillar", "/srv/spm/pillar"} {
		if strings.Contains(s.text(), `"`+root+`"`) != exists(root) {
			t.Errorf("as to %s, the file is:\n%s", root, s.text())
		}
	}
}

func TestImportSealsTheKeysThatItStores(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", nil)
	if advice := s.run().StoreKey; !strings.Contains(advice, "Keep a copy elsewhere") {
		t.Errorf("the import said %q", advice)
	}
	dir := filepath.Dir(s.Config)
	s.wantMode(filepath.Join(dir, "store.key"), 0o600)
	for name, content := range contents(t, dir) {
		if strings.Contains(content, "PRIVATE KEY") {
			t.Errorf("%s has a private key in the clear", name)
		}
	}
	s.wantMasterKeys(s.open(), -1)
}

func TestSaltsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for form, key := range lab.SavedPEM(private(0)) {
		t.Run(form, func(t *testing.T) {
			s := newSite(t, "", map[string]string{pki + "master.pem": key, "etc/salt/master.d/a.conf": lab.UTF16("timeout: 7\r\n")})
			s.configure(lab.UTF16("listen = [':4505', ':4506']\r\ndata_dir = 'data'\r\n[tenant.acme]\r\n"))
			s.run()
			s.wantLines("timeout = 7\r")
			s.wantMasterKeys(s.open(), -1)
		})
	}
}

func TestExportHandsBackOptions(t *testing.T) {
	t.Parallel()
	pair, err := straittls.NewCA("salt")
	s := newSite(t, "site: ams\nrack: 1", map[string]string{"tls.pem": string(pair)})
	s.ok(err)
	s.run()
	s.configure(strings.Replace(lab.ReadFile(t, s.Config), "rack = 1", "rack = 2, row = 3", 1) +
		strings.ReplaceAll("cert = 'PEM'\nkey = 'PEM'\nclient_ca = 'PEM'\nrequire_client_cert = true\n", "PEM", s.root+"/tls.pem"))
	tenant := s.open()
	for _, warnings := range [][]string{{"rack differs", "gets the options row, transport, ssl"}, {"rack differs"}} {
		report, err := Export(t.Context(), tenant, ExportOptions{Dir: s.Salt})
		s.ok(err)
		s.wantWarnings(report, warnings...)
	}
	salt, err := readSalt(s.Salt, &Report{})
	s.ok(err)
	ssl := salt.Map.Map("ssl")
	if got := value.Repr([]any{salt.Get("rack"), salt.Get("row"), salt.Get("transport"), ssl.Get("cert_reqs")}); got != "[1, 3, 'tcp', 'CERT_REQUIRED']" {
		t.Errorf("Salt's options are %v", salt.Map)
	}
}
