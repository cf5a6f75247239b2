package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/pillar"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
)

const (
	pythonGoal    = 15
	pythonRepeats = 50
)

var (
	pythonOptions = value.MapOf("ext_pillar", []any{value.MapOf("cmdb", value.MapOf("site", "ams"))})
	pythonModules = map[string]string{"_pillar/cmdb.py": `def ext_pillar(minion_id, pillar, site):
    return {"cmdb": {"site": site, "host": minion_id, "os": __grains__["os_family"], "users": sorted(pillar["users"])}}
`}
)

// pythonTree is the tree of the pillar benchmark, with one more file.
func pythonTree() map[string]string {
	files := pillarTree(pillarSLS)
	files["top.sls"] += "  '*':\n    - ports\n"
	files["ports.sls"] = "#!py\ndef run():\n    return {'ports': {role: 8000 + i for i, role in enumerate(__grains__['roles'])}}\n"
	return files
}

func pythonPillarBench(flags *flag.FlagSet) func(lab.T) {
	rounds := flags.Int("rounds", 11, "measurements of each figure, whose median is printed")
	return func(t lab.T) {
		plain, root, modules := lab.WriteTree(t, lab.Dir(t), pillarTree(pillarSLS)), lab.WriteTree(t, lab.Dir(t), pythonTree()), lab.WriteTree(t, lab.Dir(t), pythonModules)
		var salt struct {
			Times []float64
			Data  *value.Map
		}
		options := pythonOptions.Copy()
		options.Set("module_dirs", []any{modules})
		output := lab.Python(t, lab.Latest, saltPillarScript, string(value.JSON(pillarMinion(pillarID).Grains)), root, lab.Dir(t), fmt.Sprint(*rounds), string(value.JSON(options)))
		must(t, json.Unmarshal([]byte(output), &salt))

		off, unused := openPillar(t, pyworker.Off, plain, modules, nil), openPillar(t, pyworker.Sandbox, plain, modules, nil)
		host, sandbox := openPillar(t, pyworker.Host, root, modules, pythonOptions), openPillar(t, pyworker.Sandbox, root, modules, pythonOptions)
		for _, p := range []*measuredPillar{host, sandbox} {
			if data := p.compile(t, pillarID); data.String() != salt.Data.String() {
				t.Fatalf("the pillar is wrong: %s", data)
			}
		}
		for range *rounds {
			for _, p := range []*measuredPillar{host, sandbox} {
				p.measure(t, pythonRepeats, func() time.Duration { return usageOf(t, os.Getpid()).cpu })
			}
			for _, p := range []*measuredPillar{off, unused} {
				p.measure(t, 10*pythonRepeats, func() time.Duration { return ownCPU(t) })
			}
		}
		reportPythonPillar(t, median(salt.Times), host, sandbox, off, unused)
	}
}

// A measuredPillar is one tenant's compiler, and the milliseconds of CPU that each of its pillars took, by round.
type measuredPillar struct {
	compiler *pillar.Compiler
	pool     *pyworker.Pool
	times    []float64
	minions  int
}

func openPillar(t lab.T, mode pyworker.Mode, root, modules string, options *value.Map) *measuredPillar {
	log, roots := zap.NewNop(), map[string][]string{"base": {root}}
	source, files := tree.Watch(roots, log), tree.Watch(map[string][]string{"base": {modules}}, log)
	t.Cleanup(source.Close)
	t.Cleanup(files.Close)
	python := &pyworker.Config{Mode: mode}
	python.SetDefaults()
	pool := pyworker.New(python, pyworker.Options{
		Interpreter: lab.Salt(t, lab.Latest, "python").Path, Dir: lab.Dir(t), Base: root, Log: log, SaltOptions: options.Copy, Files: files.Current,
		Folders: func() []string { return []string{root, modules} }, Private: func() []string { return nil },
	})
	t.Cleanup(pool.Close)
	var cfg pillar.Config
	if options != nil {
		cfg.ExtPillar = make([]pillar.ExtPillar, 1)
		must(t, cfg.ExtPillar[0].UnmarshalTOML(map[string]any{"cmdb": nil})) // Python finds its settings in the options
	}
	renderer, err := sls.New(sls.Config{HasPython: pool.Enabled()}, log)
	must(t, err)
	compiler, err := pillar.New(cfg, pillar.Options{Source: source, Roots: roots, Renderer: renderer, Python: pool, Log: log})
	must(t, err)
	t.Cleanup(compiler.Close)
	return &measuredPillar{compiler: compiler, pool: pool}
}

func (p *measuredPillar) compile(t lab.T, id string) *value.Map {
	result, err := p.compiler.Compile(context.Background(), pillar.Request{Minion: pillarMinion(id)})
	must(t, err)
	return result.Data
}

// measure compiles the pillars of n minions that have not been seen before.
func (p *measuredPillar) measure(t lab.T, n int, cpu func() time.Duration) {
	start := cpu()
	for range n {
		p.minions++
		p.compile(t, fmt.Sprintf("web%d.example.com", 100+p.minions))
	}
	p.times = append(p.times, per(cpu()-start, time.Millisecond, n))
}

func reportPythonPillar(t lab.T, salt float64, host, sandbox, off, unused *measuredPillar) {
	met := unused.pool.Workers() == 0
	speed := table{{"With a #!py file and a Python ext_pillar", "CPU ms", "Times as fast as Salt", "Target"}}
	speed.add("Salt "+lab.Latest, figure(salt), "", "")
	for i, p := range []*measuredPillar{host, sandbox} {
		ratio, verdict := salt/median(p.times), "met"
		if ratio < pythonGoal {
			met, verdict = false, "MISSED"
		}
		speed.add("Strait, "+[]string{"host", "sandbox"}[i], figure(median(p.times)), figure(ratio), fmt.Sprint(pythonGoal, ": ", verdict))
	}
	speed.print(os.Stdout)

	native := table{{"Without them", "CPU ms", "Workers"}}
	native.add(`python = "off"`, figure(median(off.times)), fmt.Sprint(off.pool.Workers()))
	native.add(`python = "sandbox"`, figure(median(unused.times)), fmt.Sprint(unused.pool.Workers()))
	native.print(os.Stdout)
	if !met {
		t.Fatalf("a target was missed")
	}
}
