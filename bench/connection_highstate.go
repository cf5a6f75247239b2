package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"strait/internal/lab"
)

// afterHighstate lets the minion's last connections end, so that their cost is counted too.
const afterHighstate = 1500 * time.Millisecond

// A remoteMinion is a stock minion behind a relay, a link and an edge, with a master to itself.
type remoteMinion struct {
	t           lab.T
	master      *host
	edge, relay *lab.Process
	link        *longLink
	admin       string // the master's

	// These have an entry for each round.
	near, far, cpu, requests, connections []float64
}

// compareHighstates takes the time on the network as what a highstate takes longer when its link has a delay.
func compareHighstates(t lab.T, results *verdicts, minion lab.MinionOptions, roundTrip time.Duration, rounds int) {
	shared, separate := startRemoteMinion(t, minion, true), startRemoteMinion(t, minion, false)
	for round := range rounds {
		t.Logf("%s: round %d", minion.Transport, round+1)
		shared.measure(roundTrip)
		separate.measure(roundTrip)
	}
	work := "highstate on " + minion.Transport + ": "
	results.addRatio(work+"requests", median(shared.requests), median(separate.requests), 0)
	results.addRatio(work+"new connections", median(shared.connections), median(separate.connections), 0)
	results.addRatio(work+"s in all", median(shared.far), median(separate.far), 0)
	results.addRatio(work+"s on the network", median(shared.far)-median(shared.near), median(separate.far)-median(separate.near), networkTarget)
	results.addRatio(work+"CPU ms of master and edge", median(shared.cpu), median(separate.cpu), cpuTarget)
	relay := usageOf(t, shared.relay.Pid())
	results.addAmount("the relay after those, MiB", mebibytes(relay.memory), relayMemoryTarget)
	results.addAmount("the part of that which no file backs", mebibytes(relay.own), 0)
}

func startRemoteMinion(t lab.T, minion lab.MinionOptions, multiplex bool) *remoteMinion {
	r := &remoteMinion{t: t, master: newHost(t), admin: lab.FreeAddr(t)}
	lab.WriteTree(t, r.master.dir, map[string]string{
		"salt/top.sls":      "base: {'*': [app]}\n",
		"salt/app/init.sls": "{{ pillar.name }}: test.nop\n",
		"pillar/top.sls":    "base: {'*': [app]}\n",
		"pillar/app.sls":    "name: app\n",
	})
	r.master.start(fmt.Sprintf(`proxy_from = ["127.1.0.1"]
admin = %q
[tenant.acme]
names = [%q]
auto_accept = true
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
`, r.admin, serverName))

	edge, requests, publishPort := lab.FreeAddr(t), lab.FreeAddr(t), lab.FreePort(t)
	r.link = newLongLink(t, edge)
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
		"edge.toml": fmt.Sprintf(`listen = [%q]
[[route]]
names = [%q]
backends = [%q]
proxy_protocol = true
source_addresses = ["127.1.0.1"]
`, edge, serverName, r.master.addr),
		"ca.crt": lab.Output(t, r.command("pki", "ca.crt")),
		"relay.yaml": fmt.Sprintf(`master: %s
master_sni: %s
ssl: {ca_certs: ca.crt}
multiplex: %t
relay_listen: %s
relay_publish_listen: 127.0.0.1:%d
`, r.link.addr, serverName, multiplex, requests, publishPort),
	})
	r.edge = lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml")))
	r.edge.WaitListening(edge)
	r.relay = lab.Start(t, exec.Command(lab.Build(t, "minion"), "relay", "--config", filepath.Join(dir, "relay.yaml")))
	r.relay.WaitFor("relaying")

	minion.ID, minion.Master, minion.Config = "web01", requests, map[string]any{"publish_port": publishPort}
	lab.StartMinion(t, minion).WaitReady()
	lab.Eventually(t, "the minion to answer", func() bool { return lab.Run(t, r.command("run", "web01", "test.ping")).Code == 0 })
	r.highstate() // the first one fills caches
	return r
}

func (r *remoteMinion) command(args ...string) *exec.Cmd {
	return exec.Command(r.master.program, append(args, "--config", filepath.Join(r.master.dir, "master.toml"))...)
}

// measure runs one highstate with no delay, and one with it.
func (r *remoteMinion) measure(roundTrip time.Duration) {
	r.link.roundTrip.Store(0)
	r.near = append(r.near, r.highstate().Seconds())

	r.link.roundTrip.Store(int64(roundTrip))
	requests := metricAt(r.t, r.admin, "strait_master_requests_total", "")
	servers := []*lab.Process{r.master.Process, r.edge}
	before, connections := usageOfAll(r.t, servers), r.link.connections.Load()
	r.far = append(r.far, r.highstate().Seconds())
	r.cpu = append(r.cpu, per(usageOfAll(r.t, servers).minus(before).cpu, time.Millisecond, 1))
	r.requests = append(r.requests, metricAt(r.t, r.admin, "strait_master_requests_total", "")-requests)
	r.connections = append(r.connections, float64(r.link.connections.Load()-connections))
}

// highstate returns how long the command took. Its timeout is such that it never asks whether the job still runs.
func (r *remoteMinion) highstate() time.Duration {
	start := time.Now()
	out := lab.Output(r.t, r.command("run", "--timeout=600", "web01", "state.highstate"))
	took := time.Since(start)
	if !strings.Contains(out, "Succeeded: 1") {
		r.t.Fatalf("the highstate gave:\n%s", out)
	}
	time.Sleep(afterHighstate)
	return took
}
