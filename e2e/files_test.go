//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

// filesProbe is a custom module, so it runs only if the sync worked. It tries each
// file command in one process.
const filesProbe = `
def probe():
    cp = lambda fun, *args, **kwargs: __salt__["cp." + fun](*args, **kwargs)
    hidden = ["hosts/web02/motd", "hosts//web02/./motd", "|hosts/web02/motd", "site/../hosts/web02/motd", "site/files/stolen",
              "postgres/keys/server.key", "billing.sls?saltenv=prod", "policy.yaml"]
    return {
        "leaks": [p for p in hidden for fun in ("cache_file", "hash_file", "stat_file") if cp(fun, "salt://" + p)],
        "files": cp("list_master"),
        "dirs": cp("list_master_dirs"),
        "links": cp("list_master_symlinks"),
        "prod": cp("list_master", "prod"),
        "pushed": cp("push", __opts__["conf_file"], upload_path="/a/b/minion"),
    }
`

const filesStates = `
{{ opts.root_dir }}/motd:
  file.managed:
    - source: salt://hosts/{{ grains.id }}/motd
{{ opts.root_dir }}/site:
  file.recurse:
    - source: salt://site/files
    - keep_symlinks: true
    - include_empty: true
    - file_mode: keep
`

func TestFilesUnderTheStarterPolicy(t *testing.T) {
	_, starter, _ := strings.Cut(lab.ReadFile(t, lab.Root(t), "docs/policy.md"), "```yaml\n")
	starter, _, _ = strings.Cut(starter, "```")
	for _, release := range []string{lab.Oldest, lab.Latest} {
		t.Run(release, func(t *testing.T) {
			master := newStrait(t, `[tenant.acme]
default = true
auto_accept = true
file_recv = true
policy = "base/policy.yaml"
trusted_grains = ["roles", "stage"]
file_roots = {base = ["base"], prod = ["prod"]}
`, map[string]string{
				"base/policy.yaml":              starter,
				"base/top.sls":                  "base: {N@web: [site], 'G@roles:db': [postgres]}\nprod: {'*': [billing]}",
				"base/_modules/site.py":         filesProbe,
				"base/site/init.sls":            filesStates,
				"base/site/files/bin/run":       "#!/bin/sh\n",
				"base/hosts/web01/motd":         "mine",
				"base/hosts/web02/motd":         "secret",
				"base/postgres/keys/server.key": "secret",
				"prod/billing.sls":              "secret",
			})
			for link, to := range map[string]string{"alias": "bin/run", "stolen": "../../hosts/web02/motd"} {
				if err := os.Symlink(to, filepath.Join(master.Dir, "base/site/files", link)); err != nil {
					t.Fatal(err)
				}
			}
			master.start()
			minion := lab.NewMinion(t, lab.MinionOptions{Release: release, ID: "web01", Master: master.Addr, Grains: map[string]any{"roles": "db", "stage": "prod"}})
			call := func(fun string) any {
				result := minion.Call("--out=json", fun)
				return parseMap(t, result.Stdout, result.Stderr).Get("local")
			}

			// 3005.1 also manages a link as a file, in no fixed order, and fails if the link's far end is not there yet.
			lab.WriteTree(t, minion.Dir, map[string]string{"site/bin/run": "stale, and not executable"})
			wantApplied(t, call("state.apply"))
			if got := lab.ReadFile(t, minion.Dir, "motd"); got != "mine" {
				t.Errorf("motd is %q", got)
			}
			link, _ := os.Readlink(filepath.Join(minion.Dir, "site/alias"))
			info, err := os.Stat(filepath.Join(minion.Dir, "site/bin/run"))
			if err != nil || info.Mode()&0o100 == 0 || link != "bin/run" {
				t.Errorf("file.recurse lost a mode or a link: %v, %q", err, link)
			}
			wantValue(t, "the probe", call("site.probe"), `{
				"leaks": [], "prod": [], "pushed": true, "links": {"site/files/alias": "bin/run"},
				"files": ["_modules/site.py", "hosts/web01/motd", "site/files/alias", "site/files/bin/run", "site/init.sls", "top.sls"],
				"dirs": ["_modules", "hosts", "hosts/web01", "site", "site/files", "site/files/bin"]}`)
			if got, want := lab.ReadFile(t, master.Dir, "data/tenants/acme/files/minions/web01/files/a/b/minion"), lab.ReadFile(t, minion.ConfigDir, "minion"); got != want {
				t.Errorf("pushed %q, want %q", got, want)
			}
		})
	}
}
