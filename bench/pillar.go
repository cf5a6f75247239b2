package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/pillar"
	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/value"
)

const (
	pillarSLS   = 22
	pillarFiles = pillarSLS + 3
	pillarIDs   = 10_000
	pillarID    = "web01.example.com"
	warmRepeats = 30
	// growthLimit is "about ten times", with room for noise.
	growthLimit = 12
)

// saltPillarScript does what a master's worker does for each request, in a process that has done it before.
const saltPillarScript = `
import json, sys, time
import salt.config, salt.pillar
root, cache, rounds, options = sys.argv[1:]
grains = json.load(sys.stdin)
opts = salt.config.master_config(None)
opts.update({"pillar_roots": {"base": [root]}, "cachedir": cache, "extension_modules": cache, **json.loads(options)})
times = []
for _ in range(int(rounds) + 1):
    start = time.process_time()
    data = salt.pillar.Pillar(opts, grains, grains["id"], None).compile_pillar()
    times.append((time.process_time() - start) * 1000)
print(json.dumps({"Times": times[1:], "Data": data}))
`

func pillarBench(flags *flag.FlagSet) func(lab.T) {
	rounds := flags.Int("rounds", 11, "measurements of each figure, whose median is printed")
	return func(t lab.T) {
		dirs := []string{
			lab.WriteTree(t, lab.Dir(t), pillarTree(pillarSLS)), lab.WriteTree(t, lab.Dir(t), pillarTree(10*pillarSLS)),
			lab.WriteTree(t, lab.Dir(t), listTree(pillarIDs, pillarID)), lab.WriteTree(t, lab.Dir(t), listTree(10*pillarIDs, pillarID)),
		}
		var salt struct {
			Times []float64
			Data  *value.Map
		}
		output := lab.Python(t, lab.Latest, saltPillarScript, string(value.JSON(pillarMinion(pillarID).Grains)), dirs[0], lab.Dir(t), fmt.Sprint(*rounds), "{}")
		must(t, json.Unmarshal([]byte(output), &salt))

		times := make([]pillarTimes, len(dirs))
		for range *rounds {
			for i, dir := range dirs {
				// A small case runs ten times to a large one's once, so that both meet their share of garbage collection.
				var round pillarTimes
				for range []int{10, 1}[i%2] {
					if data := round.measure(t, dir); data.Len() == 0 || i == 0 && data.String() != salt.Data.String() {
						t.Fatalf("the pillar is wrong: %s", data)
					}
				}
				times[i].addMeans(round)
			}
		}
		reportPillar(t, salt.Times, times[0], times[1], times[2], times[3])
	}
}

func pillarMinion(id string) target.Minion {
	return target.Minion{ID: id, Grains: value.MapOf("id", id, "os_family", "Debian", "num_cpus", 4, "roles", []string{"web", "cache"})}
}

// pillarTimes are milliseconds of CPU for each pillar: the first, with the folder yet to be read and nothing remembered; the
// same minion's again; and those of minions not seen before.
type pillarTimes struct{ cold, warm, stranger []float64 }

func (p *pillarTimes) addMeans(round pillarTimes) {
	mean := func(times []float64) (m float64) {
		for _, ms := range times {
			m += ms / float64(len(times))
		}
		return m
	}
	p.cold, p.warm, p.stranger = append(p.cold, mean(round.cold)), append(p.warm, mean(round.warm)), append(p.stranger, mean(round.stranger))
}

func (p *pillarTimes) measure(t lab.T, dir string) (data *value.Map) {
	log := zap.NewNop()
	source := tree.Watch(map[string][]string{"base": {dir}}, log)
	defer source.Close()
	renderer, err := sls.New(sls.Config{}, log)
	must(t, err)
	compiler, err := pillar.New(pillar.Config{}, pillar.Options{Source: source, Renderer: renderer, Log: log})
	must(t, err)
	defer compiler.Close()

	timed := func(n int, id func(i int) string) float64 {
		start := ownCPU(t)
		for i := range n {
			result, err := compiler.Compile(context.Background(), pillar.Request{Minion: pillarMinion(id(i))})
			must(t, err)
			data = result.Data
		}
		return per(ownCPU(t)-start, time.Millisecond, n)
	}
	same := func(int) string { return pillarID }
	p.cold = append(p.cold, timed(1, same))
	p.stranger = append(p.stranger, timed(warmRepeats, func(i int) string { return fmt.Sprintf("web%d.example.com", 100+i) }))
	p.warm = append(p.warm, timed(warmRepeats, same))
	return data
}

// ownCPU is the time that all this process's threads have run, which other work on the machine disturbs less than it
// does the clock.
func ownCPU(t lab.T) time.Duration {
	var used syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func reportPillar(t lab.T, salt []float64, small, large, short, long pillarTimes) {
	missed := 0
	verdict := func(met bool, goal string) string {
		if met {
			return goal + ": met"
		}
		missed++
		return goal + ": MISSED"
	}
	speed := table{{fmt.Sprintf("A pillar of %d files", pillarFiles), "CPU ms", "Times as fast as Salt", "Target"}}
	speed.add("Salt "+lab.Latest, figure(median(salt)), "", "")
	faster := func(name string, times []float64, goal float64) {
		ratio, note := median(salt)/median(times), ""
		if goal > 0 {
			note = verdict(ratio >= goal, fmt.Sprint(goal))
		}
		speed.add(name, figure(median(times)), figure(ratio), note)
	}
	faster("Strait, cold", small.cold, 20)
	faster("Strait, warm, a new minion", small.stranger, 0)
	faster("Strait, warm", small.warm, 200)
	speed.print(os.Stdout)

	growth := table{{"Ten times as many", "µs before", "µs after", "Ratio", "Target"}}
	grows := func(name string, before, after []float64) {
		ratio := median(after) / median(before)
		growth.add(name, figure(1000*median(before)), figure(1000*median(after)), figure(ratio), verdict(ratio <= growthLimit, fmt.Sprint("at most ", growthLimit)))
	}
	grows(fmt.Sprintf("sls files, from %d, cold", pillarSLS), small.cold, large.cold)
	grows(fmt.Sprintf("sls files, from %d, warm", pillarSLS), small.warm, large.warm)
	grows(fmt.Sprintf("ids in a list, from %d, cold", pillarIDs), short.cold, long.cold)
	grows(fmt.Sprintf("ids in a list, from %d, warm", pillarIDs), short.warm, long.warm)
	growth.print(os.Stdout)
	if missed > 0 {
		t.Fatalf("%d targets missed", missed)
	}
}
