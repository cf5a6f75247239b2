//go:build e2e

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// shopModules is the extension_modules of a shop that has written Python for its master.
var shopModules = map[string]string{
	"modules/shop.py": "def tier(minion):\n    return 'front' if minion.startswith('web') else 'back'\n",
	"pillar/inventory.py": `
def ext_pillar(minion_id, pillar, site):
    return {"inventory": {"site": site, "rack": len(minion_id), "tier": pillar.get("tier"), "kernel": __grains__.get("kernel")}}
`,
	"runners/shop.py": `
import salt.cache, salt.client, salt.key, salt.runner, salt.utils.minions

def price(item, count=1):
    return {"item": item, "total": len(item) * count}

def whoami():
    return __opts__["id"]

def census(tgt):
    print("counting", tgt)
    __jid_event__.fire_event({"message": "half way"}, "progress")
    client = salt.client.get_local_client(__opts__["conf_file"])
    started = client.run_job(tgt, "test.echo", ["later"], listen=True)
    return {
        "retcode": 3,
        "later": sorted((minion, ret["ret"]) for one in client.get_cli_returns(started["jid"], started["minions"]) for minion, ret in one.items()),
        "echo": client.cmd(tgt, "test.arg_clean", ["a"], kwarg={"n": 1}),
        "matched": sorted(salt.utils.minions.CkMinions(__opts__).check_minions("G@role:web", "compound", greedy=False)["minions"]),
        "role": salt.utils.minions.get_minion_data("web01", __opts__)[1]["role"],
        "keys": salt.key.Key(__opts__).list_keys()["minions"],
        "mine": __salt__["mine.get"]("web01", "me"),
        "nested": salt.runner.RunnerClient(__opts__).cmd("shop.price", ["tea", "count=2"], print_event=False),
    }

def crash():
    raise ValueError("out of stock")
`,
}

var shopPillar = map[string]string{
	"top.sls":         "base:\n  '*': [common, {{ salt['shop.tier'](grains['id']) }}]\n",
	"front.sls":       "tier: front\n",
	"back.sls":        "tier: back\n",
	"common.sls":      "#!py\ndef run():\n    return {'ports': [8000 + n for n in range(3)], 'tea': __salt__['saltutil.runner']('shop.price', arg=['tea'])}\n",
	"stack/stack.cfg": "{{ pillar.tier }}.yml\n",
	"stack/front.yml": "stacked: {{ minion_id }} in {{ pillar.inventory.site }}\n",
	"stack/back.yml":  "stacked: behind\n",
}

// shopFiles has states, and orchestrations with each kind of step. The minion "gone" has a key, and never connects.
var shopFiles = map[string]string{
	"app.sls":    "app:\n  test.succeed_with_changes:\n    - name: version {{ pillar.get('version') }} for {{ pillar.tier }}\n",
	"broken.sls": "broken: test.{{ 'fail' if grains.id == 'ca' else 'succeed' }}_without_changes\n",
	"orch/deploy.sls": `
heard:
  salt.wait_for_event: [{name: shop/bell}, {id_list: [web01]}, {timeout: 300}, {parallel: True}]
announce:
  salt.function: [{name: test.echo}, {tgt: 'web01,ca'}, {tgt_type: list}, {arg: ['{{ pillar.version }} from {{ pillar.tier }}']}, {require: [{salt: roll}]}]
roll:
  salt.state: [{tgt: [web01, ca]}, {tgt_type: list}, {sls: app}, {batch: 1}, {pillar: {version: {{ pillar.version }}}}]
canary:
  salt.function: [{name: test.true}, {tgt: 'G@role:web'}, {tgt_type: compound}, {subset: 1}, {onchanges: [{salt: roll}]}]
rollback:
  salt.function: [{name: test.false}, {tgt: web01}, {onfail: [{salt: roll}]}]
tolerated:
  salt.state: [{tgt: ca}, {sls: broken}, {fail_minions: [ca]}]
price:
  salt.runner: [{name: shop.price}, {item: tea}, {count: 2}]
keys:
  salt.wheel: [{name: key.list}, {match: accepted}]
ring:
  salt.function: [{name: event.send}, {tgt: web01}, {arg: [shop/bell]}]
`,
	"orch/fail.sls": `
absent:
  salt.state: [{tgt: gone}, {sls: app}, {timeout: 1}, {expect_minions: True}, {parallel: True}]
broken:
  salt.state: [{tgt: ca}, {sls: broken}]
after:
  salt.function: [{name: test.ping}, {tgt: web01}, {require: [{salt: broken}]}]
nobody:
  salt.function: [{name: test.ping}, {tgt: 'db*'}]
`,
}

// A shopRun is a command of salt-run's, and what came of it.
type shopRun struct {
	args []string
	lab.Result
}

var (
	shopTimes = regexp.MustCompile(`(?m)(Started|Duration|run time): .*$|seen in [\d.]+ seconds|\d{20}|\d{4}-\d\d-\d\dT\S+`)
	shopLists = regexp.MustCompile(`ca, web01`)
)

// comparable returns the exit status and the output, less what differs from run to run: times, jids, the order in which
// minions return, and the frames of a traceback.
func (r shopRun) comparable() string {
	text := shopLists.ReplaceAllString(shopTimes.ReplaceAllString(r.Stdout, "_"), "web01, ca")
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.HasPrefix(line, "No minions matched") || strings.Contains(text, "Traceback") && strings.HasPrefix(line, " ")
	})
	slices.Sort(lines)
	return fmt.Sprintf("exit status %d\n%s", r.Code, strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n"))
}

// A shop has two stock minions, which stay running while their master changes.
type shop struct {
	keys string // a folder
	// runner and job are the master's salt-run and salt.
	runner func(args ...string) *exec.Cmd
	job    func(args ...string) *value.Map
}

// runAll runs every orchestration and runner.
func (s *shop) runAll(t *testing.T) (runs []shopRun) {
	for _, args := range [][]string{
		{"state.orchestrate", "orch.deploy", "pillar={version: 2}"},
		{"state.orchestrate", "orch.deploy", "pillar={version: 3}", "test=True"},
		{"state.orchestrate", "orch.fail"},
		{"state.orchestrate", "orch.missing", "--out=json"},
		{"shop.census", "web01"},
		{"shop.crash"},
	} {
		runs = append(runs, shopRun{args, lab.Run(t, s.runner(args...))})
	}
	return runs
}

// wantSigning has the CA check its policies, whose compound targets need a runner on the master.
func (s *shop) wantSigning(t *testing.T) {
	request := func(policy string) string {
		return value.Str(s.job("web01", "x509.create_certificate", "ca_server=ca", "signing_policy="+policy,
			"private_key="+s.keys+"/web.key", "CN=web01").Get("web01"))
	}
	var text string
	lab.Eventually(t, "an answer within the 5 seconds that x509 waits", func() bool {
		text = request("web")
		return !strings.Contains(text, "did not respond")
	})
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		t.Fatalf("got %s", text)
	}
	if cert, err := x509.ParseCertificate(block.Bytes); err != nil || cert.Issuer.CommonName != "Shop CA" {
		t.Errorf("got %v, %v", cert, err)
	}
	lab.Eventually(t, "the refusal of a policy that is for others", func() bool { return strings.Contains(request("db"), "not permitted") })
	wantValue(t, "the id that a runner sees", s.job("ca", "publish.runner", "shop.whoami").Get("ca"), `"ca"`)
}

func TestAShopWithItsOwnPythonIsImportedWhole(t *testing.T) {
	t.Parallel()
	stack := lab.WriteTree(t, lab.Dir(t), shopPillar)
	stock := lab.NewMaster(t, lab.MasterOptions{Transport: "zeromq", Files: shopFiles, Config: map[string]any{
		// To publish for a minion, one of Salt's workers asks another.
		"worker_threads": 3, "worker_pools": map[string]any{"default": map[string]any{"worker_count": 3, "commands": []string{"*"}}},
		"extension_modules": "/srv/modules", "pillar_roots": map[string]any{"base": []string{stack}}, "gather_job_timeout": 3,
		"ext_pillar": []any{map[string]any{"inventory": map[string]any{"site": "ams"}}, map[string]any{"stack": stack + "/stack/stack.cfg"}},
		"peer":       map[string]any{".*": []string{"x509.sign_remote_certificate"}},
		"peer_run":   map[string]any{"ca": []string{"match.compound_matches", "shop.whoami"}},
	}})
	lab.WriteTree(t, filepath.Join(stock.Dir, "srv/modules"), shopModules) // Salt takes the path as inside root_dir
	stock.Start()
	s := startShop(t, stock)
	wantPillars := s.job("-L", "ca,web01", "pillar.items", "unmask=True")
	wantValue(t, "Salt's pillar", wantPillars.Get("web01"), `{"ports": [8000, 8001, 8002], "tea": {"item": "tea", "total": 3}, "tier": "front",
		"inventory": {"site": "ams", "rack": 5, "tier": "front", "kernel": "Linux"}, "stacked": "web01 in ams"}`)
	s.wantSigning(t)
	wantRuns := s.runAll(t)
	if codes := fmt.Sprint(wantRuns[0].Code, wantRuns[2].Code, wantRuns[4].Code); codes != "0 1 3" {
		t.Errorf("under Salt, the shop gives %+v", wantRuns)
	}
	stock.Stop()

	ours := &strait{t: t, Dir: lab.Dir(t), Addr: stock.Addr}
	ours.Config = filepath.Join(ours.Dir, "master.toml")
	move := ours.command("import", "--tenant", "acme", stock.ConfigDir)
	move.Env = append(os.Environ(), "PATH="+filepath.Dir(stock.Command("salt-run").Path)+":"+os.Getenv("PATH"))
	lab.Output(t, move)
	imported := regexp.MustCompile(`(?m)^salt_python = .*$`).ReplaceAllString(lab.ReadFile(t, ours.Config), "")
	s.runner = func(args ...string) *exec.Cmd { return ours.command(append([]string{"runner"}, args...)...) }
	s.job = func(args ...string) *value.Map { return ours.job("acme", args...) }
	for _, release := range []string{"3006.30", "3008.6"} {
		ours.write(map[string]string{"master.toml": fmt.Sprintf("salt_python = %q\n%s", lab.Salt(t, release, "python").Path, imported)})
		ours.start()
		ours.awaitPing("acme", "ca")
		ours.awaitPing("acme", "web01")
		t.Run("the worker has "+release, func(t *testing.T) {
			wantValue(t, "the pillars", s.job("-L", "ca,web01", "pillar.items", "unmask=True"), string(value.JSON(wantPillars)))
			s.wantSigning(t)
			runs := s.runAll(t)
			for i, got := range runs {
				if want := wantRuns[i]; got.comparable() != want.comparable() {
					t.Errorf("%v gives %d:\n%s%s\nand under Salt %d:\n%s", got.args, got.Code, got.Stdout, got.Stderr, want.Code, want.Stdout)
				}
			}
			wantSteps(t, runs[0].Stderr, "succeeded roll", "succeeded announce", "succeeded canary", "succeeded rollback", "succeeded tolerated",
				"succeeded price", "succeeded keys", "succeeded ring", "succeeded heard")
			wantSteps(t, runs[2].Stderr, "failed absent", "failed broken", "failed after", "failed nobody")
		})
		ours.Stop()
	}
}

// wantSteps compares the steps that a command has printed, in any order.
func wantSteps(t *testing.T, printed string, want ...string) {
	t.Helper()
	var got []string
	for _, found := range regexp.MustCompile(`(?m)^(\w+) +(\S+) \(\w+\.\w+, `).FindAllStringSubmatch(printed, -1) {
		got = append(got, found[1]+" "+found[2])
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the steps are %q, want %q, in:\n%s", got, want, printed)
	}
}

func startShop(t *testing.T, stock *lab.Master) *shop {
	caKey, _ := lab.KeyPair(t)
	webKey, gonePublic := lab.KeyPair(t)
	s := &shop{
		keys:   lab.WriteTree(t, lab.Dir(t), map[string]string{"ca.key": caKey, "web.key": webKey}),
		runner: func(args ...string) *exec.Cmd { return stock.Command("salt-run", args...) },
		job: func(args ...string) *value.Map {
			returns := &value.Map{} // without --static, for which Salt pings first
			result := stock.Salt(append([]string{"--out=json", "--out-indent=-1"}, args...)...)
			for line := range strings.Lines(result.Stdout) {
				returns.Update(parseMap(t, line, result.Stderr))
			}
			return returns
		},
	}
	policy := func(minions string) []any {
		return []any{map[string]any{"minions": minions}, map[string]any{"signing_private_key": s.keys + "/ca.key"}, map[string]any{"signing_cert": s.keys + "/ca.crt"}}
	}
	stock.Accept("gone", gonePublic)
	var minions []*lab.Minion
	for id, role := range map[string]string{"ca": "ca", "web01": "web"} {
		m := lab.NewMinion(t, lab.MinionOptions{ID: id, Master: stock.Addr, Transport: "zeromq", Grains: map[string]any{"role": role}, Config: map[string]any{
			"publish_port":          netip.MustParseAddrPort(stock.PublishAddr).Port(),
			"x509_signing_policies": map[string]any{"web": policy("G@role:web"), "db": policy("G@role:db")},
		}})
		stock.Accept(id, m.PublicKey())
		m.Start()
		minions = append(minions, m)
	}
	for _, m := range minions {
		m.WaitReady()
	}
	stock.Until("hear from both minions", func() bool { // a job is lost on a minion that has yet to subscribe
		return strings.Count(stock.Salt("--out=txt", "-t", "15", "-L", "ca,web01", "mine.send", "me", "mine_function=grains.get", "id").Stdout, ": True") == 2
	})
	s.job("ca", "x509.create_certificate", "path="+s.keys+"/ca.crt", "signing_private_key="+s.keys+"/ca.key", "CN=Shop CA")
	return s
}
