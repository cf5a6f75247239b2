//go:build e2e

package master

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/lab"
)

var deploys = flag.Int("deploys", 3, "how many deploys of each kind to make")

// release returns the files of one version of a site, its list of files and its pillar. Most names are in both versions.
func release(version string) (files map[string]string, list, pillar string) {
	files = map[string]string{"pillar/top.sls": "base: {'*': ['p*']}"}
	var names, pairs []string
	for i := range 300 {
		name := fmt.Sprintf("d%02d/f%03d", i%20, i)
		if i%10 == 0 {
			name += version
		}
		files["salt/"+name], names = version+name, append(names, name)
	}
	for i := range 30 {
		files[fmt.Sprintf("pillar/p%02d.sls", i)] = fmt.Sprintf("k%02d: %s", i, version)
		pairs = append(pairs, fmt.Sprintf("'k%02d': '%s'", i, version))
	}
	slices.Sort(names)
	return files, strings.Join(names, " "), "{" + strings.Join(pairs, ", ") + "}"
}

func TestNoDeployIsServedHalfDone(t *testing.T) {
	lab.Program(t, "git", "git")
	lab.Program(t, "rsync", "rsync")
	const commit = `git add -A && git -c user.name=test -c user.email=test@example.com commit -qm next`
	for name, c := range map[string]struct{ prepare, deploy string }{
		"git checkout": {
			`cd site && git init -qb two && rm -r * && cp -r ../two/* . && ` + commit + ` && git checkout -qb one && rm -r * && cp -r ../one/* . && ` + commit,
			`git -C site checkout -q $1`,
		},
		"rm and cp": {"true", `rm -rf site && cp -a $1 site`},
		"rsync":     {"true", `rsync -a --checksum --delete $1/ site/`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, openTenant+"file_roots = {base = ['site/salt']}\npillar_roots = {base = ['site/pillar']}", nil)
			shell := func(script, version string) {
				cmd := exec.Command("sh", "-c", script, "sh", version)
				cmd.Dir = r.dir
				lab.Output(t, cmd)
			}
			versions, lists, pillars := []string{"one", "two"}, make([]string, 2), make([]string, 2)
			for i, version := range versions {
				var files map[string]string
				files, lists[i], pillars[i] = release(version)
				lab.WriteTree(t, r.dir+"/"+version, files)
			}
			shell("cp -a one site && "+c.prepare, "")
			r.wantServed(lists[0], pillars[0])

			var done atomic.Bool
			var right, failed, wrong atomic.Int64
			var askers sync.WaitGroup
			ask := func(get func() string, want []string) {
				for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
					switch got := get(); {
					case slices.Contains(want, got):
						right.Add(1)
					case strings.HasPrefix(got, "failed: "):
						if failed.Add(1) == 1 {
							t.Logf("%.200s", got)
						}
					default:
						wrong.Add(1)
					}
				}
			}
			askers.Go(func() { ask(func() string { return r.listed("base") }, lists) })
			askers.Go(func() { ask(func() string { return r.compiled("") }, pillars) })
			defer func() {
				done.Store(true)
				askers.Wait()
				if t.Logf("%d deploys: %d right, %d failed, %d wrong", *deploys, right.Load(), failed.Load(), wrong.Load()); wrong.Load() > 0 {
					t.Error("a half-done deploy was served")
				}
			}()
			random := rand.New(rand.NewPCG(1, 2))
			for i := 1; i <= *deploys; i++ {
				shell(c.deploy, versions[i%2])
				time.Sleep(time.Duration(200+random.IntN(800)) * time.Millisecond) // some begin before the last is served
			}
			last := *deploys % 2
			awaitAnswer(t, func() string { return r.listed("base") }, lists[1-last], lists[last])
			awaitAnswer(t, func() string { return r.compiled("") }, pillars[1-last], pillars[last])
		})
	}
}
