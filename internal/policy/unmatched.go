package policy

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"weak"

	"strait/internal/tree"
)

// A rule that matches no file guards none, and a later rule then serves what it was written for. So each such rule is
// followed by its guesses: the rules that it would be if a slip in it were corrected. A file that a guess decides is
// served to nobody. A minion that the rule allows gets a failure, and the file stays in its lists, since it would
// delete its copy of a file that is absent.

// Trees are the files that the rules are applied to.
type Trees struct {
	Snapshots []*tree.Snapshot
	Mounts    []tree.Name // each an environment and a prefix, beneath which the files cannot be listed
}

// An unmatched is a file rule of which the path, or one of the environments, matches nothing, or that is shadowed.
type unmatched struct {
	rule   *fileRule
	envs   []int // those of the rule's that do not exist
	path   bool
	shadow shadow
	loose  bool // the path may need one of looseCorrections
}

// applied remembers the last answer of Policy.For.
type applied struct {
	mu        sync.Mutex
	snapshots []weak.Pointer[tree.Snapshot]
	unmatched []unmatched
	policy    *Policy
}

// For returns the policy to serve those trees by: p, with guesses for its rules that match nothing there. A file that
// appears later is covered too. The result stays the same for as long as the same rules match nothing.
func (p *Policy) For(trees Trees) *Policy {
	if p.files == nil {
		return p
	}
	last := &p.files.applied
	last.mu.Lock()
	defer last.mu.Unlock()
	same := func(a weak.Pointer[tree.Snapshot], b *tree.Snapshot) bool { return a.Value() == b }
	if last.policy != nil && slices.EqualFunc(last.snapshots, trees.Snapshots, same) {
		return last.policy
	}
	last.snapshots = nil
	for _, snapshot := range trees.Snapshots {
		last.snapshots = append(last.snapshots, weak.Make(snapshot))
	}
	found := p.files.unmatchedIn(trees)
	if last.policy == nil || !slices.EqualFunc(found, last.unmatched, unmatched.equal) {
		last.policy, last.unmatched = p.withGuesses(found), found
	}
	return last.policy
}

// HasFileRules reports whether [Policy.For] has any use for the trees.
func (p *Policy) HasFileRules() bool { return p.files != nil }

func (u unmatched) equal(other unmatched) bool {
	return u.rule == other.rule && u.path == other.path && u.shadow.by == other.shadow.by && slices.Equal(u.envs, other.envs)
}

func (p *Policy) withGuesses(found []unmatched) *Policy {
	f, derived := p.files, *p
	derived.files = &fileRules{at: f.at, rules: f.rules, allows: f.allows, envs: f.envs, audit: p.audit, unmatched: found}
	return &derived
}

func (f *fileRules) unmatchedIn(trees Trees) (found []unmatched) {
	envs := trees.envs()
	for _, rule := range f.rules {
		u := unmatched{rule: rule}
		for _, i := range rule.envs {
			if !slices.ContainsFunc(envs, f.envs[i].glob.Match) {
				u.envs = append(u.envs, i)
			}
		}
		u.path = !slices.ContainsFunc(envs, func(env string) bool {
			return f.mayApplyTo(u, env) && trees.hasMatch(env, rule.path)
		})
		if u.path {
			u.loose = rule.guards() && !f.backsPersonalRule(rule)
		} else {
			u.shadow = f.shadowOver(rule, trees, envs)
		}
		if u.path || u.envs != nil || u.shadow.by != nil {
			found = append(found, u)
		}
	}
	return found
}

// backsPersonalRule reports whether the rule closes a folder of minions' own files, which is empty until one has some.
func (f *fileRules) backsPersonalRule(rule *fileRule) bool {
	return slices.ContainsFunc(f.rules, func(other *fileRule) bool { return other.path.personal() && other.path.prefix == rule.path.prefix })
}

// mayApplyTo reports whether the rule is for env, or would be after a correction.
func (f *fileRules) mayApplyTo(u unmatched, env string) bool {
	return u.rule.envs == nil || env == tree.AnyEnv && u.envs != nil ||
		slices.ContainsFunc(u.rule.envs, func(i int) bool { return f.envs[i].glob.Match(env) }) ||
		slices.ContainsFunc(u.envs, func(i int) bool { return f.envs[i].meant.Match(fold(env)) })
}

func (t Trees) envs() (envs []string) {
	for _, snapshot := range t.Snapshots {
		envs = append(envs, snapshot.Envs()...)
	}
	for _, mount := range t.Mounts {
		envs = append(envs, mount.Env)
	}
	slices.Sort(envs)
	return slices.Compact(envs)
}

// paths yields the files of env that start with prefix.
func (t Trees) paths(env, prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, snapshot := range t.Snapshots {
			paths := snapshot.Env(env).Paths()
			for i, _ := slices.BinarySearch(paths, prefix); i < len(paths) && strings.HasPrefix(paths[i], prefix); i++ {
				if !yield(paths[i]) {
					return
				}
			}
		}
	}
}

func (t Trees) hasMatch(env string, p pattern) bool {
	p = p.forAnyID()
	for path := range t.paths(env, p.prefix) {
		if p.match(path, "") {
			return true
		}
	}
	return false
}

// mayBeMounted reports whether a mount could hold a file that p matches.
func (t Trees) mayBeMounted(p pattern) bool {
	return slices.ContainsFunc(t.Mounts, func(mount tree.Name) bool {
		return strings.HasPrefix(p.prefix, mount.Path) || strings.HasPrefix(mount.Path, p.prefix)
	})
}

// guesses returns the rules, with folded paths, that u stands for in an environment. matches says how that fits each of
// the policy's patterns.
func (u unmatched) guesses(matches []envMatch) (rules []*fileRule) {
	written := u.rule.appliesTo(matches)
	meant := slices.ContainsFunc(u.envs, func(i int) bool { return matches[i] == nearMatch })
	if written && !u.path && u.shadow.by == nil || !written && !meant {
		return nil
	}
	texts := []string{u.rule.path.text}
	if u.path {
		texts = corrections(texts[0])
	}
	evident := len(texts)
	if u.loose {
		texts = append(texts, looseCorrections(u.rule.path.text)...)
	}
	for i, text := range texts {
		if path, err := newPattern(fold(text)); err == nil {
			rule := *u.rule
			rule.path, rule.guessFor, rule.envSlip = path, u.rule, !written
			rule.loose, rule.shadow = i >= evident, u.shadow
			rules = append(rules, &rule)
		}
	}
	return rules
}

// slip describes the mistake of which the guess is the correction, given a file that shows it.
func (rule *fileRule) slip(path string) string {
	written := rule.guessFor.path
	var slips []string
	if rule.envSlip {
		slips = append(slips, "the rule's env matches no environment as it is spelt")
	}
	if rule.shadow.by != nil {
		slips = append(slips, rule.shadow.explain(written))
	} else if !written.forAnyID().match(path, "") {
		slips = append(slips, fmt.Sprintf("the path %q matches no file; did you mean %q?", written.text, written.corrected(path)))
	}
	return strings.Join(slips, ", and ")
}

// Review returns the file rules that decide nothing in the trees. Those that are shadowed, or would match after a
// correction, are errors, and others that match nothing are warnings.
func (p *Policy) Review(trees Trees) (warnings []string, err error) {
	if p.files == nil {
		return nil, nil
	}
	f := p.For(trees).files
	examples := f.examples(trees)
	envs := trees.envs()
	var errs []error
	for _, u := range f.unmatched {
		for _, i := range u.envs {
			near := slices.IndexFunc(envs, func(env string) bool { return f.envs[i].meant.Match(fold(env)) })
			switch {
			case near >= 0:
				errs = append(errs, fmt.Errorf("%s: env %q matches no environment; did you mean %q?%s",
					u.rule.at, f.envs[i].name, envs[near], listAdvice(f.envs[i].name)))
			case !slices.Contains(envs, tree.AnyEnv):
				warnings = append(warnings, fmt.Sprintf("%s: env %q matches no environment", u.rule.at, f.envs[i].name))
			}
		}
		example, shown := examples[u.rule]
		switch written := u.rule.path; {
		case u.shadow.by != nil:
			errs = append(errs, fmt.Errorf("%s: %s", u.rule.at, u.shadow.explain(written)))
		case !u.path:
		case shown:
			errs = append(errs, fmt.Errorf("%s: the path %q matches no file; did you mean %q, which matches %s?%s",
				u.rule.at, written.text, written.corrected(example), example, listAdvice(written.text)))
		case !trees.mayBeMounted(written) && slices.ContainsFunc(envs, func(env string) bool { return f.mayApplyTo(u, env) }):
			warnings = append(warnings, fmt.Sprintf("%s: the path %q matches no file", u.rule.at, written.text))
		}
	}
	return slices.Compact(warnings), errors.Join(errs...)
}

// candidates yields the rules for each folder that path lies beneath.
func (r *Rules) candidates(path string) iter.Seq[*fileRule] {
	return func(yield func(*fileRule) bool) {
		for end := range len(path) + 1 {
			if end > 0 && path[end-1] != '/' {
				continue
			}
			for _, rule := range r.byFolder[path[:end]] {
				if !yield(rule) {
					return
				}
			}
		}
	}
}

// examples returns, for each rule whose path has a slip, a file that it would decide after the correction.
func (f *fileRules) examples(trees Trees) map[*fileRule]string {
	examples := map[*fileRule]string{}
	for _, env := range trees.envs() {
		rules := f.in(env)
		guesses := &Rules{byFolder: map[string][]*fileRule{}}
		for _, rule := range rules.allGuesses {
			general := *rule
			general.path = rule.path.forAnyID()
			guesses.add(&general)
		}
		for path := range trees.paths(env, "") {
			folded := fold(path)
			for rule := range guesses.candidates(folded) {
				if examples[rule.guessFor] != "" || !rule.path.match(folded, "") {
					continue
				}
				if rule.overrides(rules.written(path, "")) {
					examples[rule.guessFor] = path
				}
			}
		}
	}
	return examples
}

// ReviewPillarEnvs is [Policy.Review] for pillar_envs, given the environments that pillar_roots names. complete says
// that there are no others.
func (p *Policy) ReviewPillarEnvs(envs []string, complete bool) (warnings []string, err error) {
	var errs []error
	for _, env := range envs {
		_, err := p.pillarRule(env)
		errs = append(errs, err)
	}
	for _, rule := range p.pillarEnvs {
		if complete && !slices.ContainsFunc(envs, func(env string) bool { return rule.env.meant.Match(fold(env)) }) {
			warnings = append(warnings, fmt.Sprintf("%s: pillar_envs has %q, which matches no environment", rule.at, rule.env.name))
		}
	}
	return warnings, errors.Join(errs...)
}
