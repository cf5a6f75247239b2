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
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/fair"
	"strait/internal/parking"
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
	node     *node
	attempts attempts // of connections that reached no tenant

	signIns, renders, cores *fair.Gate
	handshakes, reads       *fair.Gate
	coresToShare            atomic.Int64
	cached                  atomic.Int64 // bytes, a moment ago
	conns                   connTable
	memory                  memoryBudgets
	parking                 *parking.Lot
	routing                 atomic.Pointer[routing]
	acme                    atomic.Pointer[straittls.ACME]

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	tasks sync.WaitGroup

	hosting sync.Mutex // held while this node adds, changes or removes a tenant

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
	cfg.trustSignatures()
	return Open(ctx, cfg, log)
}

// InspectKeys is Inspect, with master_pubkey_signature unchecked as in OpenKeys.
func InspectKeys(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	cfg.trustSignatures()
	return Inspect(ctx, cfg, log)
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
	return s, nil
}

func open(ctx context.Context, cfg *Config, database, workDir string, log *zap.Logger) (*Server, error) {
	lot, err := parking.Open()
	if err != nil {
		return nil, err
	}
	db, err := openStore(ctx, cfg, database, log)
	if err != nil {
		lot.Close()
		return nil, err
	}
	s := &Server{
		log: log, throttle: daemon.NewThrottle(log), store: db, parking: lot, workDir: workDir, started: time.Now(),
		signIns: newGate(), renders: newGate(), cores: newGate(), handshakes: newGate(), reads: newGate(),
	}
	s.scratch = workDir != cfg.DataDir
	s.shareCores(0)
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.metrics = newMetrics(s)
	s.node = newNode(s)
	s.routing.Store(&routing{config: cfg})
	if err := s.Reload(cfg); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	// A tenant may have changed between the reload and the start of the feed.
	if err := errors.Join(db.Follow(s.ctx, s.apply), s.followTenants(ctx)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Listen binds every port of the configuration, and serves until Close.
func (s *Server) Listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.routing.Load()
	if err := s.sealSecrets(r.config); err != nil {
		return err
	}
	s.listeners = map[string]*listener{}
	ports, err := s.bind(r)
	if err != nil {
		return err
	}
	ports.commit()
	s.tasks.Go(s.keepHouse)
	s.node.join(r.config)
	return s.manageCertificates(r)
}

// Close ends every connection, waits for the work under way, and closes the store. It is safe to call twice.
func (s *Server) Close() error {
	s.stop()
	s.mu.Lock() // not for the waits below, since the store's feed takes it
	for _, l := range s.listeners {
		_ = l.Close() // it only ever fails for having been closed
	}
	s.admin.close()
	s.mu.Unlock()
	s.conns.closeAll()
	s.tasks.Wait()
	s.parking.Close()
	for _, t := range s.routing.Load().tenants {
		t.close()
	}
	s.node.leave()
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

// Tenants returns the tenants that are served, sorted by name.
func (s *Server) Tenants() (tenants []*Tenant) {
	r := s.routing.Load()
	for _, name := range r.names() {
		if t := r.tenants[name]; t != nil && !r.suspended(name) {
			tenants = append(tenants, t)
		}
	}
	return tenants
}

// Tenant returns the named tenant, unless it is suspended. The name may be empty if there is only one.
func (s *Server) Tenant(name string) (*Tenant, error) {
	r := s.routing.Load()
	if name == "" {
		names := r.names()
		if len(names) == 0 {
			return nil, invalidf("there is no tenant; give the configuration a [tenant.NAME] table, or run: %s", daemon.Command("master tenant add"))
		} else if len(names) > 1 {
			return nil, invalidf("there are %d tenants; choose one with --tenant or STRAIT_TENANT", len(names))
		}
		name = names[0]
	}
	switch {
	case !r.has(name):
		return nil, r.unknown(name)
	case r.suspended(name):
		return nil, invalidf("the tenant %q is %w; serve it again with: %s", name, ErrSuspended, daemon.Command("master tenant resume "+name))
	case r.tenants[name] == nil:
		return nil, invalidf("the tenant %q is not served: %s", name, r.faults[name])
	}
	return r.tenants[name], nil
}

// ErrInvalid is wrapped by errors that blame what an operator asked for, and not the master.
var ErrInvalid = errors.New("invalid request")

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrInvalid }

func (e invalidError) Unwrap() error { return e.error }

func invalidf(format string, a ...any) error { return invalidError{fmt.Errorf(format, a...)} }
