package master

import (
	"strings"
	"testing"

	"strait/internal/pillar"
	"strait/internal/value"
)

func TestPillarTemplatesSeeTheMasterOptions(t *testing.T) {
	r := newRig(t, openTenant+`
pillar_roots = { base = ["pillar"] }
policy = "policy.yaml"
trusted_grains = ["roles"]
nodegroups = { web = "web*", db = ["db01"] }
keep_jobs_seconds = "2h"
file_buffer_size = "2MiB"
hash_type = "sha512"
webhook_secret = "hunter2"
gitfs_password = "hunter2"
git_pillar_proxy = "http://user:hunter2@127.0.0.1:1"
gitfs_base = "main"
salt_options = { site = { name = "ams", admins = ["ann"], opened = 2030-12-31, racks = [{ b = 1, a = 2 }] }, worker_threads = 9 }
`, map[string]string{
		"policy.yaml":    "groups: {pci: 'pay*'}",
		"pillar/top.sls": "{% do grains.update(grains.get('extra', {})) %}base: {'*': [a]}",
		"pillar/a.sls":   `{{ salt.slsutil.renderer(string=grains.ask, default_renderer='jinja') }}`,
	})
	claims := []any{
		"nodegroups", value.MapOf("db", []any{"web01"}, "vault", []any{"web01"}), "nodegroups:db", "claimed", "site", value.MapOf("owner", "claimed"),
		"renderer", "claimed", "gitfs_password", "claimed", "gpg_keydir", "claimed", "rack", "r7",
	}
	ask := func(expression string, more ...any) (string, error) {
		grains := value.MapOf(append(append(more, claims...), "ask", "v: {{ ("+expression+") | string | json }}")...)
		result, err := r.handle().Pillar.Compile(t.Context(), "web01", grains, pillar.Query{})
		if err != nil {
			return "", err
		}
		return result.Data.Text("v"), nil
	}
	for expression, want := range map[string]string{
		"opts.nodegroups": "{'web': 'web*', 'db': ['db01'], 'pci': 'pay*'}",
		"opts.site":       "{'name': 'ams', 'admins': ['ann'], 'opened': '2030-12-31', 'racks': [{'b': 1, 'a': 2}]}",
		"[opts.keep_jobs_seconds, opts.file_buffer_size, opts.hash_type, opts.gitfs_base]": "[7200, 2097152, 'sha512', 'main']",
		"[opts.worker_threads, opts.renderer, opts.ret_port, opts.auto_accept]":            "[9, 'jinja|yaml', 4506, True]",
		"[opts.state_top, salt.config.get('state_top'), salt.config.get('mongo.port')]":    "['salt://top.sls', 'top.sls', 27017]",
		"salt.config.get('pillar_roots:base:0')":                                           r.dir + "/pillar",
		"[salt.config.get('site:name'), salt.config.option('renderer')]":                   "['ams', 'jinja|yaml']",
		"'hunter' ~ 2 in opts.values() | list | string":                                    "False",

		// A grain answers for any name but an option's.
		"salt.config.get('rack')":                          "r7",
		"salt.config.get('nodegroups:db')":                 "['db01']",
		"salt.config.get('nodegroups:vault', 'none')":      "none",
		"salt.config.get(['nodegroups', 'vault'], 'none')": "none",
		"salt.config.get('nodegroups|vault', 'none', '|')": "none",
		"salt.config.get('site', merge='recurse') | list":  "['name', 'admins', 'opened', 'racks']",
		"salt.config.option('nodegroups:db', 'none')":      "none",
		"salt.config.get('gpg_keydir', 'none')":            "none",
	} {
		if got, err := ask(expression); got != want {
			t.Errorf("%s = %s (%v), want %s", expression, got, err, want)
		}
	}
	for expression, name := range map[string]string{"opts.get('git_pillar_proxy')": "git_pillar_proxy", "salt.config.get('gitfs_password')": "gitfs_password"} {
		if got, err := ask(expression); err == nil || !strings.Contains(err.Error(), `the option "`+name+`" is not supported`) {
			t.Errorf("%s = %s (%v)", expression, got, err)
		}
	}
	if _, err := ask("1", "extra", value.MapOf("roles", "db")); err == nil || !strings.Contains(err.Error(), `the trusted grain "roles"`) {
		t.Errorf("a top that copies a claim into a trusted grain gives the error %v", err)
	}

	for _, key := range []string{"auto_accept", "nodegroups", "id"} {
		err := r.Reload(must(r.load(openTenant + "salt_options = { " + key + " = false }")))
		if err == nil || !strings.Contains(err.Error(), "master.toml:6: salt_options: "+key) {
			t.Errorf("%s in salt_options gives the error %v", key, err)
		}
	}
}
