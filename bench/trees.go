package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/pushed/upload"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	pushTarget    = 2 * time.Second
	previewTarget = 30 * time.Second

	pushedPillarFiles = 30
	filesPerFormula   = 20
	assignedFormulas  = 40
)

func treesBench(flags *flag.FlagSet) func(lab.T) {
	files := flags.Int("files", 10_000, "files in the tree")
	few := flags.Int("push-minions", 100, "minions at a push")
	many := flags.Int("preview-minions", 10_000, "minions at a preview")
	rounds := flags.Int("rounds", 3, "how often each is measured")
	row := flags.String("row", "", "run only `push` or preview")
	return func(t lab.T) {
		results, missed := table{{fmt.Sprintf("A tree of %d files", *files), "median", "target", "CPU of the master and the command", "the master's memory"}}, false
		measure := func(name, what string, minions int, target time.Duration, once func(*treeSite, int) time.Duration) {
			if *row != "" && *row != name {
				return
			}
			scoped(t, func(t lab.T) {
				s := newTreeSite(t, *files, minions)
				var seconds, cpu []float64
				for round := range *rounds {
					start := time.Now()
					var command time.Duration
					used := cost(t, s.Pid(), func() { command = once(s, round) })
					seconds, cpu = append(seconds, time.Since(start).Seconds()), append(cpu, (used.cpu+command).Seconds())
				}
				memory := figure(float64(usageOf(t, s.Pid()).memory)/(1<<20)) + " MiB"
				results.add(fmt.Sprintf("%s, with %d minions", what, minions), figure(median(seconds))+" s", fmt.Sprint(target.Seconds(), " s"),
					figure(median(cpu))+" s", memory)
				missed = missed || median(seconds) > target.Seconds()
			})
		}
		measure("push", "one changed file is served", *few, pushTarget, (*treeSite).pushOneFile)
		measure("preview", "a preview of pillar, states and policy", *many, previewTarget, (*treeSite).preview)
		if results.print(os.Stdout); missed {
			t.Fatalf("missed a target")
		}
	}
}

// A treeSite is a self-service tenant with accepted minions, which serves a tree.
type treeSite struct {
	*host
	tree    string
	minions int
}

func treeMinion(i int) string { return fmt.Sprintf("web%06d.example.com", i) }

func newTreeSite(t lab.T, files, minions int) *treeSite {
	s := &treeSite{host: newHost(t), tree: lab.WriteTree(t, lab.Dir(t), pushedTree(files)), minions: minions}
	ctx, data := context.Background(), filepath.Join(s.dir, "data")
	must(t, os.Mkdir(data, 0o700))
	db, err := store.Open(ctx, (&master.Config{Host: tenant.Host{DataDir: data}}).DatabasePath(), zap.NewNop())
	must(t, err)
	lab.WriteTree(t, s.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
	must(t, db.UseKeyFile(ctx, filepath.Join(s.dir, "store.key")))
	seed, public := &consoleSeed{t: t, rows: db.Tenant("acme")}, auth.PublicText(&tenantKey(t).PublicKey)
	must(t, seed.rows.Update(ctx, func(tx *store.Tx) error { return tx.PutSettings("self_service = true\n") }))
	seed.each(minions, func(tx *store.Tx, i int) error {
		grains := value.MapOf("id", treeMinion(i), "os_family", "Debian", "num_cpus", int64(1+i%8), "roles", []any{"web"})
		for n := range 90 { // as many as a stock minion has
			grains.Set(fmt.Sprint("grain_", n), fmt.Sprint("value ", n, " of ", i))
		}
		if err := tx.PutMinion(treeMinion(i), store.Accepted, public); err != nil {
			return err
		}
		return tx.PutGrains(store.Grains{Minion: treeMinion(i), Claimed: wire.Marshal(grains)})
	})
	must(t, db.Close())
	s.start("store_key = \"store.key\"\n")
	s.push()
	return s
}

// pushedTree has formulas that each include the one before, a pillar like that of the pillar bench, and file rules.
func pushedTree(files int) map[string]string {
	tree := map[string]string{"policy.yaml": treePolicy("web0000*")}
	for name, text := range pillarTree(pushedPillarFiles) {
		tree["pillar/"+name] = text
	}
	top := []byte("base:\n")
	for i := 0; len(tree) < files-1; i++ {
		formula := fmt.Sprint("formula", i/filesPerFormula)
		if i%filesPerFormula > 0 {
			tree[fmt.Sprintf("salt/%s/files/%d.conf", formula, i%filesPerFormula)] = repeat(40, formula+" setting %d = {{ grains.id }}\n")
			continue
		}
		tree["salt/"+formula+"/init.sls"] = fmt.Sprintf("include:\n  - formula%d\n", max(0, i/filesPerFormula-1)) +
			repeat(filesPerFormula-1, "/etc/"+formula+"/%[1]d.conf:\n  file.managed:\n    - source: salt://{{ tpldir }}/files/%[1]d.conf\n")
		if i < assignedFormulas*filesPerFormula {
			top = fmt.Appendf(top, "  'web*%d.example.com or spare%d':\n    - %s\n", i/filesPerFormula%10, i, formula)
		}
	}
	tree["salt/top.sls"] = string(top)
	return tree
}

func treePolicy(mayReadKeys string) string {
	return "files:\n  - {path: 'hosts/{id}/**', allow: '*'}\n  - {path: 'hosts/**', allow: []}\n" +
		"  - {path: 'formula0/files/2.conf', allow: '" + mayReadKeys + "'}\n  - {path: '**', allow: '*'}\n"
}

// push runs the command, which reads the whole tree. It returns the result, and the command's CPU time.
func (s *treeSite) push(flags ...string) (result client.PushResult, cpu time.Duration) {
	cmd := exec.Command(s.program, append([]string{"--config", filepath.Join(s.dir, "master.toml"), "tree", "push", "--json", s.tree}, flags...)...)
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("the push has failed: %v\n%.2000s", err, out)
	}
	must(s.t, json.Unmarshal(out, &result))
	return result, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// pushOneFile ends when a minion's pillar has the change.
func (s *treeSite) pushOneFile(round int) (cpu time.Duration) {
	lab.WriteTree(s.t, s.tree, map[string]string{"pillar/app0.sls": fmt.Sprintf("round: %d\n", round+1)})
	result, cpu := s.push()
	operator, pillar := s.operator("acme"), &value.Map{}
	defer operator.Close()
	must(s.t, operator.Call(context.Background(), "GET", "pillar/"+treeMinion(0), nil, pillar))
	if pillar.Int("round") != int64(round+1) || result.Preview.Minions != s.minions {
		s.t.Fatalf("the push is not served, or was not checked for every minion")
	}
	return cpu
}

// preview changes a value that differs for each minion, a file that all use, and the policy.
func (s *treeSite) preview(round int) (cpu time.Duration) {
	lab.WriteTree(s.t, s.tree, map[string]string{
		"pillar/app4.sls":            fmt.Sprintf("app4: {host: '%d.{{ grains.id }}'}\n", round),
		"salt/formula0/files/1.conf": fmt.Sprint(round),
		"policy.yaml":                treePolicy("web0001*"),
	})
	result, cpu := s.push("--dry-run")
	if found := result.Preview; found.Affected != s.minions || len(found.Changes[0].Changes.Files) != 1 {
		s.t.Fatalf("the preview is %.2000s", fmt.Sprint(*found))
	}
	return cpu
}

func pushFolder(t lab.T, api *client.Client, dir string) {
	folder, err := upload.Read(dir)
	must(t, err)
	result, err := folder.Push(context.Background(), api, client.PushRequest{}, nil)
	if must(t, err); !result.Served {
		t.Fatalf("the tree is refused: %q", result.Problems)
	}
}
