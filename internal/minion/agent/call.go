package agent

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"strait/internal/minion/modules"
	"strait/internal/value"
)

// Call runs one function, as salt-call does: it signs in to the first master
// that answers, fetches the pillar, and reports the result there too.
func (a *Agent) Call(ctx context.Context, fun string, arg []any) (modules.Result, error) {
	m, err := a.firstMaster(ctx)
	if err != nil {
		return modules.Result{}, err
	}
	defer m.close()
	if err := m.RefreshPillar(ctx); err != nil {
		return modules.Result{}, err
	}
	result := modules.Run(ctx, m, fun, arg, nil)
	if result.Err != nil {
		return result, nil
	}
	ret := returnOf(result)
	ret.Update(value.MapOf("cmd", "_return", "jid", "req", "fun", fun, "fun_args", arg))
	if _, err := m.Request(ctx, ret); err != nil {
		a.log.Warn("cannot report the result to the master", zap.Error(err))
	}
	return result, nil
}

// CallLocal runs one function without a master, and so with an empty pillar.
func (a *Agent) CallLocal(ctx context.Context, fun string, arg []any) modules.Result {
	return modules.Run(ctx, &master{agent: a}, fun, arg, nil)
}

// SignIn signs in once, to the first master that will have us, and caches its key.
func (a *Agent) SignIn(ctx context.Context) error {
	m, err := a.firstMaster(ctx)
	if err == nil {
		m.close()
	}
	return err
}

func (a *Agent) firstMaster(ctx context.Context) (*master, error) {
	masters, err := a.masters()
	for _, m := range masters {
		failure := m.signIn(ctx)
		if failure == nil {
			return m, nil
		}
		m.close()
		err = errors.Join(err, failure)
	}
	return nil, err
}
