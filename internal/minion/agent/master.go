package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/mux"
	"strait/internal/value"
)

// signInLimit is less than a request's, so that a master that hangs is soon left for the next.
const signInLimit = 30 * time.Second

// A master is the agent's dealings with one master, across connections. It is
// the [modules.Host] of that master's jobs.
type master struct {
	dial.Master
	agent       *Agent
	client      *channel.Client // nil for a call without a master
	pool        *dial.Pool
	fingerprint string // of the minion's key

	// advertised is set once the request port has turned out not to publish.
	advertised atomic.Bool
	// keysHold is set while only the connection was lost, so that the next needs no sign-in. It belongs to serve.
	keysHold bool

	refreshing sync.Mutex // keeps an older pillar from replacing a newer
	pillar     atomic.Pointer[value.Map]
}

func newMaster(a *Agent, at dial.Master, minion auth.Minion) *master {
	m := &master{Master: at, agent: a, pool: a.dialer.NewPool(), fingerprint: auth.Fingerprint(auth.PublicText(&minion.Key.PublicKey))}
	m.client = a.client(minion, func(ctx context.Context, s dial.Stream, advertised int) (net.Conn, error) {
		to := at
		if m.advertised.Load() {
			to.PublishPort = dial.Advertised
		}
		return channel.To(m.pool, to)(ctx, s, advertised)
	})
	return m
}

// close ends the connections. The master may be used again.
func (m *master) close() {
	m.client.Close()
	m.pool.Close()
}

func (m *master) signIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, signInLimit, fmt.Errorf("no answer in %v", signInLimit))
	defer cancel()
	session, err := m.client.SignIn(ctx)
	if err == nil {
		err = m.agent.pinMaster(session.MasterKey)
	}
	if _, named := errors.AsType[*dial.Error](err); err != nil && !named {
		return fmt.Errorf("sign-in %s: %w", m.Addr, err)
	}
	return err
}

// serve connects, and starts jobs until the publish stream ends. It reports
// whether it got as far as that.
func (m *master) serve(ctx, jobs context.Context) (served bool, err error) {
	defer func() {
		// Whatever broke the publish stream has likely taken the request streams too.
		if ctx.Err() == nil {
			m.close()
		}
	}()
	if !m.keysHold {
		if err := m.signIn(ctx); err != nil {
			return false, err
		}
	}
	sub, err := m.client.Subscribe(ctx)
	if err != nil {
		return false, err
	}
	m.keysHold = false
	defer sub.Close()
	// A broken pillar must not keep out the jobs that could show why.
	if err := m.RefreshPillar(ctx); err != nil && ctx.Err() == nil {
		m.agent.throttle.Warn("pillar", "cannot get the pillar", zap.String("master", m.Addr), zap.Error(err))
	}
	m.agent.latest.Store(m)
	if err := m.announce(ctx); err != nil {
		return false, err
	}

	for {
		load, err := sub.Next(ctx)
		switch {
		case err == nil:
			m.start(jobs, load)
		case errors.Is(err, channel.ErrDropped):
			m.agent.throttle.Warn("publish", "ignored a publish", zap.String("master", m.Addr), zap.Error(err))
		default:
			if errors.Is(err, channel.ErrNotPublisher) && m.PublishPort == 0 {
				m.advertised.Store(!m.advertised.Load())
			}
			m.keysHold = errors.Is(err, mux.ErrLost)
			return true, fmt.Errorf("publish %s: %w", m.Addr, err)
		}
	}
}

// announce fires the start events that reactors listen for, under their old tag and their new.
func (m *master) announce(ctx context.Context) error {
	id := m.agent.cfg.ID
	data := fmt.Sprintf("Minion %s started at %s", id, time.Now().Format(time.ANSIC))
	for _, tag := range []string{"minion_start", "salt/minion/" + id + "/start"} {
		if _, err := m.Request(ctx, value.MapOf("cmd", "_minion_event", "pretag", nil, "tag", tag, "data", data)); err != nil {
			return err
		}
	}
	m.agent.log.Info("ready for jobs", zap.String("master", m.Addr), zap.String("id", id))
	if connected := m.agent.cfg.Connected; connected != nil {
		connected()
	}
	return nil
}

var errLocal = errors.New("this function needs a master, and the call is local")

func (m *master) Request(ctx context.Context, load *value.Map) (any, error) {
	if m.client == nil {
		return nil, errLocal
	}
	return m.client.Request(ctx, load)
}

func (m *master) Pillar() *value.Map { return cmp.Or(m.pillar.Load(), &value.Map{}) }

func (m *master) CompilePillar(ctx context.Context, env string, override *value.Map) (*value.Map, error) {
	if m.client == nil {
		return cmp.Or(override, &value.Map{}), nil
	}
	fields := value.MapOf("grains", m.agent.grains.get(), "pillar_override", cmp.Or(override, &value.Map{}))
	if env = cmp.Or(env, m.agent.cfg.PillarEnv); env != "" {
		fields.Set("pillarenv", env)
	}
	if env := m.SaltEnv(); env != "" {
		fields.Set("saltenv", env)
	}
	return m.client.Pillar(ctx, fields)
}

func (m *master) RefreshPillar(ctx context.Context) error {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	pillar, err := m.CompilePillar(ctx, "", nil)
	if err == nil {
		m.pillar.Store(pillar)
	} else if m.pillar.Load() == nil {
		// A pillar that could not be fetched must not look like an empty one.
		m.pillar.Store(value.MapOf("_errors", []any{err.Error()}))
	}
	return err
}

func (m *master) SaltEnv() string      { return m.agent.cfg.SaltEnv }
func (m *master) Grains() *value.Map   { return m.agent.grains.shown() }
func (m *master) RefreshGrains() error { return m.agent.grains.load() }
func (m *master) Jobs() []*value.Map   { return m.agent.jobs.list() }
func (m *master) Kill(jid string) bool { return m.agent.jobs.kill(jid) }

func (m *master) EditGrains(edit func(*value.Map) *value.Map, remove bool) error {
	return m.agent.grains.edit(edit, remove)
}
