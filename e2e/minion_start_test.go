//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"strait/internal/lab"
)

// machineSetup gives a namespace files of its own wherever a join writes, and covers the real systemctl with the stand-in.
const machineSetup = `
for dir in /etc /usr/local; do
	layer=$1/$(basename $dir)
	mkdir $layer && mount -t tmpfs layer $layer && mkdir -m 755 $layer/upper $layer/work
	mount -t overlay overlay -o lowerdir=$dir,upperdir=$layer/upper,workdir=$layer/work $dir
done
mount --bind $2 /usr/bin/systemctl
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs -o mode=755 log /var/log
mkdir -p /run/systemd/system /run/units
echo 127.0.0.1 localhost $(hostname) >/etc/hosts
ip link set lo up
echo ready
exec sleep 3600`

// A machine has a network and mounts of its own, and no init: testdata/systemctl runs its services.
type machine struct {
	t      *testing.T
	prefix []string
	root   string // its files, as seen from outside
}

func newMachine(t *testing.T) machine {
	standIn := filepath.Join(lab.Root(t), "e2e/testdata/systemctl")
	holder := lab.Start(t, exec.Command(lab.Program(t, "unshare", "util-linux"), "--mount", "--net", "--propagation=private",
		"sh", "-ec", "PATH=$PATH:/usr/sbin"+machineSetup, "-", lab.Dir(t), standIn))
	holder.WaitFor("ready\n")
	pid := strconv.Itoa(holder.Pid())
	return machine{t, []string{"nsenter", "--mount", "--net", "--target", pid, "env", "PATH=/usr/sbin:/usr/bin"}, "/proc/" + pid + "/root"}
}

func (m machine) command(args ...string) *exec.Cmd {
	return exec.Command(m.prefix[0], slices.Concat(m.prefix[1:], args)...)
}

func (m machine) run(script string) lab.Result { return lab.Run(m.t, m.command("sh", "-c", script)) }

func (m machine) must(script string) string {
	m.t.Helper()
	return lab.Output(m.t, m.command("sh", "-ec", script))
}

// serve starts a master on the machine's loopback. PORT in its settings is its port.
func (m machine) serve(settings string, files map[string]string) *strait {
	s := newStrait(m.t, "", files)
	s.configure(strings.ReplaceAll(settings, "PORT", strings.TrimPrefix(s.Addr, "127.0.0.1:")))
	s.Process = lab.Start(m.t, m.command(s.command("serve").Args...))
	s.WaitFor("serving")
	return s
}

// servedMinion is where serveMinions keeps the program, in the master's folder.
const servedMinion = "minions/linux-" + runtime.GOARCH + "/strait-minion"

// serveMinions starts a master that only the proxy can find, and that serves the minion's program.
func (m machine) serveMinions() *strait {
	return m.serve("domain = \"salt.test\"\npublic_port = PORT\n[api]\nminion_binaries = \"minions\"\n[tenant.acme]\n",
		map[string]string{servedMinion: lab.ReadFile(m.t, lab.Build(m.t, "minion"))})
}

// paste runs a line that has to end with the first ping.
func (m machine) paste(line string) {
	m.t.Helper()
	pasted := lab.Start(m.t, m.command("sh", "-c", line))
	if status := pasted.Wait(); status != 0 || !strings.Contains(pasted.Log(), "web01 answered the master's ping") {
		m.t.Fatalf("the line ended with %d", status)
	}
	m.t.Log("the relay's memory:", strings.Fields(m.must("grep -E 'VmRSS|RssAnon' /proc/$(cat /run/units/strait-relay.pid)/status")))
}

// installSalt gives the machine a running stock minion, web01, and returns the master that it answers.
func (m machine) installSalt(release, transport string) (old *strait) {
	old = m.serve("[tenant.acme]\nauto_accept = true\n", nil)
	stock := lab.NewMinion(m.t, lab.MinionOptions{ID: "web01", Release: release, Transport: transport, Master: old.Addr})
	line := stock.Command("salt-minion").Args
	lab.WriteTree(m.t, m.root, map[string]string{"etc/systemd/system/salt-minion.service": fmt.Sprintf(
		"[Service]\nExecStartPre=/bin/sh -c 'rm -f %s/var/run/*.pid'\nExecStart=%s\n", stock.Dir, strings.Join(line, " "))})
	m.must(fmt.Sprintf("ln -s %s /etc/salt; ln -s %s /usr/local/bin; systemctl start salt-minion.service", stock.ConfigDir, line[0]))
	m.t.Cleanup(func() {
		if m.t.Failed() {
			m.t.Log(m.run("tail -n 30 /run/units/*.log").Stdout)
		}
	})
	old.Until("accept web01", func() bool { return strings.Contains(old.must("key", "-L"), "web01") })
	old.awaitPing("acme", "web01")
	return old
}

// wantUntouched fails unless a join has failed, and has left nothing of the relay's.
func (m machine) wantUntouched(got lab.Result, cause string) {
	m.t.Helper()
	minionWants(m.t, got.Stderr, cause, "the files and services are as they were")
	left := m.run("ls -d /etc/strait/* /etc/salt/minion.d/strait.conf /etc/systemd/system/strait-* /run/units/strait-relay.pid /run/units/strait-relay.enabled").Stdout
	if got.Code == 0 || left != "" {
		m.t.Fatalf("the join ended with %d, and left %q:\n%s", got.Code, left, got.Stderr)
	}
}

func TestOnePastedLineMovesAStockMinionThroughAProxy(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	master := m.serveMinions()
	proxy := startLoginProxy(t, squidWrapped+squidNTLM+squidBasic, "", m.prefix...)
	line := master.must("token", "create", "--command", "--proxy", "http://"+proxyLoginInURL+proxy.addr)

	minionWants(t, m.run(line).Stderr, "Salt is not installed, and this script installs none", "install-guide")
	old := m.installSalt(lab.Latest, "zeromq")

	// With its old time, a changed program keeps its hash in the script, as if it had been changed on the way.
	program := filepath.Join(master.Dir, servedMinion)
	m.must("p=" + program + "; cp -p $p $p.whole; printf x | dd of=$p conv=notrunc status=none; touch -r $p.whole $p")
	minionWants(t, m.run(line).Stderr, "is not the program that the line names")
	m.must("touch " + program)
	minionWants(t, m.run(line).Stdout, "FAILED") // now the script differs
	if left := m.run("ls /usr/local/bin/strait-*").Stdout; left != "" {
		t.Fatalf("a wrong download has left %s", left)
	}
	m.must("mv " + program + ".whole " + program)

	m.must("touch /run/units/salt-minion.fail")
	m.wantUntouched(m.run(line), "starting the service salt-minion")
	old.awaitPing("acme", "web01")

	m.paste(line)
	wantValue(t, "the minion's master", master.job("acme", "web01", "config.get", "master_port").Get("web01"), "4506")
	minionWants(t, m.must("systemctl is-enabled strait-relay.service; stat -c %U /proc/$(cat /run/units/strait-relay.pid)"), "strait-relay")
	if strings.Contains(proxy.requests(), "Basic") {
		t.Errorf("the password went out in Basic:\n%s", proxy.requests())
	}
	// This only reads the unit. It exits with 0 after a misspelt setting.
	if faults := m.must("systemd-analyze verify --man=no /etc/systemd/system/strait-relay.service 2>&1"); strings.Contains(faults, "strait") {
		t.Errorf("the unit has faults: %s", faults)
	}

	// The relay lends its login to root, and not to another user.
	ask := func(user string) lab.Result {
		return m.run(fmt.Sprintf(`cd $(setpriv --reuid %[1]s mktemp -d -p /dev/shm) && trap 'rm -r $PWD' EXIT &&
			echo '{id: web02, master: "127.0.0.1:4506", ssl: false, pki_dir: pki}' >minion.yaml &&
			setpriv --reuid %[1]s /usr/local/bin/strait-minion call --config minion.yaml pillar.items`, user))
	}
	ask("nobody")
	minionWants(t, m.must("cat /run/units/strait-relay.log"), "the user with uid 65534 is not allowed")
	if keys := master.must("key", "-L"); strings.Contains(keys, "web02") {
		t.Errorf("another user reached the master:\n%s", keys)
	}
	ask("root")
	minionWants(t, master.must("key", "-L"), "web02")
}

func TestAnInterruptedJoinLeavesTheOldMaster(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	master, kdc := m.serveMinions(), startRealm(t, m.prefix...)
	m.must("cp " + kdc.conf + " /etc/krb5.conf")
	proxy := startLoginProxy(t, squidKerberos, lab.ReadFile(t, kdc.dir, "proxy.keytab"), m.prefix...)
	login := []string{"--proxy", strings.Replace(proxy.addr, "127.0.0.1", "localhost", 1), "--proxy-keytab", kdc.dir + "/web01.keytab"}
	join := append([]string{lab.Build(t, "minion"), "join", strings.TrimSpace(master.must("token", "create")), "--relay", "--start"}, login...)
	minionWants(t, lab.Run(t, m.command(join...)).Stderr, "install Salt first")
	old := m.installSalt(lab.Oldest, "tcp")

	m.must("touch /run/units/salt-minion.hang")
	waiting := lab.Start(t, m.command(join...))
	waiting.WaitFor("waiting for web01 to answer a ping")
	waiting.Signal(os.Interrupt)
	m.wantUntouched(lab.Result{Code: waiting.Wait(), Stderr: waiting.Log()}, "web01 has not answered a ping")
	old.awaitPing("acme", "web01")

	// Its key must not have been committed to an envelope that this release cannot send.
	m.paste(master.must(append([]string{"token", "create", "--command"}, login...)...))
	wantValue(t, "the ping", master.job("acme", "web01", "test.ping").Get("web01"), "true")
}

func TestJoinStartsTheAgent(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	master := m.serve("[tenant.acme]\n", nil)
	join := []string{lab.Build(t, "minion"), "join", strings.TrimSpace(master.must("token", "create")), "--start", "--id=db01"}
	for range 2 { // the second finds the service installed and running
		lab.Output(t, m.command(join...))
		wantValue(t, "the ping", master.job("acme", "db01", "test.ping").Get("db01"), "true")
	}
}
