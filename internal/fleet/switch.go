package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"strait/internal/policy"
	"strait/internal/target"
)

// A Switch is on for all minions, for none, or for those that a compound target matches.
type Switch struct {
	all    bool
	target string
}

// UnmarshalTOML takes true, false or a target.
func (s *Switch) UnmarshalTOML(data any) error {
	switch data := data.(type) {
	case bool:
		s.all = data
	case string:
		if word := strings.ToLower(strings.TrimSpace(data)); word == "true" || word == "false" || word == "" {
			return fmt.Errorf("%q would be a target; write true or false without quotes", data)
		}
		s.target = data
	default:
		return errors.New("expected true, false or a target")
	}
	return nil
}

// Used reports whether the switch can be on for any minion.
func (s Switch) Used() bool { return s.all || s.target != "" }

type compiledSwitch struct {
	policy *policy.Policy
	target *target.Target
}

// compileSwitch compiles a switch's target once for each policy, whose groups it may use.
func (t Targets) compileSwitch(expression string) (*target.Target, error) {
	p, err := t.Policy()
	if err != nil {
		return nil, err
	}
	if known, ok := t.Switches.Load(expression); ok && known.(*compiledSwitch).policy == p {
		return known.(*compiledSwitch).target, nil
	}
	compiled, err := target.Compile("compound", expression, target.Options{Groups: p.Groups()})
	if err != nil {
		return nil, err
	}
	if compiled.Facts().Pillar {
		return nil, fmt.Errorf("%q rests on pillar, which is not known at a sign-in", expression)
	}
	t.Switches.Store(expression, &compiledSwitch{policy: p, target: compiled})
	return compiled, nil
}

// IsOn reports whether a switch is on for a minion.
func (f *Fleet) IsOn(ctx context.Context, sw Switch, id string) (bool, error) {
	if sw.target == "" {
		return sw.all, nil
	}
	compiled, err := f.compileSwitch(sw.target)
	if err != nil {
		return false, err
	}
	return f.Matches(ctx, compiled, id)
}

// CheckSwitch compiles a switch's target. One that demands something of minions must rest on what no minion can choose.
func (t Targets) CheckSwitch(sw Switch, demands bool) error {
	if sw.target == "" {
		return nil
	}
	p, err := t.Policy()
	if err != nil {
		return nil // a tenant without a policy serves nothing, and must not stop the others
	}
	compiled, err := t.compileSwitch(sw.target)
	if err == nil && demands {
		err = p.CheckTrusted(compiled)
	}
	return err
}
