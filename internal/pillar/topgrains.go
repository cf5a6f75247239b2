package pillar

import (
	"context"
	"fmt"

	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/value"
)

func (w *walk) renderTop(ctx context.Context, s source) (*sls.Result, error) {
	before := w.input.Grains
	result, err := w.render(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := w.checkTrustedGrains(s, before); err != nil {
		w.input.Grains = before
		return nil, err
	}
	return result, nil
}

// checkTrustedGrains refuses a top file that has changed a trusted grain. Its targets see what it writes, and it may
// have taken the value from what the minion claims.
func (w *walk) checkTrustedGrains(s source, before *value.Map) error {
	after := w.input.Grains
	if after == before || w.Reserved == nil {
		return nil
	}
	for _, key := range append(before.Keys(), after.Keys()...) {
		name, _ := key.(string)
		if w.Reserved(name) && (before.Has(key) != after.Has(key) || !value.Equal(before.Get(key), after.Get(key))) {
			return fmt.Errorf("%s: the top file changes the trusted grain %.60q; write another grain, or set this one under grains in the policy",
				top.Place{Env: s.env, Path: s.path}, name)
		}
	}
	return nil
}
