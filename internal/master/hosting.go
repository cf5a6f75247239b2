package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"strait/internal/config"
	"strait/internal/store"
	"strait/internal/textfile"
)

// ErrSuspended is wrapped by the error for a tenant that the host's operator has suspended.
var ErrSuspended = errors.New("suspended")

// nodesFollow is how long other nodes are given to stop a tenant's work, before its rows are deleted.
const nodesFollow = 2 * time.Second

// parseAdded reads the table of a tenant that is added by command. Its paths start where the configuration's do.
func (c *Config) parseAdded(name, settings string) (*TenantConfig, error) {
	t := &TenantConfig{name: name, settings: settings, uncheckedSignature: c.uncheckedSignatures}
	if !tenantName.MatchString(name) {
		return nil, fmt.Errorf("a tenant's name is up to 63 letters, digits, dots, dashes and underscores, not %.80q", name)
	}
	var err error
	if t.file, err = config.Parse(c.file.Path("<tenant "+name+">"), []byte(settings), t); err != nil {
		return nil, err
	}
	if !t.file.Has("policy") && t.PolicyRemote == nil { // the file may be written later
		t.Policy, t.Optional = path.Join("srv", name, "policy.yaml"), true
	}
	return t, t.complete()
}

// Table returns c's table for a tenant, to be changed before c is opened. One that was added by command gets one.
func (c *Config) Table(t *Tenant) (_ *TenantConfig, err error) {
	if c.Tenants[t.name] == nil {
		c.Tenants[t.name], err = c.parseAdded(t.name, t.Config().settings)
	}
	return c.Tenants[t.name], err
}

// withDefaults puts before a table what a new tenant needs and the table lacks. The result is never empty.
func (c *TenantConfig) withDefaults() string {
	var text strings.Builder
	home := path.Join("srv", c.name)
	if !c.file.Has("names") && !c.Default && len(c.Listen) == 0 {
		fmt.Fprintf(&text, "names = [%q]\n", strings.ToLower(c.name))
	}
	if !c.file.Has("file_roots") && len(c.Remotes) == 0 {
		fmt.Fprintf(&text, "file_roots = { base = [%q] }\n", path.Join(home, "salt"))
	}
	if !c.file.Has("pillar_roots") {
		fmt.Fprintf(&text, "pillar_roots = { base = [%q] }\n", path.Join(home, "pillar"))
	}
	policy := path.Join(home, "policy.yaml")
	if _, err := os.Stat(c.Path(policy)); err == nil && !c.file.Has("policy") {
		fmt.Fprintf(&text, "policy = %q\n", policy)
	}
	return text.String() + string(textfile.Decode([]byte(c.settings)))
}

// AddTenant stores a tenant, which every node then serves. Settings are the keys of a [tenant.NAME] table, in TOML.
// It refuses a name under which the store still has rows, as from when the configuration defined it.
func (s *Server) AddTenant(ctx context.Context, actor, name, settings string) error {
	return s.putTenant(ctx, actor, addTenant, name, settings)
}

// AdoptTenant is AddTenant for a tenant that is to keep such rows, its users and keys among them.
func (s *Server) AdoptTenant(ctx context.Context, actor, name, settings string) error {
	return s.putTenant(ctx, actor, adoptTenant, name, settings)
}

// UpdateTenant replaces the settings of a tenant that was added. Its connections stay open.
func (s *Server) UpdateTenant(ctx context.Context, actor, name, settings string) error {
	return s.putTenant(ctx, actor, updateTenant, name, settings)
}

// CheckUpdate returns the settings as UpdateTenant would store them, with their defaults, or why it would refuse.
func (s *Server) CheckUpdate(ctx context.Context, name, settings string) (string, error) {
	return s.checkPut(ctx, updateTenant, name, settings)
}

// The ways to store a tenant's table, by their actions in the audit log.
const (
	addTenant    = "tenant.add"
	adoptTenant  = "tenant.add.adopt"
	updateTenant = "tenant.update"
)

func errNameTaken(name string) error { return invalidf("there is a tenant %q already", name) }

// checkPut returns a table with its defaults, if it may be stored under the name.
func (s *Server) checkPut(ctx context.Context, action, name, settings string) (_ string, err error) {
	switch r := s.routing.Load(); {
	case r.config.Tenants[name] != nil:
		err = invalidf("the tenant %q is defined in %s, and can be changed only there", name, r.config.Tenants[name].file.Name())
	case action == updateTenant && !r.added(name):
		err = r.unknown(name)
	case action != updateTenant && r.added(name):
		err = errNameTaken(name)
	case action != updateTenant && tenantName.MatchString(name): // vet refuses any other name
		err = s.checkNewName(ctx, name, action == adoptTenant)
	}
	if err != nil {
		return "", err
	}
	if settings, err = s.vet(name, settings); err != nil {
		// No file has these lines, so the folder in their name would only mislead.
		return "", invalidf("%s", strings.ReplaceAll(err.Error(), s.Config().file.Path("<tenant "), "<tenant "))
	}
	return settings, nil
}

func (s *Server) putTenant(ctx context.Context, actor, action, name, settings string) error {
	s.hosting.Lock()
	defer s.hosting.Unlock()
	settings, err := s.checkPut(ctx, action, name, settings)
	if err != nil {
		return err
	}
	exists := action == updateTenant
	if !exists {
		s.makeRoots(name, settings)
	}
	return s.changeTenant(ctx, actor, action, name, func(tx *store.Tx) error {
		row, err := tx.TenantRow(tx.Context()) // another node may have come first
		switch added := row.Settings != ""; {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return err
		case added && !exists:
			return errNameTaken(name)
		case exists && !added:
			return s.routing.Load().unknown(name)
		}
		return tx.PutSettings(settings)
	})
}

// vet checks a table as a start would, and returns it with its defaults.
func (s *Server) vet(name, settings string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.routing.Load()
	c, err := r.config.parseAdded(name, settings) // first as it was written, so that errors have its line numbers
	if err == nil {
		err = r.checkRoom(c)
	}
	if err == nil {
		c, err = r.config.parseAdded(name, c.withDefaults())
	}
	if err == nil {
		err = errors.Join(r.checkRoom(c), s.tryPorts(c), c.checkEnrolment())
	}
	if err != nil {
		return "", err
	}
	t := newTenant(s, name)
	setup, err := t.prepare(r.config, c)
	if err != nil {
		return "", err
	}
	defer setup.close(nil)
	if _, err := setup.policy.Current(); err != nil {
		return "", c.errorf("policy", "%w", err)
	}
	return c.settings, nil
}

func (s *Server) tryPorts(c *TenantConfig) error {
	for _, address := range c.Listen {
		if key := portKey(address, c.name); s.listeners[key] != nil && s.routing.Load().byListen[key] != nil {
			continue // its own already
		}
		l, err := new(net.ListenConfig).Listen(s.ctx, "tcp", address)
		if err == nil {
			err = l.Close()
		}
		if err != nil {
			return c.errorf("listen", "%w", err)
		}
	}
	return nil
}

// changeTenant makes a change, notes it in the host's audit log, and returns once this node has followed it.
func (s *Server) changeTenant(ctx context.Context, actor, action, name string, change func(*store.Tx) error) error {
	err := s.store.Tenant(name).Update(ctx, func(tx *store.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.AuditHost(store.Record{Actor: actor, Action: action, Subject: name})
	})
	if err != nil {
		return err
	}
	return s.followTenants(ctx)
}

// SuspendTenant closes a tenant's connections on every node, and refuses its minions and users until it is resumed.
// Its data, names and ports stay its own.
func (s *Server) SuspendTenant(ctx context.Context, actor, name string) error {
	return s.setSuspended(ctx, actor, "tenant.suspend", name, true)
}

// ResumeTenant undoes SuspendTenant.
func (s *Server) ResumeTenant(ctx context.Context, actor, name string) error {
	return s.setSuspended(ctx, actor, "tenant.resume", name, false)
}

func (s *Server) setSuspended(ctx context.Context, actor, action, name string, suspended bool) error {
	s.hosting.Lock()
	defer s.hosting.Unlock()
	if r := s.routing.Load(); !r.has(name) {
		return r.unknown(name)
	}
	return s.changeTenant(ctx, actor, action, name, func(tx *store.Tx) error { return tx.PutSuspended(suspended) })
}

// CheckRemoval returns why RemoveTenant would refuse, or nil.
func (s *Server) CheckRemoval(ctx context.Context, name string) error {
	r := s.routing.Load()
	if c := r.config.Tenants[name]; c != nil {
		return invalidf("the tenant %q is defined in %s:%d; delete its table there, reload the master with SIGHUP, and remove it again",
			name, c.file.Name(), c.file.Line(c.table...))
	}
	if !tenantName.MatchString(name) {
		return r.unknown(name)
	}
	rows := s.store.Tenant(name)
	_, err := rows.TenantRow(ctx)
	if errors.Is(err, store.ErrNotFound) { // "master pki" makes keys for a tenant that has never been used
		if secrets, err := rows.Secrets(ctx); err != nil || len(secrets) > 0 {
			return err
		}
		return r.unknown(name)
	}
	return err
}

// RemoveTenant deletes all the rows and work files of a tenant that was added, or that the configuration no longer
// defines. Its trees are the operator's, and stay.
func (s *Server) RemoveTenant(ctx context.Context, actor, name string) error {
	s.hosting.Lock()
	defer s.hosting.Unlock()
	if err := s.CheckRemoval(ctx, name); err != nil {
		return err
	}
	// Its work must stop first, or that could leave rows behind.
	if r := s.routing.Load(); r.added(name) && !r.suspended(name) {
		if err := s.changeTenant(ctx, actor, "tenant.suspend", name, func(tx *store.Tx) error { return tx.PutSuspended(true) }); err != nil {
			return err
		}
		if s.store.Shared() {
			time.Sleep(nodesFollow)
		}
	}
	if err := s.changeTenant(ctx, actor, "tenant.remove", name, (*store.Tx).Erase); err != nil {
		return err
	}
	return os.RemoveAll(s.tenantDir(name))
}

func (s *Server) tenantDir(name string) string { return filepath.Join(s.workDir, "tenants", name) }
