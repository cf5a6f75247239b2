package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	unconfined = `python = "host": Salt's Python runs unconfined`
	noSaltRun  = "no salt-run is on PATH"
)

func TestAMasterThatNeedsPythonGetsIt(t *testing.T) {
	t.Parallel()
	const apart = "pillar_roots: {base: [ROOT/pillar]}"
	for why, c := range map[string]struct {
		settings string
		files    map[string]string
	}{
		"ext_pillar has stack":           {settings: "ext_pillar: [{stack: a.cfg}]"},
		"the renderer is mako|yaml":      {settings: "renderer: mako|yaml"},
		"site has an sdb:// value":       {settings: "site: {token: sdb://vault/x}"},
		"extension_modules has":          {files: map[string]string{"var/cache/salt/master/extmods/modules/site.py": ""}},
		"runner_dirs has":                {settings: "runner_dirs: [ROOT/runners]", files: map[string]string{"runners/deploy.py": ""}},
		"salt://deploy.sls runs on the":  {files: map[string]string{"srv/deploy.sls": "web:\n  salt.state:\n    - tgt: web*"}},
		"native renderer does (a.sls:1)": {files: map[string]string{"srv/top.sls": "base: {'db*': [a]}", "srv/a.sls": "#!py"}},
		"native renderer does (web01.sls:": {files: map[string]string{
			pki + "minions/web01": public(1), "etc/salt/master.d/pillar.conf": apart,
			"pillar/top.sls": "base: {'*': [{{ grains.id }}]}", "pillar/web01.sls": "a: {{ salt['cmd.run']('id') }}",
		}},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.settings, c.files)
			report, _ := Import(t.Context(), s.Options) // without Salt, a pillar that needs it is a blocker
			if s.wantWarnings(report, why, noSaltRun); !strings.Contains(report.Settings, `python = "host"`) {
				t.Errorf("the settings are:\n%s", report.Settings)
			}
		})
	}
}

func TestAMasterThatNeedsNoPythonGetsNone(t *testing.T) {
	t.Parallel()
	s := newSite(t, "python: host\nextension_modules: ROOT/ext\nmodule_dirs: [ROOT/none]\nhttp_request_timeout: 5\next_pillar: [{nodegroups: }]", map[string]string{
		"ext/states/site.py": "", "srv/_modules/site.py": "", "srv/web.sls": "# salt.state is not used\nweb: {pkg.installed: []}",
	})
	s.run()
	if c := s.open().Config(); c.Mode != "off" || strings.Contains(s.text(), "http_request_timeout") {
		t.Errorf("the file is:\n%s", s.text())
	}
}

func TestWhatModulesReadIsCarried(t *testing.T) {
	t.Parallel()
	s := newSite(t, `ext_pillar: [{dc: {'z*': ams, 'a*': sdb://facts/dc, token: hunter2}}, {nodegroups: }, {bare: }]
master_tops: {ext_nodes: classify, own: }
extension_modules: ext
module_dirs: [ROOT/modules]
runner_dirs: [ROOT/runners]
pillar_dirs: [ROOT/pillars]
http_request_timeout: 5
vault: {server: {url: 'https://vault.example'}}
facts: {driver: env}
`, map[string]string{"ext/pillar/dc.py": ""})
	s.SaltPython = filepath.Join(s.root, "bin/python3")
	if report := s.run(unconfined); strings.Contains(report.Settings, "hunter2") {
		t.Errorf("the report shows a token:\n%s", report.Settings)
	}
	s.wantLines(`salt_python = "ROOT/bin/python3"`, `python = "host"`,
		`  { dc = { "z*" = "ams", "a*" = "sdb://facts/dc", token = "hunter2" } },`, `  { bare = {} },`, `master_tops = { ext_nodes = "classify", own = {} }`,
		`extension_modules = "ROOT/ext"`, `module_dirs = ["ROOT/modules"]`, `runner_dirs = ["ROOT/runners"]`,
		`salt_options.pillar_dirs = ["ROOT/pillars"]`, `salt_options.http_request_timeout = 5`,
		`salt_options.vault = { server = { url = "https://vault.example" } }`, `salt_options.facts = { driver = "env" }`)
	if info, err := os.Stat(s.Config); err != nil || info.Mode()&0o077 != 0 {
		t.Errorf("others may read the file: %v", err)
	}
}

func TestPythonCanBeRefusedOrConfined(t *testing.T) {
	t.Parallel()
	s := newSite(t, "ext_pillar: [{stack: a.cfg}]", nil)
	s.Without = []string{"python", "ext_pillar.stack"}
	if s.run(); strings.Contains(s.text(), "python") {
		t.Errorf("the file is:\n%s", s.text())
	}

	s.Without = nil
	s.configure(strings.ReplaceAll(s.text(), "ROOT", s.root) + "python = \"sandbox\"\n")
	if s.run(noSaltRun); s.open().Config().Mode != "sandbox" || !strings.Contains(s.text(), "stack") {
		t.Errorf("the file is:\n%s", s.text())
	}
}

func TestSettingsThatTOMLCannotHoldBlockAModule(t *testing.T) {
	t.Parallel()
	s := newSite(t, "ext_pillar: [{cmdb: {site: null}}, {cmd_json: 'sdb://facts/command'}]", nil)
	s.wantBlocked("ext_pillar.cmdb", "ext_pillar")
}
