package master

import (
	"context"
	"errors"
	"slices"

	"strait/internal/acl"
	"strait/internal/target"
)

// CheckScopes returns an error unless each target of a list compiles, and rests on trusted facts alone.
func (t *Tenant) CheckScopes(list *acl.List) error {
	for _, text := range list.Targets() {
		if _, err := t.compileScope(text); err != nil {
			return err
		}
	}
	return nil
}

// compileScope is called at each use, since a group or the trusted grains may have changed since the list was written.
func (t *Tenant) compileScope(text string) (*target.Target, error) {
	p, err := t.Policy()
	if err != nil {
		return nil, err
	}
	compiled, err := target.Compile("compound", text, target.Options{Groups: p.Groups()})
	if err == nil {
		err = p.CheckTrusted(compiled)
	}
	if err != nil {
		return nil, invalidf("the target %.200q cannot give rights: %w", text, err)
	}
	return compiled, nil
}

// Within returns those of ids that are in a scope, in the same order. A target that can no longer give rights holds
// nobody.
func (t *Tenant) Within(ctx context.Context, scope acl.Scope, ids []string) ([]string, error) {
	if scope.All {
		return ids, nil
	}
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	inside := map[string]bool{}
	for _, text := range scope.Targets {
		compiled, err := t.compileScope(text)
		if errors.Is(err, ErrInvalid) {
			t.server.throttle.Warn("untrusted scope", t.name+": "+err.Error())
			continue
		} else if err != nil {
			return nil, err
		}
		matched, err := l.filter(ctx, compiled, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return inside[id] }))
		if err != nil {
			return nil, err
		}
		for _, id := range matched {
			inside[id] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !inside[id] }), nil
}
