package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"strait/internal/lab"
)

const (
	// One of a formula's files is a template. Each file has two states: its folder's and its own.
	stateFormulas     = 20
	managedPerFormula = 5
	highstateFiles    = stateFormulas * managedPerFormula
	highstateStates   = 2 * highstateFiles

	highstateTarget = 40 // times cheaper
	// minionTarget is "no slower", with room for the noise of the minion's own work, which is nearly all of the time.
	minionTarget = 0.95
)

func highstateBench(flags *flag.FlagSet) func(lab.T) {
	rounds := flags.Int("rounds", 3, "how many highstates of each kind to take the median of")
	peer := peerFlags(flags)
	return func(t lab.T) {
		var results *scoreboard
		scoped(t, func(t lab.T) { results = compareMasters(t, peer, max(*rounds, 1)) }) // so that a miss prints no logs
		results.finish(t)
	}
}

// A highstateKind is the first run or the repeated one, with its figures by master and round.
type highstateKind struct {
	work      string
	first     bool
	cpu, wall [2][]float64
}

// compareMasters has each master's minion run both kinds in turn, and checks that all return the same.
func compareMasters(t lab.T, peer *peer, rounds int) *scoreboard {
	target := filepath.Join(lab.Dir(t), "managed")
	masters, results := peer.start(t, &site{
		files: stateTree(target), pillars: map[string]map[string]string{lightEnv: lightPillarTree()}, behindEdge: true,
	})
	var minions []*stateRunner
	for _, master := range masters {
		minions = append(minions, startStateRunner(t, master, target))
	}

	kinds := []*highstateKind{{work: "first highstate", first: true}, {work: "repeated highstate"}}
	returned := map[*highstateKind]stateResults{}
	for round := range rounds {
		t.Logf("round %d", round+1)
		for i, m := range minions {
			for _, kind := range kinds {
				states, cpu, took := m.measure(kind.first)
				if before := returned[kind]; before != nil && !reflect.DeepEqual(states, before) {
					t.Fatalf("%s: the %s gives\n%v\nand the one before gave\n%v", m.master.name, kind.work, states, before)
				}
				returned[kind] = states
				kind.cpu[i], kind.wall[i] = append(kind.cpu[i], per(cpu, time.Millisecond, 1)), append(kind.wall[i], took.Seconds())
			}
		}
	}
	for _, kind := range kinds {
		results.add(kind.work+": master's CPU", "ms", medians(kind.cpu[:len(masters)]), highstateTarget)
		results.add(kind.work+": wall time", "s", medians(kind.wall[:len(masters)]), minionTarget)
	}
	return results
}

func medians(series [][]float64) (each []float64) {
	for _, values := range series {
		each = append(each, median(values))
	}
	return each
}

// stateTree returns states that manage files beneath target, and read the pillar of [lightPillarTree].
func stateTree(target string) map[string]string {
	files := map[string]string{"top.sls": "base:\n  'web*':\n"}
	for i := range stateFormulas {
		name := fmt.Sprint("app", i)
		files["top.sls"] += "    - " + name + "\n"
		files[name+"/init.sls"] = strings.NewReplacer("NAME", name, "TARGET", target, "FILES", fmt.Sprint(managedPerFormula)).Replace(formula)
		for j := range managedPerFormula {
			files[fmt.Sprintf("%s/files/%d.conf", name, j)] = repeat(40+10*j+i, "option%d = on\n")
		}
		files[name+"/files/0.conf"] += "host = {{ pillar." + name + ".host }}\n"
	}
	return files
}

const formula = `{% for i in range(FILES) %}
TARGET/NAME/{{ i }}:
  file.directory:
    - makedirs: true
TARGET/NAME/{{ i }}/app.conf:
  file.managed:
    - source: salt://NAME/files/{{ i }}.conf
    - mode: '0644'
    {% if loop.first %}- template: jinja{% endif %}
    - require:
      - file: TARGET/NAME/{{ i }}
{% endfor %}
`

// A stateRunner is a stock minion behind a relay and an edge, with a master to itself.
type stateRunner struct {
	*lab.Minion
	t      lab.T
	master contender
	target string // the folder that its states manage
}

func startStateRunner(t lab.T, master contender, target string) *stateRunner {
	t.Logf("%s: starting a minion", master.name)
	edge, requests, publishPort := lab.FreeAddr(t), lab.FreeAddr(t), lab.FreePort(t)
	route, files := master.route()
	files["edge.toml"] = fmt.Sprintf("listen = [%q]\n[[route]]\nnames = [%q]\nbackends = [%q]\n%s", edge, serverName, master.at.Addr, route)
	files["relay.yaml"] = fmt.Sprintf("master: %s\nmaster_sni: %s\nssl: {ca_certs: ca.crt}\nrelay_listen: %s\nrelay_publish_listen: 127.0.0.1:%d\n",
		edge, serverName, requests, publishPort)
	dir := lab.WriteTree(t, lab.Dir(t), files)
	lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml"))).WaitListening(edge)
	lab.Start(t, exec.Command(lab.Build(t, "minion"), "relay", "--config", filepath.Join(dir, "relay.yaml"))).WaitFor("relaying")

	r := &stateRunner{t: t, master: master, target: target}
	r.Minion = lab.StartMinion(t, lab.MinionOptions{ID: pillarID, Master: requests, Config: map[string]any{"publish_port": publishPort}})
	r.WaitReady()
	lab.Eventually(t, "the minion to answer", func() bool { return lab.Run(t, master.salt("--timeout=5", r.ID, "test.ping")).Code == 0 })
	r.measure(true) // fills the master's caches, as another minion would have
	return r
}

// stateResults are what a highstate returns, by state and without the times.
type stateResults map[string]map[string]any

// measure runs a highstate with the master's own command, whose timeout is such that it never asks whether the job still
// runs. Before a first one, the minion loses the managed files and its copies of the master's.
func (r *stateRunner) measure(first bool) (states stateResults, cpu, took time.Duration) {
	changes := 0
	if first {
		must(r.t, os.RemoveAll(r.target))
		must(r.t, os.RemoveAll(filepath.Join(r.Dir, "var/cache/salt/minion/files")))
		changes = highstateStates
	}
	var output string
	cpu = cost(r.t, r.master.Pid(), func() {
		start := time.Now()
		output = lab.Output(r.t, r.master.salt("--out=json", "--timeout=600", r.ID, "state.highstate"))
		took = time.Since(start)
		time.Sleep(settleTime)
	}).cpu

	var returns map[string]stateResults
	err := json.Unmarshal([]byte(output), &returns)
	states = returns[r.ID]
	for _, state := range states {
		if changed, _ := state["changes"].(map[string]any); len(changed) > 0 {
			changes--
		}
		delete(state, "start_time")
		delete(state, "duration")
	}
	if err != nil || len(states) != highstateStates || changes != 0 {
		r.t.Fatalf("%s: the highstate gave:\n%s", r.master.name, output)
	}
	r.checkFiles()
	return states, cpu, took
}

// checkFiles compares each managed file with its source.
func (r *stateRunner) checkFiles() {
	for path, want := range stateTree(r.target) {
		name, file, managed := strings.Cut(strings.TrimSuffix(path, ".conf"), "/files/")
		if !managed {
			continue
		}
		want, _, _ = strings.Cut(want, "{{")
		if got := lab.ReadFile(r.t, r.target, name, file, "app.conf"); !strings.HasPrefix(got, want) || strings.Contains(got, "{{") {
			r.t.Fatalf("%s: the minion's copy of %s is:\n%s", r.master.name, path, got)
		}
	}
}
