package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
)

const (
	floodMinions, jobMinions = 600, 400
	floodLimit, readLimit    = 512, 256 // MiB, of each process
)

// A loadRig runs each row on a master that has just started, so that the peak is the row's own.
type loadRig struct {
	*host
	api     string
	rows    *regexp.Regexp
	fleet   loadFleet
	results table
	missed  []string
}

func loadBench(flags *flag.FlagSet) func(lab.T) {
	rows := flags.String("row", "", "run only the rows that match this `expression`")
	program := flags.String("master", "", "the `path` of another build to measure")
	return func(t lab.T) {
		match, err := regexp.Compile(*rows)
		must(t, err)
		r := &loadRig{host: newHost(t), api: lab.FreeAddr(t), rows: match}
		r.program = cmp.Or(*program, r.program)
		r.results.add("work", "outcome", "master's CPU, s", "master, MiB", "command, MiB", "target")
		r.restart()
		r.fleet = enrolFleet(t, r.addr, floodMinions)
		r.floods()
		for _, size := range []int{200_000, 1_000_000} {
			r.reads(size)
		}
		r.results.print(os.Stdout)
		if len(r.missed) > 0 {
			t.Fatalf("missed: %s", strings.Join(r.missed, "; "))
		}
	}
}

func (r *loadRig) restart() {
	if r.Process != nil {
		r.Stop()
	}
	lab.WriteTree(r.t, r.dir, map[string]string{"master.toml": fmt.Sprintf(
		"listen = [%q]\ndata_dir = \"data\"\n[api]\nlisten = %q\n[tenant.acme]\ndefault = true\nauto_accept = true\n", r.addr, r.api)})
	r.Process = lab.Start(r.t, r.command("serve"))
	r.WaitFor("serving")
}

func (r *loadRig) command(args ...string) *exec.Cmd {
	return exec.Command(r.program, append([]string{"--config", filepath.Join(r.dir, "master.toml")}, args...)...)
}

// row measures work, which returns its outcome and the peak of its command, if it has one.
func (r *loadRig) row(name string, limit int, work func() (outcome string, ok bool, commandPeak int)) {
	if !r.rows.MatchString(name) {
		return
	}
	r.restart()
	outcome, ok, commandPeak := work()
	peak, shown := peakMiB(r.Pid()), ""
	if commandPeak > 0 {
		shown = fmt.Sprint(commandPeak)
	}
	r.results.add(name, outcome, figure(usageOf(r.t, r.Pid()).cpu.Seconds()), fmt.Sprint(peak), shown, fmt.Sprint(limit))
	r.t.Logf("%s", strings.Join(r.results[len(r.results)-1], " | "))
	if !ok || max(peak, commandPeak) >= limit {
		r.missed = append(r.missed, name)
	}
}

// peakMiB returns the most that a process has had resident, or 0 once it has ended.
func peakMiB(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, _ = fmt.Sscan(rest, &kib)
	return kib >> 10
}

func (r *loadRig) floods() {
	lost := func(n int) (string, bool, int) { return fmt.Sprint(n, " lost"), n == 0, 0 }
	for _, shape := range []struct {
		name string
		data any
	}{{"text", strings.Repeat("x", 1_000_000)}, {"highstate", highstateOf(1_000_000)}} {
		r.row("600 return 1 MB, "+shape.name, floodLimit, func() (string, bool, int) {
			return lost(r.fleet.returnAll(r.startJob(floodMinions), shape.data))
		})
	}
	r.row("600 get 6 MB from the mine", floodLimit, func() (string, bool, int) {
		unstored := r.fleet.askAll("_mine", "data", value.MapOf("facts", highstateOf(10_000)))
		return lost(unstored + r.fleet.askAll("_mine_get", "tgt", "*", "fun", "facts"))
	})
}

func (r *loadRig) startJob(minions int) (jid string) {
	printed := strings.Fields(lab.Output(r.t, r.command("run", "--async", "-L", r.fleet[:minions].ids(), "state.apply")))
	return printed[len(printed)-1]
}

func (r *loadRig) reads(size int) {
	fleet, data, jid := r.fleet[:jobMinions], highstateOf(size), ""
	row := func(name string, work func() (string, bool, int)) {
		name = fmt.Sprintf("400 of %d KB: %s", size/1000, name)
		if jid == "" && r.rows.MatchString(name) {
			jid = r.startJob(jobMinions)
			for _, one := range fleet {
				loadFleet{one}.returnAll(jid, data)
			}
		}
		r.row(name, readLimit, work)
	}
	for _, out := range []string{"highstate", "nested", "json", "yaml", "pprint", "raw", "txt"} {
		row("lookup_jid, "+out, func() (string, bool, int) { return r.printed(nil, "runner", "jobs.lookup_jid", jid, "--out", out) })
	}
	row("list_job", func() (string, bool, int) { return r.printed(nil, "runner", "jobs.list_job", jid) })
	row("GET /jobs/JID", func() (string, bool, int) { return r.fetched("/jobs/" + jid) })
	row("run --static", func() (string, bool, int) {
		before := r.newestJob()
		return r.printed(func() {
			r.Until("start the job", func() bool { return r.newestJob() != before })
			for _, one := range fleet { // in order, so that the output can be compared
				loadFleet{one}.returnAll(r.newestJob(), data)
			}
		}, "run", "--static", "-t", "600", "-L", fleet.ids(), "state.apply")
	})
}

func (r *loadRig) newestJob() (jid string) {
	operator := r.operator("acme")
	defer operator.Close()
	for job, err := range operator.Stream(context.Background(), "GET", "jobs?limit=1", nil) {
		must(r.t, err)
		jid = job.Text("jid")
	}
	return jid
}

// printed runs a command, and gives the size and the hash of its output, by which two builds can be compared.
func (r *loadRig) printed(meanwhile func(), args ...string) (outcome string, ok bool, peak int) {
	cmd := r.command(args...)
	text, w := io.Pipe()
	cmd.Stdout = w
	summary := make(chan string)
	go func() {
		sum, _ := digest(text) // a pipe does not fail
		summary <- sum
	}()
	p := lab.Start(r.t, cmd)
	if meanwhile != nil {
		meanwhile()
	}
	for ; !p.Exited(); time.Sleep(10 * time.Millisecond) {
		peak = max(peak, peakMiB(p.Pid()))
	}
	must(r.t, w.Close())
	if outcome = <-summary; p.Wait() != 0 {
		return strings.TrimSpace(p.Log()), false, peak
	}
	return outcome, true, peak
}

func digest(text io.Reader) (string, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, text)
	return fmt.Sprintf("%d MB, %x", size/1e6, hash.Sum(nil)[:4]), err
}

// fetched asks salt-api.
func (r *loadRig) fetched(path string) (outcome string, ok bool, _ int) {
	name := fmt.Sprint("ops", len(r.results))
	add := r.command("user", "add", "--operator", name)
	add.Stdin = strings.NewReader("correct horse\n")
	lab.Output(r.t, add)
	login, err := http.Post("http://"+r.api+"/login", "application/json", strings.NewReader(`{"username": "`+name+`", "password": "correct horse"}`))
	must(r.t, err)
	defer login.Body.Close()
	request, err := http.NewRequest(http.MethodGet, "http://"+r.api+path, nil)
	must(r.t, err)
	request.Header.Set("X-Auth-Token", login.Header.Get("X-Auth-Token"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error(), false, 0
	}
	defer response.Body.Close()
	outcome, err = digest(response.Body)
	return outcome, err == nil && response.StatusCode == http.StatusOK, 0
}
