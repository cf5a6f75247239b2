// Package master serves stock Salt minions, for any number of tenants on the same ports.
//
//	cfg, err := master.LoadConfig("master.toml")
//	server, err := master.Open(ctx, cfg, log)
//	defer server.Close()
//	err = server.Listen()
//
// A request goes one way. accept.go and conn.go take a connection and choose its tenant; dispatch.go proves who is
// asking and looks the command up in a fixed table; the handlers there call one service each. A subscription goes from
// dispatch.go to stream.go instead. Operators reach a [Tenant] through its exported methods.
package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/daemon"
	"strait/internal/fair"
	"strait/internal/store"
	straittls "strait/tls"
)

// A Server is one node of a master. Its methods may be called from any goroutine.
type Server struct {
	log      *zap.Logger
	throttle *daemon.Throttle
	store    *store.Store
	workDir  string // for git's copies and pushed files
	scratch  bool   // workDir is temporary
	started  time.Time
	metrics  *metrics
	attempts attempts // of connections that reached no tenant

	signIns, renders *fair.Gate
	census           census
	routing          atomic.Pointer[routing]
	acme             atomic.Pointer[straittls.ACME]

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu        sync.Mutex // held by Listen, Reload and Close
	listeners map[string]*listener
	admin     *adminServer
}

// Open opens the store and prepares every tenant. Nothing listens yet.
func Open(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, cfg.file.Errorf([]string{"data_dir"}, "%w", err)
	}
	return open(ctx, cfg, cfg.DatabasePath(), cfg.DataDir, log)
}

// OpenKeys is Open for commands that only need keys. It leaves master_pubkey_signature unchecked, since making one
// starts with asking for the key to sign.
func OpenKeys(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	for _, c := range cfg.Tenants {
		c.uncheckedSignature = true
	}
	return Open(ctx, cfg, log)
}

// Inspect is Open for commands that only look, whether a server is running or not. It leaves a data folder that does
// not exist uncreated, and takes copies of git remotes for itself.
func Inspect(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	scratch, err := os.MkdirTemp("", "strait-")
	if err != nil {
		return nil, err
	}
	database := cfg.DatabasePath()
	if _, err := os.Stat(database); errors.Is(err, os.ErrNotExist) {
		database = filepath.Join(scratch, filepath.Base(database))
	}
	s, err := open(ctx, cfg, database, scratch, log)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	s.scratch = true
	return s, nil
}

func open(ctx context.Context, cfg *Config, database, workDir string, log *zap.Logger) (*Server, error) {
	db, err := store.Open(ctx, database, log)
	if err != nil {
		return nil, err
	}
	// Each gate has a place more than any tenant's share, so that a quiet tenant need not wait for a busy one's work.
	places := runtime.GOMAXPROCS(0)
	s := &Server{
		log: log, throttle: daemon.NewThrottle(log), store: db, workDir: workDir, started: time.Now(),
		signIns: fair.NewGate(places + 1), renders: fair.NewGate(4 * places),
	}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.metrics = newMetrics(s)
	s.routing.Store(&routing{config: cfg})
	if err := s.Reload(cfg); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := db.Follow(s.ctx, s.apply); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Listen binds every port of the configuration, and serves until Close.
func (s *Server) Listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.routing.Load()
	s.listeners = map[string]*listener{}
	ports, err := s.bind(r)
	if err != nil {
		return err
	}
	ports.commit()
	s.tasks.Go(s.keepHouse)
	return s.manageCertificates(r)
}

// Reload puts cfg in force. Connections stay open, unless their tenant is gone. After an error, the old configuration
// is still serving.
func (s *Server) Reload(cfg *Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.routing.Load()
	if cfg.DataDir != old.config.DataDir {
		return cfg.file.Errorf([]string{"data_dir"}, "a change of data_dir needs a restart")
	}
	next, setups, err := s.prepare(cfg, old)
	ports := &binding{}
	if err == nil && s.listeners != nil {
		ports, err = s.bind(next)
	}
	if err != nil {
		for t, setup := range setups {
			setup.close(t.setup.Load())
		}
		return err
	}
	for t, setup := range setups {
		t.setup.Swap(setup).close(setup)
	}
	s.routing.Store(next)
	for name, t := range old.tenants {
		if next.tenants[name] == nil {
			t.close()
		}
	}
	if s.listeners == nil {
		return nil
	}
	ports.commit()
	if err := s.manageCertificates(next); err != nil {
		s.log.Error("ACME goes on with the old names", zap.Error(err))
	}
	return nil
}

// prepare builds all that cfg needs, and changes nothing. The setups are the caller's to close, also after an error.
func (s *Server) prepare(cfg *Config, old *routing) (*routing, map[*Tenant]*setup, error) {
	next, setups := newRouting(cfg), map[*Tenant]*setup{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Tenants)) {
		t := old.tenants[name]
		if t == nil {
			t = newTenant(s, name)
		}
		setup, err := t.prepare(cfg, cfg.Tenants[name])
		if err != nil {
			return nil, setups, err
		}
		setups[t] = setup
		if err := next.add(t, setup.TenantConfig); err != nil {
			return nil, setups, err
		}
	}
	return next, setups, nil
}

// Close ends every connection, waits for the work under way, and closes the store. It is safe to call twice.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	for _, l := range s.listeners {
		_ = l.Close() // it only ever fails for having been closed
	}
	s.admin.close()
	s.census.closeAll()
	s.tasks.Wait()
	for _, t := range s.routing.Load().tenants {
		t.close()
	}
	err := s.store.Close()
	if acme := s.acme.Load(); acme != nil {
		err = errors.Join(err, acme.Close())
	}
	if s.scratch {
		err = errors.Join(err, os.RemoveAll(s.workDir))
	}
	return err
}

// Config returns the configuration in force, which must not be changed.
func (s *Server) Config() *Config { return s.routing.Load().config }

// Store returns the database.
func (s *Server) Store() *store.Store { return s.store }

// Tenants returns the tenants, sorted by name.
func (s *Server) Tenants() []*Tenant {
	return slices.SortedFunc(maps.Values(s.routing.Load().tenants), func(a, b *Tenant) int {
		return strings.Compare(a.name, b.name)
	})
}

// Tenant returns the named tenant. The name may be empty if there is only one.
func (s *Server) Tenant(name string) (*Tenant, error) {
	tenants := s.routing.Load().tenants
	if t := tenants[name]; t != nil {
		return t, nil
	}
	names := slices.Sorted(maps.Keys(tenants))
	switch near := config.Nearest(name, names); {
	case name == "" && len(names) == 1:
		return tenants[names[0]], nil
	case name == "":
		return nil, invalidf("there are %d tenants; choose one with --tenant or STRAIT_TENANT", len(names))
	case near != "":
		return nil, fmt.Errorf("the tenant %q is %w; did you mean %q?", name, store.ErrNotFound, near)
	}
	return nil, fmt.Errorf("the tenant %q is %w", name, store.ErrNotFound)
}

// apply passes the store's changes to the tenants that they are about.
func (s *Server) apply(ctx context.Context, changes []store.Change) error {
	tenants := s.routing.Load().tenants
	for _, change := range changes {
		if t := tenants[change.Tenant]; t != nil {
			if err := t.apply(ctx, change); err != nil {
				return err
			}
		} else if change.Kind == store.Everything {
			for _, t := range tenants {
				if err := t.apply(ctx, change); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// ErrInvalid is wrapped by errors that blame what an operator asked for, and not the master.
var ErrInvalid = errors.New("invalid request")

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalidf(format string, a ...any) error { return invalidError{fmt.Errorf(format, a...)} }
