// Package migrate takes a salt-master's place, and gives it back.
//
//	report, err := migrate.Import(ctx, migrate.Options{Config: "master.toml", Tenant: "acme", Salt: "/etc/salt"})
//
// [Import] turns Salt's configuration, keys and caches into a tenant, [Compare] checks the tenant's pillars against an
// installed Salt, and [Export] writes the keys back. Only Export ever writes to a folder of Salt's. The job cache and
// the files that minions pushed are left behind.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"strait/internal/disk"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

// Options say what to import, and where to.
type Options struct {
	Salt    string // Salt's configuration folder
	Config  string // the master's file, which need not exist
	Tenant  string // if empty, the file's only tenant, or "main"
	DataDir string // for a new file; "data" beside it if empty
	Listen  []string
	Names   []string
	KeyPass string // opens Salt's private keys, if its configuration does not
	DryRun  bool   // change nothing
}

// A Report says what an import or an export did or, in a dry run, would do.
type Report struct {
	Tenant   string
	Settings string   // the lines added to the configuration, with secrets masked
	Route    string   // for an edge's configuration, if the tenant has names or ports of its own
	Secrets  []string // the names of the master's keys that were written
	Keys     map[store.KeyState]int
	Grains   int // of how many minions
	Mine     int
	Warnings []string // what was left behind or differs, and what that means
}

func (r *Report) warnf(format string, a ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, a...))
}

// An importer is one run of Import.
type importer struct {
	Options
	*Report
	salt   *saltConfig
	file   *configFile
	ledger ledger
	trial  *trial

	table   *value.Map        // the tenant's keys, as Salt's configuration gives them
	handled map[string]bool   // Salt's options that need no further word
	extras  map[string][]byte // files that the table names, by their paths from the configuration's folder
	secrets map[string][]byte // by their names in the store
	keys    []minionKey
}

// Import makes a tenant of a Salt master. What it cannot carry over is a warning, not an error. A later run carries
// only what has changed in Salt since, and never over a change made here. A master may be running meanwhile.
func Import(ctx context.Context, o Options) (_ *Report, err error) {
	im := &importer{
		Options: o, Report: &Report{Keys: map[store.KeyState]int{}},
		table: &value.Map{}, handled: map[string]bool{}, extras: map[string][]byte{}, secrets: map[string][]byte{},
	}
	if im.salt, err = readSalt(o.Salt, im.Report); err != nil {
		return nil, err
	}
	if im.file, err = openConfig(ctx, o, im.salt); err != nil {
		return nil, err
	}
	im.Report.Tenant = im.file.tenant
	if im.trial, err = newTrial(ctx); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, im.trial.close()) }()

	if err := im.place(); err != nil {
		return nil, err
	}
	im.readMasterKeys()
	if im.keys, err = readMinionKeys(im.salt.minionsDir(), im.Report); err != nil {
		return nil, err
	}
	im.carryOptions()
	im.carryAPI()
	im.carryGPG(ctx)
	im.checkStateTop(ctx)
	im.explainTheRest()
	return im.Report, im.commit(ctx)
}

// commit writes the rows before the file, so that a master that loads the file finds its keys; and the ledger last, so
// that a run which is cut short can be repeated.
func (im *importer) commit(ctx context.Context) (err error) {
	if !im.file.hasTenant() { // all of the table is new, so a fault shows before any folder is made
		if _, err := im.file.with(im.table); err != nil {
			return err
		}
	}
	open := master.Inspect
	if !im.DryRun {
		if err := os.MkdirAll(filepath.Dir(im.file.path), 0o755); err != nil {
			return err
		}
		open = master.Open
	}
	server, err := im.file.openStore(ctx, open)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	rows := server.Store().Tenant(im.file.tenant)
	if im.ledger, err = readLedger(ctx, rows); err != nil {
		return err
	}
	news := im.newSettings()
	text, err := im.file.with(news)
	if err != nil {
		return err
	}
	im.Settings = im.file.preview(news)
	if err := im.putRows(ctx, rows); err != nil || im.DryRun {
		return err
	}
	if err := im.writeExtras(); err != nil {
		return err
	}
	if err := im.file.write(text, holdsSecret(news), im.Report); err != nil {
		return err
	}
	return im.update(ctx, rows, im.ledger.write)
}

// addExtra plans a file beside the configuration, and returns the path to name it by.
func (im *importer) addExtra(name string, content []byte) string {
	path := filepath.Join("imported", im.file.tenant, name)
	im.extras[path] = content
	return filepath.ToSlash(path)
}

// writeExtras writes the planned files that are new, or that have changed in Salt.
func (im *importer) writeExtras() error {
	for name, content := range im.extras {
		if !im.ledger.note("file", name, digest(string(content))) && im.file.hasTenant() {
			continue
		}
		if err := writePrivate(filepath.Join(filepath.Dir(im.file.path), name), content); err != nil {
			return err
		}
	}
	return nil
}

func writePrivate(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return disk.Write(path, content, 0o600)
}
