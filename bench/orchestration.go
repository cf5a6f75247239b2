package main

import (
	"crypto/rsa"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"strait/internal/lab"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

const (
	// tenSteps pings every minion and applies a state to it, five times over, each step after the one before.
	tenSteps = `{% for n in range(5) %}
ping{{ n }}:
  salt.function: [{name: test.ping}, {tgt: '*'}{% if n %}, {require: [{salt: apply{{ n - 1 }}}]}{% endif %}]
apply{{ n }}:
  salt.state: [{tgt: '*'}, {sls: app}, {require: [{salt: ping{{ n }}}]}]
{% endfor %}
`
	// workerIdleTime is short, so that each round's first orchestration has to start a worker.
	workerIdleTime = 3 * time.Second
)

// appliedStates is what a simulated minion returns for a state run: twenty states, of which one has changed.
func appliedStates() *value.Map {
	states := &value.Map{}
	for i := range 20 {
		path, changes := fmt.Sprintf("/etc/app/%d.conf", i), &value.Map{}
		if i == 0 {
			changes.Set("diff", "New file")
		}
		states.Set(fmt.Sprintf("file_|-%s_|-%s_|-managed", path, path), value.MapOf("name", path, "result", true, "changes", changes,
			"comment", "File "+path+" is in the correct state", "__sls__", "app", "__id__", path, "__run_num__", i, "start_time", "12:00:00.000000", "duration", 1.5))
	}
	return states
}

func orchestrationBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 100, "how many minions connect")
	rounds := flags.Int("rounds", 5, "how often each master runs the orchestration")
	return func(t lab.T) {
		s := &site{files: map[string]string{"steps.sls": tenSteps}, keys: make([]*rsa.PrivateKey, minionKeys)}
		for i := range s.keys {
			s.keys[i] = tenantKey(t)
		}
		h := newHost(t)
		lab.WriteTree(t, filepath.Join(h.dir, "salt"), s.files)
		h.start(fmt.Sprintf("salt_python = %q\n[tenant.acme]\ndefault = true\nauto_accept = true\nfile_roots = { base = [\"salt\"] }\n"+
			"python = \"sandbox\"\npython_idle_time = %q\n", lab.Salt(t, lab.Latest, "python").Path, workerIdleTime))
		command := func(name string) func(...string) *exec.Cmd {
			return func(args ...string) *exec.Cmd {
				return exec.Command(h.program, append([]string{name, "--config", filepath.Join(h.dir, "master.toml")}, args...)...)
			}
		}
		stock := s.startSaltMaster(t, lab.Latest)
		stock.Until("start its workers", func() bool { return strings.Contains(stock.Salt("*", "test.ping").Stdout, "No minions matched") })
		for _, master := range []contender{{Process: h.Process, name: "Strait", at: dial.Master{Addr: h.addr}, salt: command("run")}, saltContender(t, "salt-master", stock)} {
			f := &fleet{t: t, site: s, master: master}
			f.grow(*minions)
			f.awaitAll()
		}

		var theirs, cold, warm []float64
		for round := range *rounds {
			t.Logf("round %d", round+1)
			theirs = append(theirs, timeOrchestration(t, stock.Command("salt-run", "state.orchestrate", "steps"), *minions))
			time.Sleep(workerIdleTime + time.Second)
			cold = append(cold, timeOrchestration(t, command("runner")("state.orchestrate", "steps"), *minions))
			warm = append(warm, timeOrchestration(t, command("runner")("state.orchestrate", "steps"), *minions))
		}
		results := scoreboard{table: table{{"Ten steps", "Strait", "salt-master", "Times quicker", "Target"}}}
		results.add("with a worker to start", "s", []float64{median(cold), median(theirs)}, 2)
		results.add("with a worker running", "s", []float64{median(warm), median(theirs)}, 2)
		results.finish(t)
	}
}

// timeOrchestration returns the seconds that a command takes, and checks that it has shown every minion's part in every step.
func timeOrchestration(t lab.T, cmd *exec.Cmd, minions int) float64 {
	start := time.Now()
	shown := lab.Output(t, cmd)
	took := time.Since(start)
	if applied, answered := strings.Count(shown, "Succeeded: 20 (changed=1)"), strings.Count(shown, ".example.com:\n"); applied != 5*minions || answered != 10*minions {
		t.Fatalf("%s shows %d state runs, and %d returns in all:\n%.2000s", cmd.Path, applied, answered, shown)
	}
	return took.Seconds()
}
