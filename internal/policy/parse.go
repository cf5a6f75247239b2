package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/target"
	"strait/internal/textfile"
	"strait/internal/value"
)

// nobody is how an empty list of minions is shown.
const nobody = "nobody"

// A document is a rendered policy file.
type document struct {
	data any
	at   func(path ...any) Position
}

// A parser builds a Policy from a document.
type parser struct {
	*Policy
	document
	allowances map[string]*allowance
}

// parse checks the document whole, runs its tests, and returns the policy.
func parse(doc document, cfg Config) (*Policy, error) {
	p := &parser{
		Policy:     &Policy{trusted: cfg.TrustedGrains, audit: cfg.FilesMode == "audit"},
		document:   doc,
		allowances: map[string]*allowance{},
	}
	top := &value.Map{}
	if doc.data != nil {
		var err error
		if top, err = p.table(doc.data, nil, "groups", "grains", "files", "files_mode", "pillar_envs", "tests"); err != nil {
			return nil, err
		}
	}
	if err := p.parseGroups(top.Get("groups"), cfg.Nodegroups); err != nil {
		return nil, err
	}
	for _, section := range []struct {
		key   string
		parse func(any) error
	}{
		{"grains", p.parseGrains}, {"files", p.parseFiles}, {"files_mode", p.parseMode},
		{"pillar_envs", p.parsePillarEnvs}, {"tests", p.runTests},
	} {
		if data, has := top.Lookup(section.key); has {
			if err := section.parse(data); err != nil {
				return nil, err
			}
		}
	}
	return p.Policy, nil
}

// where is the path to a key or a list item in the document.
type where []any

func (w where) and(step any) where { return append(slices.Clip(w), step) }

func (p *parser) errorf(w where, format string, a ...any) error {
	return fmt.Errorf("%s: %w", p.at(w...), fmt.Errorf(format, a...))
}

// table returns data as a map that has no key but the known ones.
func (p *parser) table(data any, w where, known ...string) (*value.Map, error) {
	table, ok := data.(*value.Map)
	if !ok {
		return nil, p.errorf(w, "expected a map with the keys %s", strings.Join(known, ", "))
	}
	for key := range table.All() {
		name := value.Str(key)
		if slices.Contains(known, name) {
			continue
		}
		if near := config.Nearest(name, known); near != "" {
			return nil, p.errorf(w.and(key), "unknown key %q; did you mean %q?", name, near)
		}
		return nil, p.errorf(w.and(key), "unknown key %q; the keys here are %s", name, strings.Join(known, ", "))
	}
	return table, nil
}

// eachEntry visits a section that is a list of maps, each of which must have the
// first few of the known keys.
func (p *parser) eachEntry(section string, data any, required int, known []string, visit func(*value.Map, where) error) error {
	list, ok := data.([]any)
	if !ok && data != nil {
		return p.errorf(where{section}, "%s must be a list, with a dash before each entry", section)
	}
	for i, item := range list {
		w := where{section, i}
		entry, err := p.table(item, w, known...)
		if err != nil {
			return err
		}
		for _, key := range known[:required] {
			if entry.Get(key) == nil {
				return p.errorf(w, "an entry of %s needs %s", section, key)
			}
		}
		if err := visit(entry, w); err != nil {
			return err
		}
	}
	return nil
}

// texts reads one word, or a list of them. A number is a word too.
func (p *parser) texts(data any, w where) ([]string, error) {
	var texts []string
	for _, item := range value.AsList(data) {
		switch item.(type) {
		case string, int64:
			texts = append(texts, value.Str(item))
		default:
			return nil, p.errorf(w, "%v must be text, or a list of text, but YAML read %.60s; put it in quotes", w[len(w)-1], value.Repr(item))
		}
	}
	return texts, nil
}

func (p *parser) parseGroups(data any, nodegroups Nodegroups) error {
	own, ok := data.(*value.Map)
	if !ok && data != nil {
		return p.errorf(where{"groups"}, "groups must be a map from names to targets")
	}
	p.groupDefs, p.groupAt = nodegroups.values(), map[string]Position{}
	for key, definition := range own.All() {
		name, at := value.Str(key), p.at("groups", key)
		if p.groupDefs.Has(name) {
			p.remarks = append(p.remarks, fmt.Sprintf("%s: the group %q takes the place of the one in nodegroups", at, name))
		}
		p.groupDefs.Set(name, definition)
		p.groupAt[name] = at
	}
	var err error
	if p.groups, err = target.NewGroups(p.groupDefs); err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*target.GroupError](err); ok && p.groupAt[fault.Group] != (Position{}) {
		return fmt.Errorf("%s: %w", p.groupAt[fault.Group], err)
	}
	return config.KeyErrorf("nodegroups", "nodegroups: %w", err)
}

// allowance compiles a compound target, or a list of them that means any one.
func (p *parser) allowance(data any, w where) (*allowance, error) {
	words, err := p.texts(data, w)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%q", words)
	if strings.ContainsAny(key, textfile.CurlyQuotes) {
		return nil, p.errorf(w, "the target %s has curly quotes, which YAML takes for part of it; write ' instead", summary(words))
	}
	if known := p.allowances[key]; known != nil {
		return known, nil
	}
	a := &allowance{text: summary(words), at: p.at(w...), index: len(p.targets)}
	if a.Target, err = target.Compile("compound", expression(words), target.Options{Groups: p.groups}); err == nil {
		err = p.CheckTrusted(a.Target)
	}
	if err != nil {
		return nil, p.errorf(w, "the target %s: %w", a.text, err)
	}
	p.allowances[key], p.targets = a, append(p.targets, a)
	return a, nil
}

// expression joins a list of targets into one. A list of ids stays a list, which
// is matched as a set, and so does one that has its own operators, as in Salt.
func expression(words []string) any {
	isOperator := func(word string) bool { return slices.Contains([]string{"and", "or", "not", "(", ")"}, word) }
	isTarget := func(word string) bool { return strings.ContainsAny(word, "@*?[ ") }
	switch {
	case len(words) == 1:
		return words[0]
	case slices.ContainsFunc(words, isOperator) || !slices.ContainsFunc(words, isTarget):
		return value.List(words)
	}
	return "( " + strings.Join(words, " ) or ( ") + " )"
}

func summary(words []string) string {
	const most = 120
	text := strings.Join(words, ", ")
	switch {
	case len(words) == 0:
		return nobody
	case len(text) > most:
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return text
}

func (p *parser) parseGrains(data any) error {
	var rules []*grainRule
	err := p.eachEntry("grains", data, 2, []string{"target", "set"}, func(entry *value.Map, w where) error {
		allow, err := p.allowance(entry.Get("target"), w.and("target"))
		if err != nil {
			return err
		}
		set, err := p.trustedGrains(entry.Get("set"), w.and("set"))
		rules = append(rules, &grainRule{target: allow, set: set, at: p.at(w...), order: len(rules)})
		return err
	})
	if err == nil {
		p.grains = arrange(rules)
	}
	return err
}

func (p *parser) trustedGrains(data any, w where) (*value.Map, error) {
	grains, ok := data.(*value.Map)
	if !ok && data != nil {
		return nil, p.errorf(w, "%v must be a map of grains", w[len(w)-1])
	}
	for key := range grains.All() {
		if name, _ := key.(string); !slices.Contains(p.trusted, name) {
			return nil, p.errorf(w.and(key), "the grain %q is not trusted, so nothing can give it a value; add it to trusted_grains", value.Str(key))
		}
	}
	return grains, nil
}

func (p *parser) parseFiles(data any) error {
	p.files = &fileRules{at: p.at("files")}
	envIndex, used := map[string]int{}, map[*allowance]bool{}
	return p.eachEntry("files", data, 2, []string{"path", "allow", "env"}, func(entry *value.Map, w where) error {
		allow, err := p.allowance(entry.Get("allow"), w.and("allow"))
		if err != nil {
			return err
		}
		if !used[allow] {
			used[allow], p.files.allows = true, append(p.files.allows, allow)
		}
		names, err := p.texts(entry.Get("env"), w.and("env"))
		if err != nil {
			return err
		}
		if entry.Has("env") && len(names) == 0 {
			return p.errorf(w.and("env"), "env is empty; leave it out to mean every environment")
		}
		var envs []int
		for _, name := range names {
			if !ValidEnv(name) || strings.ContainsAny(name, "{}") {
				return p.errorf(w.and("env"), "env %q: write a name, a pattern such as dev*, or a list of them", name)
			}
			if _, known := envIndex[name]; !known {
				envIndex[name] = len(p.files.envs)
				p.files.envs = append(p.files.envs, newEnvPattern(name))
			}
			envs = append(envs, envIndex[name])
		}
		paths, err := p.texts(entry.Get("path"), w.and("path"))
		if err != nil {
			return err
		}
		for _, text := range paths {
			path, err := newPattern(text)
			if err != nil {
				return p.errorf(w.and("path"), "path %q: %w", text, err)
			}
			p.files.rules = append(p.files.rules, &fileRule{envs: envs, path: path, allow: allow, at: p.at(w...), order: len(p.files.rules)})
		}
		return nil
	})
}

func (p *parser) parseMode(data any) error {
	mode := value.Str(data)
	if err := checkMode(mode); err != nil {
		return p.errorf(where{"files_mode"}, "%w", err)
	}
	if mode == "audit" {
		p.audit, p.auditAt = true, p.at("files_mode")
	}
	return nil
}

func (p *parser) parsePillarEnvs(data any) error {
	envs, ok := data.(*value.Map)
	if !ok && data != nil {
		return p.errorf(where{"pillar_envs"}, "pillar_envs must be a map from environments to targets")
	}
	p.pillarEnvs, p.pillarAt = []pillarRule{}, p.at("pillar_envs")
	for key, data := range envs.All() {
		w := where{"pillar_envs", key}
		allow, err := p.allowance(data, w)
		if err != nil {
			return err
		}
		p.pillarEnvs = append(p.pillarEnvs, pillarRule{env: newEnvPattern(value.Str(key)), allow: allow, at: p.at(w...)})
	}
	return nil
}
