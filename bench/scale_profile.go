package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"strait/internal/lab"
)

const (
	// searchFleet is how many old minions share an address, and searchTarget the most that finding their keys may take of the
	// master's CPU for a ping, in percent.
	searchFleet, searchTarget = 10_000, 5
	// searchFunctions matches what a profile has of the search, and of preparing for it.
	searchFunctions = `roster\.\(\*Roster\)\.(search|Expect|Found)$`
)

// buildProfiling returns a master that serves its profiles.
func buildProfiling(t lab.T) string {
	program := filepath.Join(lab.Root(t), "bin", "lab", "profiling", "master")
	goTool(t, "build", "-buildvcs=false", "-tags=profile", "-o", program, "./cmd/master")
	return program
}

func goTool(t lab.T, args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = lab.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// saveProfile takes the first node's profile of the "heap", or of the "cpu" since the last, if the build serves them.
// Without a name, the profile is dropped.
func (d *deployment) saveProfile(kind, name string) {
	if d.profiles == "" {
		return
	}
	reply, err := http.Get("http://" + d.profileAddr + "/" + kind)
	must(d.t, err)
	profile, err := io.ReadAll(reply.Body)
	must(d.t, errors.Join(err, reply.Body.Close()))
	if name != "" {
		must(d.t, os.WriteFile(d.profilePath(kind, name), profile, 0o644))
	}
}

func (d *deployment) profilePath(kind, name string) string {
	fleet := "stock"
	if d.relays {
		fleet = "relay"
	}
	path, err := filepath.Abs(filepath.Join(d.profiles, fmt.Sprintf("%s-%s.%s", fleet, name, kind)))
	must(d.t, err)
	return path
}

// search pings the fleet that makes the master search the longest, and takes the search's share from a profile.
func (r *scaleRun) search(t lab.T, like layout) {
	l := layOut(t, min(like.minions, searchFleet), 0)
	l.pace, l.budget, l.crowd = like.pace, like.budget, true
	profiling := build{program: buildProfiling(t), profiles: r.profiles}
	if profiling.profiles == "" {
		profiling.profiles = lab.Dir(t)
	}
	d := deploy(r.ctx, t, l, profiling)
	d.awaitReturn(d.startDrivers, len(d.plans), 0)
	tries := d.metric("key_tries_total", "")
	cpu := d.cpuOf("search", func() { d.ping(d.minions, "*") })
	tries = d.metric("key_tries_total", "") - tries

	top := goTool(t, "tool", "pprof", "-top", "-nodefraction=0", "-focus="+searchFunctions, d.profilePath("cpu", "search"))
	found := regexp.MustCompile(`accounting for [^,]+, ([\d.]+)% of`).FindStringSubmatch(top)
	if found == nil || found[1] == "0" {
		t.Fatalf("the profile has nothing of %s:\n%s", searchFunctions, top)
	}
	share, err := strconv.ParseFloat(found[1], 64)
	must(t, err)

	const what = "the search's share of that, %"
	results := verdicts{table: table{{fmt.Sprintf("Ping of %d old minions at one address", l.minions), "Strait", "At most"}}}
	results.add("keys tried for each", figure(tries/float64(l.minions)), "")
	results.add("master's CPU, s", figure(cpu.Seconds()), "")
	results.add(what, figure(share), results.judge(what, share, searchTarget))
	results.print(os.Stdout)
	r.missed = append(r.missed, results.missed...)
}
