package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"strait/internal/acl"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/target"
	"strait/internal/wire"
)

// Targets compiles targets with the groups of a policy. It needs no minions.
type Targets struct {
	Policy   func() (*policy.Policy, error)
	Switches *sync.Map // of *compiledSwitch, by target; it lasts as long as the settings
}

// These bound a target that a minion gives, which compiles to many times its size.
const (
	MaxMinionTarget   = 1 << 20
	maxMinionPatterns = 32 << 10
)

// A Selector is a target as an operator or a minion gives it.
type Selector struct {
	Target    any    // a string or a list
	Kind      string // Salt's tgt_type; glob if empty
	Delimiter string
}

// ExactPillar returns the kind of target to use when a minion gives it: one that matches pillar values only whole, so
// that it cannot find another's secret a letter at a time.
func ExactPillar(kind string) string {
	switch kind = strings.ToLower(kind); kind {
	case "pillar", "pillar_pcre":
		return "pillar_exact"
	case "compound":
		return "compound_pillar_exact"
	}
	return kind
}

// Compile compiles a selector, with the tenant's groups.
func (t Targets) Compile(s Selector) (*target.Target, error) { return t.compile(s, 0) }

// CompileForMinion is Compile for a target that a minion has given.
func (t Targets) CompileForMinion(s Selector) (*target.Target, error) {
	if len(wire.Marshal(s.Target)) > MaxMinionTarget {
		return nil, refusal.Invalidf("the target is larger than %d MiB", MaxMinionTarget>>20)
	}
	return t.compile(s, maxMinionPatterns)
}

func (t Targets) compile(s Selector, maxPatterns int) (*target.Target, error) {
	options := target.Options{Delimiter: s.Delimiter, MaxPatterns: maxPatterns}
	p, errPolicy := t.Policy()
	if errPolicy == nil {
		options.Groups = p.Groups()
	}
	compiled, err := target.Compile(s.Kind, s.Target, options)
	if err != nil {
		return nil, refusal.Invalidf("%w", errors.Join(err, errPolicy)) // without a policy, only what needs no groups compiles
	}
	return compiled, nil
}

// CheckScopes returns an error unless each target of a list compiles, and rests on trusted facts alone.
func (t Targets) CheckScopes(list *acl.List) error {
	for _, text := range list.Targets() {
		if _, err := t.compileScope(text); err != nil {
			return err
		}
	}
	return nil
}

// compileScope is called at each use, since a group or the trusted grains may have changed since the list was written.
func (t Targets) compileScope(text string) (*target.Target, error) {
	p, err := t.Policy()
	if err != nil {
		return nil, err
	}
	compiled, err := target.Compile("compound", text, target.Options{Groups: p.Groups()})
	if err == nil {
		err = p.CheckTrusted(compiled)
	}
	if err != nil {
		return nil, refusal.Invalidf("the target %.200q cannot give rights: %w", text, err)
	}
	return compiled, nil
}

// Within returns those of ids that are in a scope, in the same order. If its grain stops being trusted, a target
// matches no minion.
func (f *Fleet) Within(ctx context.Context, scope acl.Scope, ids []string) ([]string, error) {
	if scope.All {
		return ids, nil
	}
	inside, outside := make([]bool, len(ids)), slices.Clone(ids)
	for _, text := range scope.Targets {
		compiled, err := f.compileScope(text)
		if refusal.Is(err, refusal.Invalid) {
			f.Log.Warn("untrusted scope", "a target in a list of rights matches no minion", err)
			continue
		} else if err != nil {
			return nil, err
		}
		results, err := f.match(ctx, compiled, 0, outside, allWorkers)
		if err != nil {
			return nil, err
		}
		outside = outside[:0]
		for i, id := range ids {
			if inside[i] {
				continue
			}
			inside[i], results = results[0].matched && results[0].doubt == "", results[1:]
			if !inside[i] {
				outside = append(outside, id)
			}
		}
	}
	within := outside[:0]
	for i, id := range ids {
		if inside[i] {
			within = append(within, id)
		}
	}
	return within, nil
}
