package policy

import (
	"errors"
	"strings"

	"strait/internal/target"
	"strait/internal/value"
)

// runTests holds the policy to its own tests, and reports every one that fails.
// They ask the rules alone, so a file need not exist.
func (p *parser) runTests(data any) error {
	var failures []error
	err := p.eachEntry("tests", data, 1, []string{"minion", "grains", "can", "cannot"}, func(entry *value.Map, w where) error {
		ids, err := p.texts(entry.Get("minion"), w.and("minion"))
		if err != nil {
			return err
		}
		grains, err := p.trustedGrains(entry.Get("grains"), w.and("grains"))
		if err != nil {
			return err
		}
		if len(ids) == 0 || len(value.AsList(entry.Get("can")))+len(value.AsList(entry.Get("cannot"))) == 0 {
			return p.errorf(w, "the test asserts nothing; give it a minion, and can or cannot")
		}
		for _, id := range ids {
			belief, err := p.Believe(id, nil, []GrantedGrains{{FromOperator, grains}})
			if err != nil {
				return err
			}
			for _, verb := range []string{"can", "cannot"} {
				for i, subject := range value.AsList(entry.Get(verb)) {
					failures = append(failures, p.runTest(belief.Minion(), verb, value.Str(subject), w.and(verb).and(i)))
				}
			}
		}
		return nil
	})
	return errors.Join(append(failures, err)...)
}

func (p *parser) runTest(m target.Minion, verb, subject string, w where) error {
	decision, err := p.ask(m, subject)
	switch {
	case err != nil:
		return p.errorf(w, "%q: %w", subject, err)
	case decision.Allowed && verb == "cannot":
		return p.errorf(w, "test failed: %s can read %s (%s)", m.ID, subject, decision)
	case !decision.Allowed && verb == "can":
		return p.errorf(w, "test failed: %s cannot read %s (%s)", m.ID, subject, decision)
	}
	return nil
}

func (p *parser) ask(m target.Minion, subject string) (Decision, error) {
	if env, ok := strings.CutPrefix(subject, "pillar://"); ok {
		return p.PillarEnv(m, env)
	}
	env, path, err := ParseURL(subject)
	if err != nil {
		return Decision{}, err
	}
	return p.Rules(env).Decide(m, path)
}
