package demo

import (
	"bytes"
	"context"
	"crypto/rsa"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/auth"
	"strait/internal/api"
	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/master"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/publish"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/router"
)

// site has the master's configuration, and the tenants' trees and policy.
//
//go:embed site
var site embed.FS

// operator is who the demo is, in the audit log.
const operator = "demo"

// A stage is all that is running.
type stage struct {
	Options
	ctx   context.Context // ends with close
	stop  context.CancelFunc
	tasks sync.WaitGroup

	dir          string
	server       *master.Server
	operators    *api.Server
	edge         *router.Router
	acme, globex *tenant.Handle

	mu     sync.Mutex
	agents map[string]agent.Config // of those that run, by "tenant/id"
}

func (s *stage) configPath() string { return filepath.Join(s.dir, "master.toml") }

func (s *stage) build(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "strait-demo-"); err != nil {
		return err
	}
	files, _ := fs.Sub(site, "site") // the name is valid
	if err := os.CopyFS(s.dir, files); err != nil {
		return err
	}
	if err := s.startServers(ctx); err != nil {
		return err
	}
	if err := s.acme.Trust.Set(ctx, operator, "db01", value.MapOf("roles", []any{"db"})); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.enrol(ctx, s.acme, "web01", value.MapOf("roles", []any{"db"})) })
	group.Go(func() error { return s.enrol(ctx, s.acme, "db01", nil) })
	group.Go(func() error { return s.enrol(ctx, s.globex, "web01", nil) })
	return group.Wait()
}

// startServers reloads the master once the edge is up, since each must know the other's address.
func (s *stage) startServers(ctx context.Context) (err error) {
	if s.server, err = s.openMaster(ctx); err != nil {
		return err
	}
	if s.operators, err = s.server.OpenAPI(); err != nil {
		return err
	}
	if err := s.server.Listen(); err != nil {
		return err
	}
	s.edge, err = router.Start(&router.Config{
		Listen: []string{"127.0.0.1:0"}, Tunnel: &router.Tunnel{Listen: []string{"127.0.0.1:0"}},
		Routes: []router.Route{{Names: []string{"*.salt.test"}, Backends: []string{s.server.Registry().Addr("").String()}, ProxyProtocol: true}},
	}, s.Log.Named("edge"))
	if err != nil {
		return err
	}
	cfg, err := s.configure(s.edge.Addrs()[0].String())
	if err != nil {
		return err
	}
	if err := s.server.Reload(cfg); err != nil {
		return err
	}
	tenants := s.server.Registry().Tenants()
	if s.acme, err = tenants[0].Acquire(ctx); err != nil {
		return err
	}
	s.globex, err = tenants[1].Acquire(ctx)
	return err
}

func (s *stage) openMaster(ctx context.Context) (*master.Server, error) {
	cfg, err := s.configure("")
	if err != nil {
		return nil, err
	}
	return master.Open(ctx, cfg, s.Log.Named("master"))
}

// configure writes the master's configuration for an edge at the given address, and loads it.
func (s *stage) configure(edge string) (*master.Config, error) {
	text, _ := site.ReadFile("site/master.toml") // it is embedded
	if err := os.WriteFile(s.configPath(), bytes.ReplaceAll(text, []byte("EDGE"), []byte(edge)), 0o644); err != nil {
		return nil, err
	}
	return master.LoadConfig(s.configPath())
}

func (s *stage) tunnel() *url.URL {
	for _, l := range s.edge.Status().Listeners {
		if l.For == "tunnel" {
			return &url.URL{Scheme: "ws", Host: l.Address, Path: "/tunnel"}
		}
	}
	return nil
}

func (s *stage) close() (err error) {
	s.stop()
	s.tasks.Wait()
	if s.edge != nil {
		err = s.edge.Close()
	}
	if s.operators != nil {
		err = errors.Join(err, s.operators.Close())
	}
	if s.server != nil {
		err = errors.Join(err, s.server.Close())
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// enrol starts an agent that claims the given grains.
func (s *stage) enrol(ctx context.Context, t *tenant.Handle, id string, claims *value.Map) error {
	cfg, err := invite(ctx, t, enrol.Token{IDGlob: id})
	if err != nil {
		return err
	}
	cfg.Grains.Update(claims)
	cfg.ID = id
	return s.start(ctx, t, cfg)
}

// invite makes a join token for one use, and returns the configuration of an agent that knows nothing else.
func invite(ctx context.Context, t *tenant.Handle, spec enrol.Token) (agent.Config, error) {
	spec.Uses, spec.Expires = 1, time.Now().Add(time.Hour)
	text, err := t.Enrol.CreateToken(ctx, operator, spec)
	if err != nil {
		return agent.Config{}, err
	}
	token, err := auth.ParseJoinToken(text)
	if err != nil {
		return agent.Config{}, err
	}
	pin, err := dial.ParseFingerprint(token.CAFingerprint)
	return agent.Config{
		Masters: []dial.Master{{Addr: token.Address, SNI: token.Name}}, Dial: dial.Config{Fingerprint: pin},
		Grains: value.MapOf(auth.JoinGrain, text), AutosignGrains: []string{auth.JoinGrain},
	}, err
}

// start runs an agent with a new key, and waits until it is ready for jobs.
func (s *stage) start(ctx context.Context, t *tenant.Handle, cfg agent.Config) (err error) {
	if cfg.Key, err = auth.GenerateKey(); err != nil {
		return err
	}
	ready := make(chan struct{})
	cfg.Connected = sync.OnceFunc(func() { close(ready) })
	name := t.Name + "/" + cfg.ID
	a, err := agent.New(cfg, s.Log.Named(name))
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	s.tasks.Go(func() { failed <- a.Serve(s.ctx) })
	s.mu.Lock()
	s.agents[name] = cfg
	s.mu.Unlock()
	select {
	case <-ready:
		return nil
	case err = <-failed:
	case <-ctx.Done():
	}
	return fmt.Errorf("%s did not connect: %w", name, errors.Join(err, context.Cause(ctx)))
}

// knock signs in once as id, where cfg leads, and returns the reason that the master recorded for refusing.
func (s *stage) knock(ctx context.Context, t *tenant.Handle, cfg agent.Config, id string, key *rsa.PrivateKey, reason string) (string, error) {
	cfg.ID, cfg.Key = id, key
	a, err := agent.New(cfg, s.Log.Named(id))
	if err != nil {
		return "", err
	}
	err = a.SignIn(ctx)
	if _, refused := errors.AsType[auth.Refusal](err); !refused {
		return "", errors.Join(fmt.Errorf("%s did not refuse %s", t.Name, id), err)
	}
	return recorded(ctx, t, id, reason)
}

// recorded returns the cause of a refusal that the master has noted for id.
func recorded(ctx context.Context, t *tenant.Handle, id, reason string) (string, error) {
	d, err := t.Tenant.Diagnose(ctx, id)
	for _, attempt := range d.Attempts {
		if attempt.Reason == reason {
			return attempt.Cause, nil
		}
	}
	return "", errors.Join(fmt.Errorf("%s recorded no %s for %s", t.Name, reason, id), err)
}

// job runs a function on a compound target, and fails unless the returns, by minion, are as wanted.
func job(ctx context.Context, t *tenant.Handle, want *value.Map, target, fun string, arg ...any) error {
	call := publish.Call{Selector: fleet.Selector{Target: target, Kind: "compound"}, Fun: fun, Arg: arg, User: operator}
	compiled, err := t.Fleet.Compile(call.Selector)
	if err != nil {
		return err
	}
	ids, err := t.Fleet.Resolve(ctx, compiled)
	if err != nil {
		return err
	}
	started, err := t.Publisher.Start(ctx, call, ids)
	if err != nil {
		return err
	}
	got := &value.Map{}
	for outcome, err := range t.Jobs.Collect(ctx, started) {
		if err != nil {
			return err
		}
		got.Set(outcome.Minion, outcome.Result.Get("return"))
	}
	if !value.Equal(got, want) {
		return fmt.Errorf("%s on %s in %s gave %v, and not %v", fun, target, t.Name, got, want)
	}
	return nil
}
