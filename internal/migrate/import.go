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
	"os"
	"path/filepath"

	"go.uber.org/zap"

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

	Without    []string          // the blockers whose loss is accepted
	SaltPython string            // that runs Salt; if empty, the one that Salt's programs on PATH use
	Comparing  func(minions int) // if not nil, is called before the pillars are compared, which may take long
}

// An importer is one run of Import.
type importer struct {
	Options
	*Report
	salt         *saltConfig
	file         *configFile
	importRecord importRecord
	trial        *trial

	table   *value.Map        // the tenant's keys, as Salt's configuration gives them
	handled map[string]bool   // Salt's options that need no further word
	extras  map[string][]byte // files that the table names, by their paths from the configuration's folder
	secrets map[string][]byte // by their names in the store
	keys    []minionKey

	lostSources map[any]string // the blockers of ext_pillar, by position
	askedPython bool           // something has needed Python
}

// Import makes a tenant of a Salt master. If it finds a [Blocker] that o.Without does not name, it writes nothing and
// returns the report with [ErrBlocked]. A later run carries only what has changed in Salt since, and never over a change
// made here. A master may be running meanwhile.
func Import(ctx context.Context, o Options) (_ *Report, err error) {
	im := &importer{
		Options: o, Report: &Report{Keys: map[store.KeyState]int{}},
		table: &value.Map{}, handled: map[string]bool{}, extras: map[string][]byte{}, secrets: map[string][]byte{},
		lostSources: map[any]string{},
	}
	if im.salt, err = readSalt(o.Salt, im.Report); err != nil {
		return nil, err
	}
	if im.file, err = openConfig(ctx, o, im.salt); err != nil {
		return nil, err
	}
	im.Report.Tenant = im.file.tenant
	if im.trial, err = newTrial(ctx, im.interpreter()); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, im.trial.close()) }()

	if err := im.place(); err != nil {
		return nil, err
	}
	if im.keys, err = readMinionKeys(im.salt.minionsDir(), im.Report); err != nil {
		return nil, err
	}
	im.readMasterKeys()
	if err := im.stageMinions(ctx); err != nil {
		return nil, err
	}
	im.findPythonInOptions()
	im.findPythonInFolders()
	im.prepareAutomation()
	im.carryOptions()
	im.carryTLS()
	im.carryLinkRoots()
	im.carryAPI()
	im.carryGPG(ctx)
	if im.checkFiles(ctx) {
		if err := im.findPythonInTrees(ctx); err != nil {
			return nil, err
		}
		im.checkAutomation(ctx)
	}
	im.sortTheRest()
	news, text, err := im.planSettings(ctx)
	if err == nil {
		err = im.checkPillars(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := im.decide(im.Without); err != nil {
		return im.Report, err
	}
	return im.Report, im.commit(ctx, text, holdsSecret(news))
}

// planSettings reads the import record, and returns the settings that the file is to gain, and its text with them.
func (im *importer) planSettings(ctx context.Context) (news *value.Map, text string, err error) {
	server, err := im.file.inspectStore(ctx)
	if err != nil {
		return nil, "", err
	}
	im.importRecord, err = readImportRecord(ctx, server.Store().Tenant(im.file.tenant))
	if err = errors.Join(err, server.Close()); err != nil {
		return nil, "", err
	}
	news = im.newSettings()
	im.Settings = im.file.preview(news)
	text, err = im.file.with(news)
	return news, text, err
}

// commit writes the rows before the file, so that a master that loads the file finds its keys; and the import record last, so
// that a run which is cut short can be repeated.
func (im *importer) commit(ctx context.Context, text string, isSecret bool) (err error) {
	server, err := im.openStore(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	rows := server.Store().Tenant(im.file.tenant)
	if err := im.putRows(ctx, rows); err != nil || im.DryRun {
		return err
	}
	if err := im.writeExtras(); err != nil {
		return err
	}
	if err := im.file.write(text, isSecret, im.Report); err != nil {
		return err
	}
	return im.update(ctx, rows, im.importRecord.write)
}

// openStore opens the master's database, and first makes the store key of a new one.
func (im *importer) openStore(ctx context.Context) (_ *master.Server, err error) {
	f := im.file
	if f.loaded.StoreKey == "" {
		im.warnf("%s has no store_key, so the database holds Salt's private keys in the clear; master pki seal adds one", f.path)
	}
	if im.DryRun {
		return f.inspectStore(ctx)
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return nil, err
	}
	if f.gainsKey {
		if im.StoreKey, err = master.CreateStoreKey(f.loaded.StoreKey); err != nil {
			return nil, err
		}
	}
	return master.Open(ctx, f.withoutTenants(), zap.NewNop())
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
		if !im.importRecord.note("file", name, digest(string(content))) && im.file.hasTenant() {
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
