//go:build e2e

package e2e

import (
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/lab"
)

// minionCommand runs cmd/minion with the file minion.yaml in dir.
func minionCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	return exec.Command(lab.Build(t, "minion"), append([]string{"--config", filepath.Join(dir, "minion.yaml")}, args...)...)
}

func minionWants(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}

func minionKey(t *testing.T) (key *rsa.PrivateKey, private, public string) {
	private, public = lab.KeyPair(t)
	key, err := auth.ParsePrivateKey([]byte(private))
	if err != nil {
		t.Fatal(err)
	}
	return key, private, strings.TrimSpace(public)
}

// minionJobs has a stock master run each job, a function and its arguments, on
// the given minions. It returns, for each job, every minion's ret and retcode.
func minionJobs(t *testing.T, release string, master *lab.Master, ids []string, jobs [][]any) []map[string]map[string]any {
	const script = `
import json, sys, salt.client
ids, jobs = json.load(sys.stdin)
client = salt.client.get_local_client(sys.argv[1])
json.dump([client.cmd(ids, job[0], job[1:], tgt_type="list", timeout=20, full_return=True) for job in jobs], sys.stdout, default=repr)
`
	input, _ := json.Marshal([]any{ids, jobs})
	var returns []map[string]map[string]any
	output := lab.Python(t, release, script, string(input), filepath.Join(master.ConfigDir, "master"))
	if err := json.Unmarshal([]byte(output), &returns); err != nil {
		t.Fatalf("%v in %s", err, output)
	}
	return returns
}

// Releases differ in whether they trim the key that they send and the one that they sign.
func TestAgentVerifiesStockMastersHoweverTheirKeyEnds(t *testing.T) {
	for _, c := range []struct {
		release, ending string
		signedOffline   bool // over the text with a newline, whatever is sent
	}{
		{lab.Oldest, "", false},
		{lab.Oldest, "\n", false},
		{lab.Latest, "\n", false},
		{lab.Latest, "", true},
	} {
		t.Run(fmt.Sprintf("%s %q offline=%v", c.release, c.ending, c.signedOffline), func(t *testing.T) {
			t.Parallel()
			_, private, public := minionKey(t)
			signer, signerPrivate, signerPublic := minionKey(t)
			signature, _ := auth.Suite(0).Sign(signer, []byte(public+"\n"))
			master := lab.StartMaster(t, lab.MasterOptions{
				Release: c.release,
				Files:   map[string]string{"motd": "hello"},
				Pillar:  map[string]string{"top.sls": "base: {'*': [p]}", "p.sls": "os: {{ grains.kernel }}"},
				Config: map[string]any{
					"auto_accept": true, "master_sign_pubkey": true, "master_use_pubkey_signature": c.signedOffline,
					"sign_pub_messages": true, "require_minion_sign_messages": true, "drop_messages_signature_fail": true,
					"master_pubkey_signature": "master_pubkey_signature",
					"signing_algorithm":       "PKCS1v15-SHA1", // without it, 3008.6 fails on any signed return
				},
				PKI: map[string]string{
					"master.pem": private, "master.pub": public + c.ending, "master_sign.pem": signerPrivate, "master_sign.pub": signerPublic + c.ending,
					"master_pubkey_signature": base64.StdEncoding.EncodeToString(signature) + "\n",
				},
			})
			// With no publish_port, the agent must find out that the request port does not publish.
			dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
				"pki/master_sign.pub": signerPublic + c.ending,
				"minion.yaml": "id: agent\nssl: false\nmaster: " + master.Addr + "\nverify_master_pubkey_sign: True\nalways_verify_signature: True\n" +
					"sign_pub_messages: True\nminion_sign_messages: True\nminion_sign_fileserver_messages: True\nrecon_default: 100",
			})
			agent := lab.Start(t, minionCommand(t, dir, "serve"))
			agent.WaitFor("a stock master needs publish_port")
			agent.WaitForCount("ready for jobs", 2)
			jobs := [][]any{{"test.ping"}, {"pillar.get", "os"}, {"cp.get_file_str", "salt://motd"}}
			for i, got := range minionJobs(t, c.release, master, []string{"agent"}, jobs) {
				if want := []any{true, "Linux", "hello"}[i]; got["agent"]["ret"] != want {
					t.Errorf("%v gave %v", jobs[i], got)
				}
			}

			for _, cached := range []string{public, public + "\n", strings.ReplaceAll(public+"\n", "\n", "\r\n")} {
				lab.WriteTree(t, dir, map[string]string{"pki/minion_master.pub": cached})
				minionWants(t, lab.Output(t, minionCommand(t, dir, "call", "pillar.get", "os")), "local:\n    Linux\n")
			}
			lab.WriteTree(t, dir, map[string]string{"pki/master_sign.pub": public})
			minionWants(t, lab.Run(t, minionCommand(t, dir, "call", "test.ping")).Stderr, "not signed by our signing key")
		})
	}
}

func TestAgentAnswersAsAStockMinionDoes(t *testing.T) {
	t.Parallel()
	master := lab.StartMaster(t, lab.MasterOptions{
		Config: map[string]any{"auto_accept": true, "file_buffer_size": 1000},
		Files:  map[string]string{"a/motd": "one\r\ntwo\n", "a/empty": "", "big": strings.Repeat("0123456789", 550)},
		Pillar: map[string]string{"top.sls": "base: {'*': [p]}", "p.sls": "db: {port: 5432, hosts: [a, b]}\nstage: prod"},
	})
	grains := map[string]any{"roles": []string{"web"}, "app": map[string]any{"name": "shop"}}
	stock := lab.StartMinion(t, lab.MinionOptions{ID: "stock", Master: master.Addr, Grains: grains})
	settings, _ := json.Marshal(map[string]any{"id": "agent", "master": master.Addr, "ssl": false, "publish_port_shared": false, "grains": grains})
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{"minion.yaml": string(settings)})
	agent := lab.Start(t, minionCommand(t, dir, "serve"))
	agent.WaitFor("ready for jobs")
	stock.WaitReady()
	both := []string{"stock", "agent"}
	lab.Eventually(t, "the stock minion to subscribe", func() bool { return master.Salt("stock", "test.ping").Code == 0 })

	// Each line is a function and its arguments, in JSON.
	var jobs [][]any
	for line := range strings.Lines(strings.ReplaceAll(minionCalls, "DIR", dir)) {
		var job []any
		if err := json.Unmarshal([]byte("["+line+"]"), &job); err != nil {
			t.Fatal(line, err)
		}
		jobs = append(jobs, job)
	}
	var returns []map[string]map[string]any
	for some := range slices.Chunk(jobs, 25) { // each within the lab's timeout
		returns = append(returns, minionJobs(t, lab.Latest, master, both, some)...)
	}
	for i, got := range returns {
		for _, id := range both {
			delete(got[id], "out") // only ever "nested", which is the default
			if all, ok := got[id]["ret"].(map[string]any); ok && jobs[i][0] == "cmd.run_all" {
				delete(all, "pid")
			}
		}
		if got["stock"] == nil || !reflect.DeepEqual(got["agent"], got["stock"]) {
			t.Errorf("%v\nagent: %v\nstock: %v", jobs[i], got["agent"], got["stock"])
		}
	}

	jid := master.Salt("--async", "agent", "cmd.run", "sleep 600").Stdout
	jid = strings.TrimSpace(jid[strings.LastIndex(jid, " "):])
	got := minionJobs(t, lab.Latest, master, both[1:], [][]any{{"saltutil.find_job", jid}, {"saltutil.kill_job", jid}, {"saltutil.find_job", jid}})
	minionWants(t, fmt.Sprint(got), "fun:cmd.run", "Signal 9 sent to job "+jid, "ret:map[]")

	master.Kill()
	master.Start()
	agent.WaitForCount("ready for jobs", 2)
	minionWants(t, master.Salt("-G", "roles:web", "-t", "5", "test.echo", "back").Stdout, "agent:\n    back")
}

const minionCalls = `"test.ping"
"test.false"
"test.echo", {"result": false}
"test.echo", "text=007"
"test.ping", "x=1"
"test.retcode", 7
"test.arg_clean", 1, "a", {"__kwarg__": true, "k": [1.5, null]}
"test.cross_test", "test.echo", ["x"]
"test.try", "no.such"
"no.such"
["test.ping", "test.retcode", "cmd.run"], [], [2], ["echo hi"]
"grains.item", "os", "os_family", "osfullname", "osrelease", "osrelease_info", "osmajorrelease", "osfinger", "oscodename", "osarch"
"grains.item", "kernel", "kernelrelease", "cpuarch", "mem_total", "host", "nodename", "localhost", "shell", "uid", "username", "ipv4", "ip4_interfaces", "master"
"grains.item", "app:name", "roles:0", "nope", "default=3"
"grains.get", "app/name", "delimiter=/"
"grains.get", "nope"
"grains.has_value", "app:name"
"grains.equals", "app:name", "shop"
"grains.filter_by", {"w*": {"a": {"x": 1}}, "all": {"a": {"y": 2}}}, "roles", {"b": 3}, "base=all"
"grains.setval", "n", 1, "refresh_pillar=False"
"grains.set", "n", 1
"grains.set", "n", [2]
"grains.set", "n:deep", 2
"grains.set", "m:a:b", 2
"grains.append", "l", "x"
"grains.append", "l", "x"
"grains.append", "n", "x"
"grains.remove", "l", "y"
"grains.remove", "l", "x"
"grains.delval", "n"
"grains.delkey", "m"
"grains.delkey", "m", "force=True"
"pillar.raw", "db"
"pillar.raw", "nope"
"pillar.items", "unmask=True", {"__kwarg__": true, "pillar": {"extra": 1}}
"pillar.item", "db:port", "nope", "unmask=True"
"pillar.get", "db", {"user": "me", "hosts": ["c"]}, "merge=True", "merge_nested_lists=True", "unmask=True"
"pillar.get", "db:hosts", ["b", "c"], "merge=True", "unmask=True"
"pillar.keys", "db"
"pillar.ls"
"pillar.obfuscate", "unmask=True"
"pillar.filter_by", {"prod": 1, "default": 2}, "stage"
"cmd.run", "echo out; echo err >&2; exit 3"
"cmd.run", "echo $A; pwd; echo $LC_TIME", "env={A: 1}", "cwd=/tmp"
"cmd.run", "cat", "stdin=a\\nb", "rstrip=False"
"cmd.run", "echo 'a  b' $HOME", "python_shell=False"
"cmd.run", "umask; id -un", "umask=077", "runas=nobody", "cwd=/"
"cmd.run", "exit 2", "ignore_retcode=True"
"cmd.run", "echo no; exit 2", "raise_err=True"
"cmd.run", "pwd", "cwd=/no/such"
"cmd.run_all", "echo out; echo err >&2; exit 3"
"cmd.run_all", "echo err >&2; exit 3", "success_retcodes=[3]", "redirect_stderr=True"
"cmd.run_all", "kill -9 $$"
"cmd.retcode", "exit 4"
"cp.list_master"
"cp.list_master", "prefix=a/"
"cp.list_master_dirs"
"cp.get_file_str", "salt://a/motd"
"cp.get_file_str", "salt://a/empty"
"cp.get_file_str", "salt://big"
"cp.get_file_str", "salt://nope"
"cp.get_file", "salt://big", "DIR/new/", "makedirs=True"
"cp.get_file", "salt://big", "DIR/absent/big"
"cp.get_file", "salt://nope", "DIR/nope"
"saltutil.refresh_pillar"
"saltutil.find_job", "20200101000000000000"
"saltutil.kill_job", "20200101000000000000"
"sys.list_functions", "cp.get_file*r"
`
