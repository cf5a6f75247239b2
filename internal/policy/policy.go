// Package policy holds a tenant's policy: its groups, what it believes about a
// minion's grains, and who may read which files and pillar environments.
//
//	source, err := policy.Open(cfg, policy.Options{Base: dir, Log: log})
//	...
//	p, err := source.Current()
//	...
//	belief, err := p.Believe("web01", claimed, grants)
//	...
//	decision, err := p.PillarEnv(belief.Minion(), "prod")
//
// It decides and explains. Storing grants, checking certificates and tokens, and
// serving files are the work of others.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"strait/internal/target"
	"strait/internal/textfile"
	"strait/internal/value"
)

// A Policy is one version of the policy. It never changes, and is safe for
// concurrent use.
type Policy struct {
	trusted    []string
	groups     *target.Groups
	groupDefs  *value.Map
	groupAt    map[string]Position
	grains     grainRules
	files      *fileRules // nil hides nothing
	audit      bool
	auditAt    Position     // zero if the configuration sets it
	pillarEnvs []pillarRule // nil hides nothing
	pillarAt   Position
	targets    []*allowance // every distinct target, for Warnings
	remarks    []string
}

// A Position is a line of the policy. The zero Position is nowhere.
type Position struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// An allowance is a target as the policy wrote it.
type allowance struct {
	*target.Target
	text  string
	at    Position // where it is first used
	index int
}

// A Decision is an answer, and the rule that gave it.
type Decision struct {
	Allowed bool     `json:"allowed"`
	Rule    Position `json:"rule,omitzero"` // zero if the policy has no such rules
	Reason  string   `json:"reason"`
}

func (d Decision) String() string {
	if d.Rule == (Position{}) {
		return d.Reason
	}
	return d.Rule.String() + ": " + d.Reason
}

// Groups returns the policy's groups and the configuration's nodegroups.
func (p *Policy) Groups() *target.Groups { return p.groups }

// Group returns how a group is defined, and where: nowhere, for a nodegroup.
func (p *Policy) Group(name string) (definition any, at Position) {
	return p.groupDefs.Get(name), p.groupAt[name]
}

// Trusts reports whether key is a grain that a minion cannot choose.
func (p *Policy) Trusts(key string) bool { return key == "id" || slices.Contains(p.trusted, key) }

// Reserves reports whether a target could take the grain name for a trusted one.
func (p *Policy) Reserves(name string) bool { return p.Trusts(p.protectedKeyFor(name)) }

// meantGrain returns the trusted grain from which key differs only in letter case, or "".
func (p *Policy) meantGrain(key string) string {
	i := slices.IndexFunc(p.trusted, func(name string) bool { return name != key && strings.EqualFold(name, key) })
	if i < 0 {
		return ""
	}
	return p.trusted[i]
}

// Targets yields each distinct target of the rules, with the place where it is first used.
func (p *Policy) Targets() iter.Seq2[Position, *target.Target] {
	return func(yield func(Position, *target.Target) bool) {
		for _, a := range p.targets {
			if !yield(a.at, a.Target) {
				return
			}
		}
	}
}

// CheckTrusted returns an error unless t rests only on facts that a minion
// cannot choose: its id, trusted grains, and groups made of those.
func (p *Policy) CheckTrusted(t *target.Target) error {
	facts := t.Facts()
	through := ""
	if len(facts.Groups) > 0 {
		through = " (directly or through N@" + strings.Join(facts.Groups, ", N@") + ")"
	}
	for _, key := range facts.Grains {
		if key == "*" {
			return fmt.Errorf("it rests on every grain%s, and a minion can add any; name a trusted one", through)
		}
		if meant := p.meantGrain(key); meant != "" {
			return fmt.Errorf("it rests on the grain %q%s, and letter case counts; write %s", key, through, meant)
		}
		if !p.Trusts(key) {
			return fmt.Errorf("it rests on the grain %q%s, which is not trusted: a minion can claim any value; add it to trusted_grains", key, through)
		}
	}
	switch {
	case facts.Pillar:
		return errors.New("it rests on pillar (I@ or J@)" + through + ", which is not trusted; use ids or trusted grains")
	case facts.Address:
		return errors.New("it rests on an address (S@)" + through + ", which is not trusted: a minion reports its own; use ids or trusted grains")
	}
	return nil
}

type pillarRule struct {
	env   envPattern
	allow *allowance
	at    Position
}

// PillarEnv decides whether m may have pillar from env. An exact name decides,
// or else the first pattern that matches.
func (p *Policy) PillarEnv(m target.Minion, env string) (Decision, error) {
	if p.pillarEnvs == nil {
		return Decision{Allowed: true, Reason: "the policy has no pillar_envs"}, nil
	}
	rule, err := p.pillarRule(env)
	switch {
	case err != nil:
		return Decision{}, err
	case rule == nil:
		return Decision{Rule: p.pillarAt, Reason: "pillar_envs does not name the environment"}, nil
	}
	return rule.allow.decide(m, rule.at, rule.env.name)
}

// pillarRule returns the rule that decides env, or nil. It fails if another would
// decide after a correction of its spelling.
func (p *Policy) pillarRule(env string) (*pillarRule, error) {
	i := slices.IndexFunc(p.pillarEnvs, func(r pillarRule) bool { return r.env.name == env })
	if i < 0 {
		i = slices.IndexFunc(p.pillarEnvs, func(r pillarRule) bool { return fold(textfile.TrimStray(r.env.name)) == fold(env) })
	}
	if i < 0 {
		i = slices.IndexFunc(p.pillarEnvs, func(r pillarRule) bool { return r.env.match(env) != noMatch })
	}
	if i < 0 {
		return nil, nil
	}
	rule := &p.pillarEnvs[i]
	if rule.env.name != env && rule.env.match(env) != fullMatch {
		return nil, fmt.Errorf("%s: pillar_envs has %q, which does not match the environment %.80q; did you mean %.80[3]q? If both exist, name both",
			rule.at, rule.env.name, env)
	}
	return rule, nil
}

func (a *allowance) decide(m target.Minion, at Position, subject string) (Decision, error) {
	allowed, err := a.Decide(m)
	if err != nil {
		return Decision{}, fmt.Errorf("%s: %w", at, err)
	}
	verb := " allows only "
	if allowed || a.text == nobody {
		verb = " allows "
	}
	return Decision{Allowed: allowed, Rule: at, Reason: subject + verb + a.text}, nil
}

// Warnings describes rules that may not do what they seem to. AnyID says what
// lets a new minion pick its own id, and is empty if nothing does.
func (p *Policy) Warnings(anyID string) []string {
	warnings := slices.Clone(p.remarks)
	warn := func(at Position, format string, a ...any) {
		warnings = append(warnings, at.String()+": "+fmt.Sprintf(format, a...))
	}
	if p.audit {
		warn(cmp.Or(p.auditAt, Position{File: "the configuration"}), "files_mode is audit, so no file rule is enforced and every minion can read every file")
	}
	pickedID := "but a new minion can choose its id through " + anyID
	for _, t := range p.targets {
		facts := t.Facts()
		for _, key := range facts.Negated {
			warn(t.at, "%s gives a right for lacking a value of %q, and a minion can withhold a certificate, token or signed grain; say who may instead", t.text, key)
		}
		if ids, exact := t.IDs(); anyID != "" && facts.ID && t.text != "*" && (!exact || len(ids) > 0) {
			warn(t.at, "%s decides by id, %s", t.text, pickedID)
		}
	}
	if p.files == nil {
		return warnings
	}
	for _, rule := range p.files.rules {
		if anyID != "" && rule.path.personal() {
			warn(rule.at, "%s decides by id, %s", rule.path.text, pickedID)
		}
		if rule.path.hasStarBesideID() {
			warn(rule.at, "in %s, {id} shares a name with a wildcard, so web1 may also match the files of web1.example.com or web10; give each minion a folder", rule.path.text)
		}
	}
	return warnings
}
