//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestImportComparesPillarsAndGivesAVerdict(t *testing.T) {
	t.Parallel()
	modules := lab.WriteTree(t, lab.Dir(t), map[string]string{
		"pillar/cmdb.py": "def ext_pillar(minion_id, pillar):\n    return {'owner': 'team-db'}\n",
	})
	stock := lab.NewMaster(t, lab.MasterOptions{
		Pillar: map[string]string{"top.sls": "base:\n  '*': [site]\n", "site.sls": "site: {{ salt['config.get']('site:name', 'none') }}\n"},
		Config: map[string]any{
			"ext_pillar": []any{map[string]any{"cmdb": []any{}}}, "pillar_dirs": []any{filepath.Join(modules, "pillar")},
			"site": map[string]any{"name": "ams"}, "worker_threads": 3,
		},
	})
	private, public := lab.KeyPair(t)
	lab.WriteTree(t, stock.PKIDir, map[string]string{"master.pem": private})
	stock.Accept("db01", public)

	s := &strait{t: t, Dir: lab.Dir(t)}
	s.Config = filepath.Join(s.Dir, "master.toml")
	run := func(flags ...string) (result lab.Result, verdict string) {
		cmd := s.command(append([]string{"import", stock.ConfigDir}, flags...)...)
		cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(stock.Command("salt-run").Path)+":"+os.Getenv("PATH"))
		result = lab.Run(t, cmd)
		lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
		return result, lines[len(lines)-1]
	}

	result, verdict := run("--without", "python")
	if result.Code != 1 || !strings.Contains(verdict, "cannot move, because of ext_pillar.cmdb, pillar.owner;") ||
		!strings.Contains(result.Stderr, `db01: "owner" is only in Salt`) || strings.Contains(result.Stderr, "team-db") {
		t.Errorf("with a Python ext_pillar and no Python: %+v", result)
	}
	if written, _ := os.ReadDir(s.Dir); len(written) > 0 {
		t.Errorf("a blocked import wrote %v", written)
	}

	result, verdict = run("--without", "python", "--without", "ext_pillar.cmdb")
	if result.Code != 0 || verdict != "This master can move, without python, ext_pillar.cmdb; the pillar is the same as Salt's for 1 of 1 minions." {
		t.Errorf("without it: %+v", result)
	}
	wantValue(t, "site", parseMap(t, s.must("pillar", "db01"), "").Get("site"), `"ams"`)
}
