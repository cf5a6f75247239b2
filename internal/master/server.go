// Package master wires one node of a Salt master together: it reads the configuration, and opens, reloads and closes
// the store, the tenants, the gateway and the metrics.
//
//	cfg, err := master.LoadConfig("master.toml")
//	server, err := master.Open(ctx, cfg, log)
//	defer server.Close()
//	err = server.Listen()
package master

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/api"
	"strait/internal/attempts"
	"strait/internal/cluster"
	"strait/internal/gateway"
	"strait/internal/installer"
	"strait/internal/keyring"
	"strait/internal/ops"
	"strait/internal/pillar"
	"strait/internal/reactor"
	"strait/internal/runner"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/turns"
	straittls "strait/tls"
)

// A Server is one node of a master. Its methods may be called from any goroutine.
type Server struct {
	log      *zap.Logger
	store    *store.Store
	registry *tenant.Registry
	gateway  *gateway.Gateway
	ops      *ops.Service
	node     *cluster.Node
	reactor  *reactor.Engine
	metrics  *prometheus.Registry
	stop     context.CancelFunc
	current  atomic.Pointer[loaded]

	mu        sync.Mutex // held by Listen, Reload and Close
	listening bool
	admin     *adminServer
}

// loaded is a configuration in force, with the API's certificates.
type loaded struct {
	*Config
	apiCertificate straittls.Source // nil unless [api] has one
	apiIssued      sync.Map         // by the host's authority, for each address
}

// Open opens the store and prepares every tenant. Nothing listens yet.
func Open(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	return openDataDir(ctx, store.Open, cfg, log)
}

func openDataDir(ctx context.Context, how storeOpener, cfg *Config, log *zap.Logger) (*Server, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, cfg.file.Errorf([]string{"data_dir"}, "%w", err)
	}
	return open(ctx, how, cfg, cfg.DatabasePath(), cfg.DataDir, log)
}

// OpenKeys is Open for commands that only need keys. It leaves master_pubkey_signature unchecked, since making one
// starts with asking for the key to sign. Like Inspect, it never changes the database's format.
func OpenKeys(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	cfg.SkipSignatureChecks()
	return openDataDir(ctx, store.Inspect, cfg, log)
}

// InspectKeys is Inspect, with master_pubkey_signature unchecked as in OpenKeys.
func InspectKeys(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	cfg.SkipSignatureChecks()
	return Inspect(ctx, cfg, log)
}

// Inspect is Open for commands that only look, whether a server is running or not. It leaves a data folder that does
// not exist uncreated, and takes copies of git remotes for itself. It never changes the database's format.
func Inspect(ctx context.Context, cfg *Config, log *zap.Logger) (*Server, error) {
	scratch, err := os.MkdirTemp("", "strait-")
	if err != nil {
		return nil, err
	}
	database := cfg.DatabasePath()
	if _, err := os.Stat(database); errors.Is(err, os.ErrNotExist) {
		database = filepath.Join(scratch, filepath.Base(database))
	}
	s, err := open(ctx, store.Inspect, cfg, database, scratch, log)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return s, nil
}

func open(ctx context.Context, how storeOpener, cfg *Config, database, workDir string, log *zap.Logger) (*Server, error) {
	g, err := gateway.New(log)
	if err != nil {
		return nil, err
	}
	db, err := openStore(ctx, how, cfg, database, log)
	if err != nil {
		g.Close()
		return nil, err
	}
	s := &Server{log: log, store: db, gateway: g}
	shared := &attempts.Node{Tasks: &sync.WaitGroup{}, Refusals: newRefusalCounter()}
	shared.Context, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.registry = tenant.NewRegistry(tenant.Options{
		Node: shared, Store: db, Log: log, Gates: turns.NewGates(), Ports: g, NodeID: rand.Text(),
		WorkDir: workDir, Scratch: workDir != cfg.DataDir, Removed: s.deleteMetricsOf,
		AnswerPython: func(h *tenant.Handle, minion string, depth int) pillar.Answer {
			return runner.PillarCallbacks(s.ops, h, minion, depth)
		},
		Queued: func(name string) { s.reactor.Wake(name) },
	})
	s.ops = ops.New(s.registry, ops.Options{
		Config: func() ops.AccessConfig { return s.Config().API.AccessConfig }, Functions: runner.Names(ops.Runner, ops.Wheel),
		CheckAutomation: func(ctx context.Context, t *tenant.Tenant) (faults, warnings []string) {
			return s.reactor.Check(ctx, t)
		},
		Installer: installer.New(func() string { return s.Config().API.MinionBinaries }),
	})
	g.SetRegistry(s.registry, s.ops)
	s.node, s.reactor = cluster.NewNode(s.registry), reactor.New(s.registry, s.ops)
	s.metrics = s.newMetrics()
	if err := s.apply(cfg, func(host *tenant.Host) error { return s.registry.Open(ctx, host) }); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Listen binds every port of the configuration, and serves until Close.
func (s *Server) Listen() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cfg := s.Config()
	if err := s.sealSecrets(cfg); err != nil {
		return err
	}
	if s.admin, err = s.bindAdmin(cfg); err != nil {
		return err
	}
	if err := s.registry.Listen(); err != nil {
		return err
	}
	s.listening = true
	s.node.Join(cfg.NodeName)
	s.reactor.Start()
	s.ops.ResumeBatches()
	s.ops.KeepUsage()
	return nil
}

// Reload puts cfg in force. Connections stay open, unless their tenant is gone. After an error, the old configuration
// is still serving.
func (s *Server) Reload(cfg *Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cfg.checkChange(s.Config()); err != nil {
		return err
	}
	return s.apply(cfg, s.registry.Reload)
}

// apply puts the tenants in force last, since that cannot be undone.
func (s *Server) apply(cfg *Config, applyTenants func(*tenant.Host) error) (err error) {
	next, admin := &loaded{Config: cfg}, s.admin
	if c := cfg.API; c.Cert != "" {
		if next.apiCertificate, err = straittls.Files(c.Cert, c.Key, s.log); err != nil {
			return cfg.file.Errorf([]string{"api", "cert"}, "%w", err)
		}
	}
	if s.listening {
		if admin, err = s.bindAdmin(cfg); err != nil {
			return err
		}
	}
	if err := applyTenants(&cfg.Host); err != nil {
		admin.closeUnless(s.admin)
		return err
	}
	s.admin.closeUnless(admin)
	s.admin = admin
	s.gateway.SetLimits(&cfg.Limits)
	s.current.Store(next)
	return nil
}

// Close ends every connection, waits for the work under way, and closes the store. It is safe to call twice.
func (s *Server) Close() error {
	s.gateway.Dismiss()
	s.stop()
	s.reactor.Wait()
	s.ops.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admin.closeUnless(nil)
	err := s.registry.Close(s.gateway.Disconnect)
	s.gateway.Close()
	s.node.Leave()
	err = errors.Join(err, s.store.Close())
	if s.registry.Scratch {
		err = errors.Join(err, os.RemoveAll(s.registry.WorkDir))
	}
	return err
}

// Config returns the configuration in force, which must not be changed.
func (s *Server) Config() *Config { return s.current.Load().Config }

// Store returns the database.
func (s *Server) Store() *store.Store { return s.store }

// Registry returns the tenants.
func (s *Server) Registry() *tenant.Registry { return s.registry }

// RestingBytes estimates what the tenants and the relays take while they do nothing.
func (s *Server) RestingBytes() int { return s.registry.RestingBytes() + s.gateway.RestingBytes() }

// Reactor returns what runs reactors and schedules.
func (s *Server) Reactor() *reactor.Engine { return s.reactor }

// OpenAPI serves the operator's socket, and the console's name on the minions' ports. Close its server before this one.
func (s *Server) OpenAPI() (*api.Server, error) {
	server, err := api.Open(s.ops, api.Options{
		DataDir: s.Config().DataDir, Socket: s.Config().SocketPath(), Log: s.log,
		Config: func() *api.Config { return &s.Config().API }, Certificate: s.apiCertificate,
	})
	if err == nil {
		s.gateway.SetAPI(server)
	}
	return server, err
}

// apiCertificate returns the certificate of [api], or else the console's from ACME, or else that of the tenant that was
// dialled, or else one from the host's own authority.
func (s *Server) apiCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	r := s.current.Load()
	if r.apiCertificate != nil {
		return r.apiCertificate(hello)
	}
	isConsole := r.IsConsole(hello.ServerName)
	if acme := s.registry.ACME(); isConsole && acme.Manages(hello.ServerName) {
		return acme.Source()(hello)
	}
	local, _ := netip.ParseAddrPort(hello.Conn.LocalAddr().String())
	dialled := local.Addr().Unmap().WithZone("")
	if t := s.registry.TenantAt(hello.ServerName); t != nil && !isConsole {
		return t.Setup().TLSConfig(dialled).GetCertificate(hello)
	}
	source, ok := r.apiIssued.Load(dialled)
	if !ok {
		ca, err := s.HostCA(hello.Context())
		if err != nil {
			return nil, err
		}
		names := append(new(tenant.Config).ImpliedNames(), dialled.String())
		if r.Domain != "" {
			names = append(names, r.ConsoleName())
		}
		source, _ = r.apiIssued.LoadOrStore(dialled, ca.Server(names))
	}
	return source.(straittls.Source)(hello)
}

// HostCA returns the authority behind the API's certificate where no tenant is meant.
func (s *Server) HostCA(ctx context.Context) (*straittls.CA, error) {
	secret, err := s.store.Tenant(store.Host).EnsureSecret(ctx, keyring.CAKey, func() ([]byte, error) { return straittls.NewCA("host") })
	if err != nil {
		return nil, err
	}
	return straittls.ParseCA(secret.Value)
}
