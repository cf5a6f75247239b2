//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// migratePillar has a list that merges only under pillar_merge_lists, and a value that needs the cached grains.
var migratePillar = map[string]string{
	"top.sls": "base:\n  '*': [one, two, vault]\n",
	"one.sls": "db:\n  users: [hunter2]\n  release: '{{ grains.saltversion }}'\n",
	"two.sls": "db:\n  users: [swordfish]\n",
}

// migrateSecret gives a stock master a GnuPG folder, and a pillar file that needs it.
func migrateSecret(t *testing.T, stock *lab.Master) {
	home := filepath.Join(stock.ConfigDir, "gpgkeys")
	if err := os.Mkdir(home, 0o700); err != nil {
		t.Fatal(err)
	}
	gpg := func(args ...string) string {
		cmd := exec.Command(lab.Program(t, "gpg", "gnupg"), append([]string{"--homedir", home, "--batch"}, args...)...)
		cmd.Stdin = strings.NewReader("from gpg")
		return lab.Output(t, cmd)
	}
	t.Cleanup(func() {
		lab.Run(t, exec.Command(lab.Program(t, "gpgconf", "gnupg"), "--homedir", home, "--kill", "all"))
	})
	gpg("--passphrase", "", "--quick-generate-key", "pillar", "future-default", "default", "never")
	message := gpg("--armor", "--encrypt", "--recipient", "pillar")
	lab.WriteTree(t, stock.Dir, map[string]string{"srv/pillar/vault.sls": fmt.Sprintf("#!yaml|gpg\nvault: %q\n", message)})
}

func migrateFiles(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if files[path] = ""; err == nil && entry.Type().IsRegular() {
			files[path] = lab.ReadFile(t, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestRunningMinionsFollowAnImportAndAnExport(t *testing.T) {
	lab.Build(t, "master") // now, so that the swap is as quick as an operator's
	stock := lab.NewMaster(t, lab.MasterOptions{
		Transport: "zeromq", Pillar: migratePillar,
		Config: map[string]any{"minimum_auth_version": 2, "pillar_merge_lists": true, "master_sign_pubkey": true},
	})
	migrateSecret(t, stock)
	signer, signerPublic := lab.KeyPair(t)
	lab.WriteTree(t, stock.PKIDir, map[string]string{"master_sign.pem": signer, "master_sign.pub": signerPublic})
	stock.Start()
	publishPort := netip.MustParseAddrPort(stock.PublishAddr).Port() // 3007 reconnects unless it finds a connection to its own
	var minions []*lab.Minion
	for _, release := range lab.Releases {
		m := lab.NewMinion(t, lab.MinionOptions{
			Release: release, ID: "m" + release, Master: stock.Addr, Transport: "zeromq", PKI: map[string]string{"master_sign.pub": signerPublic},
			Config: map[string]any{"verify_master_pubkey_sign": true, "publish_port": publishPort},
		})
		stock.Accept(m.ID, m.PublicKey())
		m.Start()
		minions = append(minions, m)
	}
	for _, m := range minions {
		m.WaitReady()
	}
	// A stock master's job is lost on a minion that has yet to subscribe, so it is sent until all have answered.
	awaitStock := func(args ...string) {
		stock.Until("hear from every minion", func() bool {
			result := stock.Salt(append([]string{"--out=txt", "-t", "15", "*"}, args...)...)
			return strings.Count(result.Stdout, ": True") == len(minions)
		})
	}
	wantEach := func(t *testing.T, what string, got *value.Map, want func(*lab.Minion) string) {
		t.Helper()
		for _, m := range minions {
			wantValue(t, what+" of "+m.ID, got.Get(m.ID), want(m))
		}
	}
	yes := func(*lab.Minion) string { return "true" }
	awaitStock("mine.send", "me", "mine_function=grains.get", "id")
	stock.Stop()
	lab.Run(t, exec.Command("gpgconf", "--homedir", filepath.Join(stock.ConfigDir, "gpgkeys"), "--kill", "all"))

	s := &strait{t: t, Dir: lab.Dir(t), Addr: stock.Addr}
	s.Config = filepath.Join(s.Dir, "master.toml")
	before := migrateFiles(t, stock.Dir)
	s.must("import", "--tenant", "acme", stock.ConfigDir)

	t.Run("check against Salt", func(t *testing.T) {
		check := func() lab.Result {
			cmd := s.command("check", "--against-salt", stock.ConfigDir)
			cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(stock.Command("salt-run").Path)+":"+os.Getenv("PATH"))
			return lab.Run(t, cmd)
		}
		if same := check(); same.Code != 0 || !strings.Contains(same.Stderr, "same as Salt's for 6 minions") {
			t.Errorf("as imported: %+v", same)
		}
		imported := lab.ReadFile(t, s.Config)
		defer s.write(map[string]string{"master.toml": imported})
		s.write(map[string]string{"master.toml": strings.Replace(imported, "pillar_merge_lists = true", "", 1)})
		if other := check(); other.Code != 1 || strings.Count(other.Stdout, `"db:users" differs`) != 6 || strings.Contains(other.Stdout+other.Stderr, "hunter2") {
			t.Errorf("without pillar_merge_lists: %+v", other)
		}
	})

	s.start()
	t.Run("the first job, by a cached grain", func(t *testing.T) {
		wantEach(t, "test.ping", s.job("acme", "-G", "saltversion:300*", "test.ping"), yes)
	})
	t.Run("the mine and the pillar", func(t *testing.T) {
		asker := minions[0].ID
		wantEach(t, "mine data", s.job("acme", asker, "mine.get", "*", "me").Map(asker), func(m *lab.Minion) string { return `"` + m.ID + `"` })
		wantValue(t, "pillar.items", s.job("acme", asker, "pillar.items").Get(asker),
			`{"db": {"users": ["hunter2", "swordfish"], "release": "3005.1"}, "vault": "from gpg"}`)
	})
	s.Kill()
	s.start()
	t.Run("the first job after kill -9", func(t *testing.T) { wantEach(t, "test.ping", s.job("acme", "*", "test.ping"), yes) })
	s.Stop()
	if !maps.Equal(before, migrateFiles(t, stock.Dir)) {
		t.Error("Salt's files have changed")
	}

	if err := os.RemoveAll(stock.PKIDir); err != nil {
		t.Fatal(err)
	}
	s.must("export", stock.PKIDir)
	stock.Start()
	awaitStock("test.ping")
}
