package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/textfile"
)

// Hosting adds, changes, suspends and removes tenants by command. Each method returns once this node has followed the
// change. A command for one tenant waits for no other tenant's.
type Hosting struct {
	registry *Registry
	locks    sync.Map // of *sync.Mutex, by name

	mu      sync.Mutex
	pending map[string]*Config // tables that are being checked or stored
}

func (h *Hosting) lock(name string) (unlock func()) {
	mu, _ := h.locks.LoadOrStore(name, &sync.Mutex{})
	mu.(*sync.Mutex).Lock()
	return mu.(*sync.Mutex).Unlock
}

// reserve keeps a table's name, host names and ports from the tables of other commands, until release is called.
func (h *Hosting) reserve(c *Config) (release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	others := newRouting(h.registry.Routing().host)
	for name, other := range h.pending {
		others.add(&Tenant{name: name}, other)
	}
	if err := cmp.Or(others.checkClash(c), checkCase(c.name, nil, others.names())); err != nil {
		return nil, err
	}
	h.pending[c.name] = c
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.pending, c.name)
	}, nil
}

// stopDelay is how long other nodes are given to stop a tenant's work, before its rows are deleted.
const stopDelay = 2 * time.Second

// withDefaults puts before a table what a new tenant needs and the table lacks. The result is never empty.
func (c *Config) withDefaults() string {
	var text strings.Builder
	if !c.file.Has("names") && len(c.Names) == 0 && !c.Default && len(c.Listen) == 0 {
		fmt.Fprintf(&text, "names = [%q]\n", strings.ToLower(c.name))
	}
	if !c.SelfService {
		text.WriteString(c.defaultFolders())
	}
	return text.String() + string(textfile.Decode([]byte(c.text)))
}

// defaultFolders returns the keys for the roots and the policy that the table lacks.
func (c *Config) defaultFolders() string {
	var text strings.Builder
	home := path.Join("srv", c.name)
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
	return text.String()
}

// Add stores a tenant, which every node then serves. Settings are the keys of a [tenant.NAME] table, in TOML.
// It refuses a name under which the store still has rows, as from when the configuration defined it.
func (h *Hosting) Add(ctx context.Context, actor, name, settings string) error {
	return h.putTenant(ctx, actor, addTenant, name, settings)
}

// Adopt is Add for a tenant that is to keep such rows, its users and keys among them.
func (h *Hosting) Adopt(ctx context.Context, actor, name, settings string) error {
	return h.putTenant(ctx, actor, adoptTenant, name, settings)
}

// Update replaces the settings of a tenant that was added. Its connections stay open.
func (h *Hosting) Update(ctx context.Context, actor, name, settings string) error {
	return h.putTenant(ctx, actor, updateTenant, name, settings)
}

// CheckUpdate returns the settings as Update would store them, with their defaults, or why it would refuse.
func (h *Hosting) CheckUpdate(ctx context.Context, name, settings string) (string, error) {
	return h.checkPut(ctx, updateTenant, name, settings)
}

// The ways to store a tenant's table, by their actions in the audit log.
const (
	addTenant    = "tenant.add"
	adoptTenant  = "tenant.add.adopt"
	updateTenant = "tenant.update"
)

func errNameTaken(name string) error { return refusal.Invalidf("there is a tenant %q already", name) }

// checkPut returns a table with its defaults, if it may be stored under the name.
func (h *Hosting) checkPut(ctx context.Context, action, name, settings string) (_ string, err error) {
	switch r := h.registry.Routing(); {
	case r.host.Tenants[name] != nil:
		err = refusal.Invalidf("the tenant %q is defined in %s, and can be changed only there", name, r.host.Tenants[name].file.Name())
	case action == updateTenant && !r.added(name):
		err = r.unknown(name)
	case action != updateTenant && r.added(name):
		err = errNameTaken(name)
	case action != updateTenant && tenantName.MatchString(name): // check refuses any other name
		err = h.registry.checkNewName(ctx, name, action == adoptTenant)
	}
	if err != nil {
		return "", err
	}
	settings, err = h.check(name, settings)
	return settings, h.invalid(err)
}

// invalid makes a refusal of a table's fault, which may be nil.
func (h *Hosting) invalid(fault error) error {
	if fault == nil {
		return nil
	}
	// No file has these lines, so the folder in their name would only mislead.
	return refusal.Invalidf("%s", strings.ReplaceAll(fault.Error(), h.registry.Routing().host.file.Path("<tenant "), "<tenant "))
}

func (h *Hosting) putTenant(ctx context.Context, actor, action, name, settings string) error {
	defer h.lock(name)()
	// A table that does not parse gets its error from checkPut.
	host := h.registry.Routing().host
	if c, err := host.parseComplete(name, settings); err == nil {
		release, err := h.reserve(c)
		if err != nil {
			return h.invalid(err)
		}
		defer release()
	}
	settings, err := h.checkPut(ctx, action, name, settings)
	if err != nil {
		return err
	}
	exists := action == updateTenant
	if !exists {
		h.registry.makeRoots(name, settings)
	}
	return h.changeTenant(ctx, actor, action, name, func(tx *store.Tx) error {
		row, err := tx.TenantRow(tx.Context()) // another node may have come first
		switch added := row.Settings != ""; {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return err
		case added && !exists:
			return errNameTaken(name)
		case exists && !added:
			return h.registry.Routing().unknown(name)
		}
		return tx.PutSettings(settings)
	})
}

// parseComplete is parseAdded, with what a new tenant needs and the table lacks.
func (h *Host) parseComplete(name, settings string) (*Config, error) {
	c, err := h.parseAdded(name, settings)
	if err != nil {
		return nil, err
	}
	return h.parseAdded(name, c.withDefaults())
}

// check checks a table as a start would, and returns it with its defaults.
func (h *Hosting) check(name, settings string) (string, error) {
	r := h.registry.Routing()
	c, err := r.host.parseAdded(name, settings) // first as it was written, so that errors have its line numbers
	if err == nil {
		err = r.checkClash(c)
	}
	if err == nil {
		c, err = r.host.parseAdded(name, c.withDefaults())
	}
	if err == nil {
		err = errors.Join(r.checkClash(c), h.tryPorts(c), c.CheckEnrolment())
	}
	if err != nil {
		return "", err
	}
	t := newTenant(h.registry, name)
	setup, err := t.prepare(r.host, c)
	if err != nil {
		return "", err
	}
	defer setup.close(nil)
	if _, err := setup.PolicySource.Current(); err != nil {
		return "", c.errorf("policy", "%w", err)
	}
	return c.text, nil
}

func (h *Hosting) tryPorts(c *Config) error {
	for _, address := range c.Listen {
		if key := portKey(address, c.name); h.registry.Ports.Addr(key) != nil && h.registry.Routing().byListen[key] != nil {
			continue // its own already
		}
		l, err := new(net.ListenConfig).Listen(h.registry.Context, "tcp", address)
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
func (h *Hosting) changeTenant(ctx context.Context, actor, action, name string, change func(*store.Tx) error) error {
	err := h.registry.Store.Tenant(name).Update(ctx, func(tx *store.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.AuditHost(store.Record{Actor: actor, Action: action, Subject: name})
	})
	if err != nil {
		return err
	}
	h.registry.feed.recheck(name) // the feed may have yet to hear of it
	return h.registry.feed.await(ctx, name)
}

// Suspend closes a tenant's connections on every node, and refuses its minions and users until it is resumed.
// Its data, names and ports stay its own.
func (h *Hosting) Suspend(ctx context.Context, actor, name string) error {
	return h.setSuspended(ctx, actor, "tenant.suspend", name, true)
}

// Resume undoes Suspend.
func (h *Hosting) Resume(ctx context.Context, actor, name string) error {
	return h.setSuspended(ctx, actor, "tenant.resume", name, false)
}

func (h *Hosting) setSuspended(ctx context.Context, actor, action, name string, suspended bool) error {
	defer h.lock(name)()
	if r := h.registry.Routing(); !r.has(name) {
		return r.unknown(name)
	}
	return h.changeTenant(ctx, actor, action, name, func(tx *store.Tx) error { return tx.PutSuspended(suspended) })
}

// CheckRemoval returns why Remove would refuse, or nil.
func (h *Hosting) CheckRemoval(ctx context.Context, name string) error {
	r := h.registry.Routing()
	if c := r.host.Tenants[name]; c != nil {
		return refusal.Invalidf("the tenant %q is defined in %s:%d; delete its table there, reload the master with SIGHUP, and remove it again",
			name, c.file.Name(), c.file.Line(c.table...))
	}
	if !tenantName.MatchString(name) {
		return r.unknown(name)
	}
	rows := h.registry.Store.Tenant(name)
	_, err := rows.TenantRow(ctx)
	if errors.Is(err, store.ErrNotFound) { // "master pki" makes keys for a tenant that has never been used
		if secrets, err := rows.Secrets(ctx); err != nil || len(secrets) > 0 {
			return err
		}
		return r.unknown(name)
	}
	return err
}

// Remove deletes all the rows and work files of a tenant that was added, or that the configuration no longer
// defines. Its trees are the operator's, and stay.
func (h *Hosting) Remove(ctx context.Context, actor, name string) error {
	defer h.lock(name)()
	if err := h.CheckRemoval(ctx, name); err != nil {
		return err
	}
	// Its work must stop first, or that could leave rows behind.
	if r := h.registry.Routing(); r.added(name) && !r.Suspended(name) {
		if err := h.changeTenant(ctx, actor, "tenant.suspend", name, func(tx *store.Tx) error { return tx.PutSuspended(true) }); err != nil {
			return err
		}
		if h.registry.Store.Shared() {
			time.Sleep(stopDelay)
		}
	}
	if err := h.changeTenant(ctx, actor, "tenant.remove", name, (*store.Tx).Erase); err != nil {
		return err
	}
	return os.RemoveAll(h.registry.tenantDir(name))
}
