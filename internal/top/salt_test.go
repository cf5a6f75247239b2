//go:build e2e

package top

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// saltStates lists, for each job, the states that a stock minion finds for itself.
const saltStates = `
import json, logging, os, sys
import salt.config, salt.state
logging.disable(logging.CRITICAL)
root = sys.argv[1]
opts = salt.config.minion_config(None)
opts.update({
    "id": "web01", "grains": {"os": "Debian"}, "file_client": "local",
    "cachedir": root + "/cache", "pillar_roots": {},
    "extension_modules": root + "/cache", "file_roots": {env: [os.path.join(root, env)] for env in ("base", "dev", "qa")}})
state = salt.state.HighState(opts, initial_pillar={"a": 1})
answers = []
for job in json.load(sys.stdin):
    state.opts.update(job)
    matches = state.top_matches(state.get_top())
    answers.append([env + ":" + name for env in sorted(matches) for name in dict.fromkeys(matches[env])])
print(json.dumps(answers))
`

var saltEnvs = []string{"base", "dev", "qa"}

func generateTop(r *rand.Rand, otherEnvs bool) (text string) {
	for _, env := range r.Perm(3)[:1+r.IntN(3)] {
		text += saltEnvs[env] + ":\n"
		for _, target := range r.Perm(4)[:1+r.IntN(2)] {
			extra := ""
			if otherEnvs && r.IntN(5) == 0 {
				extra = ", qa: x"
			}
			text += fmt.Sprintf("  %s s%d, s%d%s]\n", []string{"'*': [", "db*: [", "G@os:Arch: [", "os:Deb*: [match: grain,"}[target], r.IntN(9), r.IntN(9), extra)
		}
	}
	return text
}

// A stock minion must find the same states in the files that we serve as in the real ones, and Highstate must name them.
func TestServedTopsAgainstSalt(t *testing.T) {
	r, all := rand.New(rand.NewPCG(1, 2)), files{}
	var jobs []map[string]any
	var ours [][]string
	for i := range 150 {
		settings := Settings{StateTop: fmt.Sprintf("real%d.sls", i), MergingStrategy: []Strategy{"merge", "same", "merge_all"}[i%3]}
		settings.EnvOrder = [][]string{{}, {}, {"qa", "base"}}[r.IntN(3)]
		saltenv, content := []string{"", "", "", "base", "dev"}[r.IntN(5)], files{}
		for _, env := range saltEnvs {
			otherEnvs := settings.MergingStrategy != "merge_all" // which loses them in Salt
			content[fmt.Sprintf("%s/more%d.sls", env, i)] = generateTop(r, otherEnvs)
			if r.IntN(4) > 0 {
				content[env+"/"+settings.StateTop] = []string{"", fmt.Sprintf("include: [more%d]\n", i)}[r.IntN(2)] + generateTop(r, otherEnvs)
			}
		}
		s, req := setup(t, content)
		s.Settings = settings
		maps.Copy(all, content)
		for _, env := range saltEnvs {
			if _, found := content[env+"/"+settings.StateTop]; found {
				served, err := s.Serve(t.Context(), req, env)
				if err != nil {
					t.Fatal(err)
				}
				all[fmt.Sprintf("%s/served%d.sls", env, i)] = string(served)
			}
		}
		ours = append(ours, highstate(t, s, req, saltenv))
		for _, name := range []string{"real", "served"} {
			jobs = append(jobs, map[string]any{
				"state_top": fmt.Sprintf("salt://%s%d.sls", name, i), "top_file_merging_strategy": settings.MergingStrategy,
				"env_order": settings.EnvOrder, "saltenv": saltenv,
			})
		}
	}
	input, err := json.Marshal(jobs)
	if err != nil {
		t.Fatal(err)
	}
	var answers [][]string
	if err := json.Unmarshal([]byte(lab.Python(t, lab.Latest, saltStates, string(input), lab.WriteTree(t, t.TempDir(), all))), &answers); err != nil {
		t.Fatal(err)
	}
	for i, named := range ours {
		original, served := answers[2*i], answers[2*i+1]
		if jobs[2*i]["top_file_merging_strategy"] == Strategy("merge_all") { // it orders by target, and we serve only one
			slices.Sort(original)
			slices.Sort(served)
		}
		if !slices.Equal(original, served) || !slices.Equal(slices.Sorted(slices.Values(original)), named) {
			t.Errorf("%v:\nreal   %v\nserved %v\nours   %v", jobs[2*i], original, served, named)
		}
	}
}

func highstate(t *testing.T, s State, req Request, saltenv string) (states []string) {
	t.Helper()
	outcome, err := s.Highstate(t.Context(), req, saltenv)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range outcome.Matches {
		for _, ref := range entry.SLS {
			states = append(states, ref.Env+":"+ref.Name)
		}
	}
	slices.Sort(states)
	return slices.Compact(states)
}

// If a top reads pillar, the answer to _master_tops must be what a stock minion finds in the real files, in its order.
func TestMasterTopsAgainstSalt(t *testing.T) {
	r, all := rand.New(rand.NewPCG(3, 4)), files{}
	var jobs []map[string]any
	var ours [][]string
	for i := range 90 {
		settings := Settings{StateTop: fmt.Sprintf("top%d.sls", i), MergingStrategy: []Strategy{"merge", "same", "merge_all"}[i%3]}
		settings.EnvOrder = [][]string{{}, {}, {"qa", "base"}}[r.IntN(3)]
		saltenv, content := []string{"", "", "", "base", "dev"}[r.IntN(5)], files{}
		for _, env := range saltEnvs {
			otherEnvs := settings.MergingStrategy != "merge_all"
			content[fmt.Sprintf("%s/more%d.sls", env, i)] = generateTop(r, otherEnvs)
			if env == "dev" || r.IntN(4) > 0 {
				include := []string{"", fmt.Sprintf("include: [more%d]\n", i)}[r.IntN(2)]
				content[env+"/"+settings.StateTop] = include + generateTop(r, otherEnvs) + fmt.Sprintf("  I@a:%d: [p]\n", r.IntN(2))
			}
		}
		s, req := setup(t, content)
		s.Settings, req.Minion.Pillar = settings, value.MapOf("a", 1)
		maps.Copy(all, content)
		states, err := s.MasterTops(t.Context(), req, saltenv)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for env := range states.All() {
			for _, name := range states.List(env) {
				names = append(names, fmt.Sprint(env, ":", name))
			}
		}
		ours = append(ours, names)
		jobs = append(jobs, map[string]any{
			"state_top": "salt://" + settings.StateTop, "top_file_merging_strategy": settings.MergingStrategy,
			"env_order": settings.EnvOrder, "saltenv": saltenv,
		})
	}
	input, err := json.Marshal(jobs)
	if err != nil {
		t.Fatal(err)
	}
	script := strings.NewReplacer("sorted(matches)", "matches", "dict.fromkeys(matches[env])", "matches[env]").Replace(saltStates)
	var answers [][]string
	if err := json.Unmarshal([]byte(lab.Python(t, lab.Latest, script, string(input), lab.WriteTree(t, t.TempDir(), all))), &answers); err != nil {
		t.Fatal(err)
	}
	for i, theirs := range answers {
		if !slices.Equal(theirs, ours[i]) {
			t.Errorf("%v:\nSalt %v\nours %v", jobs[i], theirs, ours[i])
		}
	}
}
