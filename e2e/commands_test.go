//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
)

var commandFiles = map[string]string{
	"top.sls":  "base:\n  '*': [fine]\n",
	"fine.sls": "calm:\n  test.succeed_without_changes\nbusy:\n  test.succeed_with_changes\n",
	"sad.sls":  "calm:\n  test.succeed_without_changes\nbroken:\n  test.fail_without_changes\n",
}

var commandPillar = map[string]string{
	"top.sls":    "base:\n  '*': [common]\n  'role:db':\n    - match: grain\n    - db\n",
	"common.sls": "site: north\nports: [80, 443]\n",
	"db.sls":     "tier: data\n",
}

// A commandLine is typed at a shell in which salt, salt-key and salt-run are Salt's, and then ours.
type commandLine struct {
	text    string
	inTurns bool // minions answer in any order, so the order of the lines does not count
}

// inScratch starts a command line that works in a new folder, $d.
const inScratch = `d=$(mktemp -d -p "$PWD"); cd $d; `

var commandLines = []commandLine{
	{text: `salt-key -L`},
	{text: `salt-key`},
	{text: `salt-key -l accepted --out=json`},
	{text: `salt-key -l pre`},
	{text: `salt-key -L --out=yaml`},
	{text: `salt-key -L --force-color`},
	{text: `salt-key -f 'web*'`},
	{text: `salt-key -p web01,db01`},
	{text: `salt-key -a nobody`},
	{text: `salt-key -r nobody --include-all --include-denied`},
	{text: `echo n | salt-key -a 'new*'`},
	{text: `echo | salt-key -d new1`},
	{text: `echo | salt-key -r new1`},
	{text: `salt-key -y -a 'new*' --include-rejected`},
	{text: `salt-key -y -d 'new*'`},
	{text: `salt-key -l all --out=json`},

	{text: `salt '*' test.ping`, inTurns: true},
	{text: `salt web01 test.ping --out=json`},
	{text: `salt web01 test.ping --out=json --out-indent=-1`},
	{text: `salt web01 test.ping --force-color`},
	{text: `salt '*' test.ping --out=txt`, inTurns: true},
	{text: `salt '*' test.ping --static`},
	{text: `salt web01 pillar.items -s --out=yaml`},
	{text: `salt -E 'w.b\d+' test.echo hello`},
	{text: `salt -L 'web01, db01' test.true -s`},
	{text: `salt -G role:db test.ping`},
	{text: `salt -G 'role|db' --delimiter '|' test.ping`},
	{text: `salt -P 'role:(db|cache)' test.ping`},
	{text: `salt -I tier:data test.ping`},
	{text: `salt -J 'tier:d.*' test.ping`},
	{text: `salt -N fronts test.ping`},
	{text: `salt -C '* and not G@role:db' test.ping`},
	{text: `salt -S 127.0.0.0/8 test.ping -s`},
	{text: `salt 'none*' test.ping`},
	{text: `salt 'none*' test.ping --out=json`},
	{text: `salt 'none*' test.ping -s`},
	{text: `salt 'none*' test.ping -b 1`},
	{text: `salt 'none*' test.ping --async`},
	{text: `salt 'w*' --preview-target`},
	{text: `salt 'none*' --preview-target`},
	{text: `salt web01 test.arg_clean 1 1.5 true '[a, 2]' 'k={1: b}' 010 'a b' n=None --out=raw`},
	{text: `salt web01 test.arg_clean n=1 m=2 --no-parse=n --out=json`},
	{text: `salt web01 test.sleep 3 -t 1`},
	{text: `salt-run jobs.list_jobs search_function=test.sleep --out=json`}, // Salt cannot search once it has a compound job
	{text: `salt-run jobs.last_run function=test.sleep --out=json`},
	{text: `salt web01 test.echo,test.ping hi ,`},
	{text: `salt web01 test.echo,test.ping hi`},
	{text: `salt web01 test.false,test.retcode , 3`},
	{text: `salt web01 test.false`},
	{text: `salt web01 cmd.run 'echo out; exit 3' python_shell=True`},
	{text: `salt web01 cmd.run 'exit 3' python_shell=True -s`},
	{text: `salt web01 no.such`},
	{text: `salt web01 test.ping -v`},
	{text: `salt web01 test.ping --show-jid`},
	{text: `salt web01 test.ping --async`},
	{text: `salt db01 test.retcode 2 --summary -v`},
	{text: `salt 'w*' test.ping --subset 1`},
	{text: `salt '*' test.ping -b 1`, inTurns: true},
	{text: `salt '*' test.retcode 4 -b 50% --out=json`, inTurns: true},
	{text: `salt '*' test.ping --batch-safe-limit 2 --batch-safe-size 1`, inTurns: true},
	{text: `salt web01 state.apply fine -b 1`},
	{text: `salt web01 -d test.ping`},
	{text: `salt web01 state.apply`},
	{text: `salt web01 state.apply sad --state-output=mixed`},
	{text: `salt web01 state.apply fine -s --state-verbose=False`},
	{text: `salt web01 state.apply missing`},
	{text: `salt web01 state.apply sad --state-output=full`},
	{text: `salt web01 test.ping --out-file=out.txt && cat out.txt`},
	{text: `salt db01 mine.send test.echo mined`},

	{text: `salt-run manage.up`},
	{text: `salt-run manage.down --out=json`},
	{text: `salt-run manage.status tgt='web*'`},
	{text: `salt-run manage.versions`},
	{text: `salt-run fileserver.envs`},
	{text: `salt-run fileserver.file_list`},
	{text: `salt-run fileserver.update`},
	{text: `salt-run pillar.show_pillar db01`},
	{text: `salt-run pillar.show_top db01`},
	{text: `salt-run mine.get '*' test.echo`},
	{text: `salt-run cache.grains db01 | grep -A1 ' role:'`},
	{text: `salt-run jobs.active`},
	{text: `salt-run jobs.lookup_jid 20200101000000000000`},
	{text: `salt-run jobs.list_job 20200101000000000000 --out=json`},
	{text: `j=$(salt web01 state.apply fine --show-jid | sed -n 's/^jid: //p'); salt-run jobs.lookup_jid $j`},
	{text: `j=$(salt web01 test.echo x --show-jid | sed -n 's/^jid: //p'); salt-run jobs.list_job $j --out=json`},
	{text: `salt-run cache.pillar db01 --out=yaml`},
	{text: `salt-run cache.mine '*'`},
	{text: `salt-run cache.clear_mine_func db01 clear_mine_func_flag=test.echo; salt-run cache.mine db01 --out=json`},
	{text: `salt-run event.send my/tag '{a: 1}'`},
	{text: `salt-run fileserver.clear_cache`},
	{text: `salt-run saltutil.sync_all --out=json`},

	{text: `salt web01 test.ping -G -E`},
	{text: inScratch + `echo é >motd; mkdir to; salt-cp -G role:db motd $d/to | sed "s|$d||"; cat to/motd`},
	{text: inScratch + `mkdir -p site/{empty,sub}; head -c 6000 /dev/urandom >site/sub/blob; chmod 750 site/sub/blob
		salt-cp -C web01 site $d/to | sed "s|$d||"; diff -r site to/site && stat -c %a to/site/sub/blob`},
}

// Run against a master whose minion db01 has just been stopped.
var commandLinesWithOneDown = []commandLine{
	{text: `salt '*' test.ping -t 1 --summary | sed -E '/^    (The minions may|salt-run jobs|$)/d; s/\[(No response|Not connected)\]//'; exit ${PIPESTATUS[0]}`},
	{text: `salt '*' test.ping -t 1 --out=json -s`},
	{text: `salt '*' test.ping -t 1 -b 1`},
	{text: `salt-run manage.status timeout=1`},
}

// These must print "same" at our master. Salt's cannot judge them: its fingerprints are not its minions', and a minion
// that publishes blocks its only worker.
var commandLinesForUs = []commandLine{
	{text: inScratch + `printf 'ab' >a; : >b; head -c 600000 /dev/urandom >c; salt-cp -Cn web01 a b c $d/to >/dev/null &&
		cmp a to/a && cmp b to/b && cmp c to/c && echo same`},
	{text: `salt-cp -C web01 master.toml /dev/null/x >/dev/null; [ $? = 1 ] && echo same`},
	{text: `salt-run mine.update web01 'mine_functions={test.echo: [same]}' >/dev/null; salt-run mine.get web01 test.echo`},
	{text: `f=$(salt web01 key.finger --out=txt | cut -d ' ' -f 2); salt-key -f web01 | grep -qx "web01:  $f" && echo same`},
	{text: `salt web01 publish.publish db01 test.echo same timeout=60 --out=json | grep '"db01"'`},
	{text: `salt web01 publish.publish db01 cmd.run id --out=txt | grep -qx 'web01: {}' && echo same`},
}

// commandNoise is what may differ: job ids, times and durations. So do fingerprints, which Salt 3008.6's salt-key takes
// otherwise than its minions do.
var commandNoise = regexp.MustCompile(`([0-9a-f]{2}:){31}[0-9a-f]{2}|\b20\d{18}\b|\d\d:\d\d:\d\d\.\d+| +\d+(\.\d+)? m?s\b`)

// typeCommands runs each line in a shell whose Salt commands are those in bin, reading the configuration in folder.
func typeCommands(t *testing.T, lines []commandLine, bin, folder string) (outputs []string) {
	t.Helper()
	prelude := ""
	for _, name := range []string{"salt", "salt-cp", "salt-key", "salt-run"} {
		prelude += fmt.Sprintf("%s() { %q -c %q \"$@\"; }\n", name, filepath.Join(bin, name), folder)
	}
	for _, line := range lines {
		shell := exec.Command("bash", "-c", prelude+line.text)
		shell.Dir = folder
		result := lab.Run(t, shell)
		output := strings.Split(commandNoise.ReplaceAllString(result.Stdout, "…"), "\n")
		if line.inTurns {
			slices.Sort(output)
		}
		for remark := range strings.Lines(result.Stderr) {
			if strings.HasPrefix(remark, "ERROR: ") || strings.HasPrefix(remark, "Cannot ") {
				output = append(output, "stderr: "+remark)
			}
		}
		outputs = append(outputs, fmt.Sprintf("%s\nexit status %d", strings.Join(output, "\n"), result.Code))
	}
	return outputs
}

func compareCommands(t *testing.T, lines []commandLine, salt, ours []string) {
	t.Helper()
	for i, line := range lines {
		if salt[i] != ours[i] {
			t.Errorf("%s\n--- Salt:\n%s\n--- ours:\n%s", line.text, salt[i], ours[i])
		}
	}
}

// TestCommandLinesMatchSalt has the same two minions serve a stock master and then ours, which takes over its keys.
func TestCommandLinesMatchSalt(t *testing.T) {
	apiSettings := saltAPISettings(t)
	stock := lab.NewMaster(t, lab.MasterOptions{Files: commandFiles, Pillar: commandPillar, Config: with(apiSettings, map[string]any{
		"nodegroups": map[string]any{"fronts": "web*"}, "peer": map[string]any{"web01": []string{"test.echo"}}, "gather_job_timeout": 4,
		"state_output": "changes",
	})})
	var minions []*lab.Minion
	for id, role := range map[string]string{"web01": "front", "db01": "db"} {
		minion := lab.NewMinion(t, lab.MinionOptions{ID: id, Master: stock.Addr, Grains: map[string]any{"role": role}})
		stock.Accept(id, strings.TrimSpace(minion.PublicKey()))
		minions = append(minions, minion)
	}
	slices.SortFunc(minions, func(a, b *lab.Minion) int { return strings.Compare(a.ID, b.ID) })
	for _, id := range []string{"new1", "New2"} {
		_, public := lab.KeyPair(t)
		lab.WriteTree(t, stock.PKIDir, map[string]string{"minions_pre/" + id: public})
	}

	ours := &strait{t: t, Dir: lab.Dir(t), Addr: stock.Addr}
	ours.Config = filepath.Join(ours.Dir, "master.toml")
	ours.must("import", "--tenant", "acme", "--without", "external_auth,netapi_enable_clients", stock.ConfigDir)
	for _, name := range []string{"salt", "salt-cp", "salt-key", "salt-run"} {
		if err := os.Symlink(lab.Build(t, "master"), filepath.Join(ours.Dir, name)); err != nil {
			t.Fatal(err)
		}
	}

	api := saltAPIAddr(apiSettings) // import gives it to ours too
	session := func(bin, folder string) (up, overAPI, down []string) {
		for _, minion := range minions {
			minion.Start()
		}
		lab.Eventually(t, "both minions to answer", func() bool {
			return strings.Count(typeCommands(t, []commandLine{{text: `salt '*' test.ping`}}, bin, folder)[0], "True") == 2
		})
		up, overAPI = typeCommands(t, commandLines, bin, folder), callSaltAPI(t, api)
		if bin == ours.Dir {
			for i, output := range typeCommands(t, commandLinesForUs, bin, folder) {
				if !strings.Contains(output, "same") {
					t.Errorf("%s\n%s", commandLinesForUs[i].text, output)
				}
			}
		}
		minions[0].Kill()
		down = typeCommands(t, commandLinesWithOneDown, bin, folder)
		minions[1].Kill()
		return up, overAPI, down
	}
	stock.Start()
	saltAPI := lab.Start(t, stock.Command("salt-api"))
	saltAPI.WaitListening(api)
	saltUp, saltOverAPI, saltDown := session(filepath.Dir(stock.Command("salt").Path), stock.ConfigDir)
	saltAPI.Kill()
	stock.Kill()
	ours.start()
	addAPIUsers(ours)
	ourUp, ourOverAPI, ourDown := session(ours.Dir, ours.Dir)

	compareCommands(t, commandLines, saltUp, ourUp)
	compareCommands(t, commandLinesWithOneDown, saltDown, ourDown)
	compareCommands(t, saltAPICalls, saltOverAPI, ourOverAPI)
}
