package fileserver

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"strait/internal/policy"
)

// A modelRule is a file rule, judged in the slowest and plainest way.
type modelRule struct{ env, path, allow string }

func (r modelRule) matches(m Minion, env, name string) bool {
	if r.env != "*" && r.env != env || strings.Contains(r.path, "{id}") && strings.Contains(m.ID, "/") {
		return false
	}
	expr := ""
	for part := range strings.SplitSeq(r.path, "/") {
		if part == "**" {
			expr += "(/[^/]+)*"
		} else {
			expr += "/" + strings.NewReplacer("*", "[^/]*", "?", "[^/]", "{id}", regexp.QuoteMeta(m.ID), "{a,b}", "(a|b)", ".", `\.`).Replace(part)
		}
	}
	return regexp.MustCompile("^" + expr + "$").MatchString("/" + name)
}

// isPlain reports whether the rule is taken as written: it matches some file, or would not with /** after it.
func (r modelRule) isPlain() bool {
	matchesAny := func(path string) bool {
		general := modelRule{env: r.env, path: strings.ReplaceAll(path, "{id}", "?*")}
		for file := range modelFiles {
			if env, name, _ := strings.Cut(file, "/"); general.matches(Minion{}, env, name) {
				return true
			}
		}
		return false
	}
	return matchesAny(r.path) || strings.Contains(r.path, "/") && !matchesAny(r.path+"/**")
}

func modelAllows(rules []modelRule, m Minion, env, name string) bool {
	for _, r := range rules {
		if r.matches(m, env, name) {
			return r.allow == "*" || r.allow == m.ID || r.allow == "G@roles:db" && m.Trusted.Has("roles")
		}
	}
	return false
}

// The model's tree. Each file has its other names: where its links lead.
var (
	modelNames = []string{"a", "b", "w1", "w11", "w*"}
	modelLinks = map[string]string{"base/b/link": "../a/w1/w1.key", "base/folder": "a/w11", "prod/w1/far": "../../base/b/a/f"}
	modelFiles = func() map[string][]string {
		files := map[string][]string{
			"base/b/link": {"base/a/w1/w1.key"}, "prod/w1/far": {"base/b/a/f"},
			"base/folder/f": {"base/a/w11/f"}, "base/folder/w1.key": {"base/a/w11/w1.key"}, "base/f": nil, "base/w1.key": nil, "prod/a": nil,
		}
		for _, outer := range modelNames {
			for _, inner := range modelNames {
				files["base/"+outer+"/"+inner+"/f"], files["base/"+outer+"/"+inner+"/w1.key"] = nil, nil
			}
		}
		return files
	}()
)

func modelSees(rules []modelRule, m Minion, file string) bool {
	return !slices.ContainsFunc(append([]string{file}, modelFiles[file]...), func(name string) bool {
		env, name, _ := strings.Cut(name, "/")
		return !modelAllows(rules, m, env, name)
	})
}

func TestRulesAgreeWithAPlainModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(t, seed.Value.Set("1"))
	}
	files := map[string]string{}
	for name, ends := range modelFiles {
		if ends == nil {
			files[name] = "x"
		}
	}
	for name, to := range modelLinks {
		files[name] = "-> " + to
	}
	x := start(t, roots, files)
	part := rapid.SampledFrom([]string{"a", "b", "w1", "w11", "folder", "f", "*", "*", "w?", "{a,b}", "{id}", "{id}", "{id}.key", "*.key"})
	rule := rapid.Custom(func(t *rapid.T) modelRule {
		parts := rapid.SliceOfN(part, 0, 3).Draw(t, "parts")
		if at := rapid.IntRange(0, 5).Draw(t, "at"); at < 5 || len(parts) == 0 {
			parts = slices.Insert(parts, min(at, len(parts)), "**")
		}
		return modelRule{
			env: rapid.SampledFrom([]string{"*", "base", "prod"}).Draw(t, "env"), path: strings.Join(parts, "/"),
			allow: rapid.SampledFrom([]string{"*", "nobody", "G@roles:db", "w1"}).Draw(t, "allow"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := rapid.SliceOfN(rule.Filter(modelRule.isPlain), 1, 6).Draw(t, "rules")
		if rapid.Bool().Draw(t, "open") {
			rules = append(rules, modelRule{"*", "**", "*"})
		}
		text := "files:\n"
		for _, r := range rules {
			text += fmt.Sprintf("- {env: '%s', path: '%s', allow: '%s'}\n", r.env, r.path, r.allow)
		}
		must(t, os.WriteFile(x.dir+"/rules.yaml", []byte(text), 0o644))
		var err error
		x.policies, err = policy.Open(policy.Config{HostConfig: policy.HostConfig{Policy: "rules.yaml"}, OwnConfig: policy.OwnConfig{TrustedGrains: []string{"roles"}}}, policy.Options{Base: x.dir, Log: zap.NewNop()})
		must(t, err)
		compare := x.compareWithModel
		if _, errs := x.reviewRules(); errs != "" {
			compare = x.servesNoMoreThanModel
		}
		for _, m := range []Minion{minion("w1"), minion("w11"), minion("w*"), minion("a", "db"), minion("a/w1")} {
			compare(t, rules, m)
		}
	})
}

// servesNoMoreThanModel is for rules with an error, which may hold files back.
func (x *tenant) servesNoMoreThanModel(t *rapid.T, rules []modelRule, m Minion) {
	for file := range modelFiles {
		env, name, _ := strings.Cut(file, "/")
		if _, err := x.Stat(t.Context(), m, env, name); err == nil && !modelSees(rules, m, file) {
			t.Fatalf("%s can read %s", m.ID, file)
		}
	}
}

func (x *tenant) compareWithModel(t *rapid.T, rules []modelRule, m Minion) {
	files, dirs := map[string][]string{}, map[string][]string{}
	for _, file := range slices.Sorted(maps.Keys(modelFiles)) {
		env, name, _ := strings.Cut(file, "/")
		want := modelSees(rules, m, file)
		if _, err := x.Stat(t.Context(), m, env, name); (err == nil) != want {
			t.Fatalf("%s reading %s: %v, want %v", m.ID, file, err, want)
		}
		if want {
			files[env] = append(files[env], name)
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				dirs[env] = append(dirs[env], dir)
			}
		}
	}
	for _, env := range []string{"base", "prod"} {
		slices.Sort(dirs[env])
		want := strings.Join(files[env], " ") + "|" + strings.Join(slices.Compact(dirs[env]), " ") + "||"
		if got := x.lists(m, env, ""); !strings.HasPrefix(got, want) {
			t.Fatalf("%s lists %s as\n%s, want\n%s", m.ID, env, got, want)
		}
	}
	if got, want := x.envs(m), strings.Join(slices.Sorted(maps.Keys(files)), " "); got != want {
		t.Fatalf("%s has the environments %q, want %q", m.ID, got, want)
	}
}

func BenchmarkList100000FilesUnder1000Rules(b *testing.B) {
	rules := "files:\n- {path: 'hosts/{id}/**', allow: '*'}\n- {path: 'hosts/**', allow: []}\n- {path: '**/{id}.key', allow: '*'}\n"
	files := map[string]string{}
	for app := range 1000 {
		if app%10 == 0 {
			rules += fmt.Sprintf("- {path: '**/*.secret%d', allow: []}\n", app)
		} else {
			rules += fmt.Sprintf("- {path: 'apps/app%d/**', allow: 'G@roles:r%d'}\n", app, app%50)
		}
		for f := range 90 {
			files[fmt.Sprintf("base/apps/app%d/file%d.sls", app, f)] = ""
		}
		for f := range 10 {
			files[fmt.Sprintf("base/hosts/web%d/file%d", app, f)] = ""
		}
	}
	files["policy.yaml"] = rules + "- {path: '**', allow: '*'}"
	x := start(b, roots, files)
	list := func(b *testing.B, i int) {
		paths, err := x.List(b.Context(), minion(fmt.Sprint("web", i%1000), fmt.Sprint("r", i%50)), Files, "base", "")
		if err != nil || len(paths) < 9010 {
			b.Fatal(len(paths), err)
		}
	}
	list(b, 0)
	list(b, 0)
	b.Run("after an edit to the policy", func(b *testing.B) {
		for b.Loop() {
			x.trees[0].policy = nil
			list(b, 0)
		}
	})
	b.Run("each minion", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			list(b, i)
		}
	})
}
