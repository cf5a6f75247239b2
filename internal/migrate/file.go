package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/disk"
	"strait/internal/master"
	"strait/internal/tenant"
	"strait/internal/textfile"
	"strait/internal/value"
)

// A configFile is the master's file, to which an import only ever adds lines.
type configFile struct {
	path     string
	tenant   string
	isNew    bool
	gainsKey bool           // text has a store_key that the file lacks
	written  string         // what is on disk
	text     string         // what the tenant's lines will be added to
	loaded   *master.Config // from text
}

func openConfig(ctx context.Context, o Options, salt *saltConfig) (*configFile, error) {
	text, err := textfile.Read(o.Config)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	f := &configFile{path: o.Config, tenant: o.Tenant, written: string(text), text: string(text)}
	if f.isNew = strings.TrimSpace(f.text) == ""; f.isNew {
		listen, dataDir := o.Listen, "data"
		if len(listen) == 0 {
			listen = salt.addresses()
		}
		if o.DataDir != "" {
			dataDir = absolute(o.DataDir)
		}
		f.text = tomlLines(value.MapOf("listen", value.List(listen), "data_dir", dataDir))
	}
	if f.loaded, err = master.ParseConfig(f.path, f.text); err != nil {
		return nil, err
	}
	if err := f.addStoreKey(); err != nil {
		return nil, err
	}
	if o.DataDir != "" && absolute(o.DataDir) != filepath.Clean(f.loaded.DataDir) {
		return nil, fmt.Errorf("%s keeps its data in %s; --data-dir is only for a new file", f.path, f.loaded.DataDir)
	}
	if err := f.findAdded(ctx); err != nil {
		return nil, err
	}
	if names := slices.Collect(maps.Keys(f.loaded.Tenants)); f.tenant == "" && len(names) > 1 {
		return nil, fmt.Errorf("%s has %d tenants; name one, or a new one, with --tenant", f.path, len(names))
	} else if f.tenant == "" {
		f.tenant = append(names, "main")[0]
	}
	_, err = f.with(nil) // the tenant's name is about to become part of paths
	return f, err
}

// addStoreKey gives a store key to a master whose database is yet to be made. To seal one in use is not an import's job.
func (f *configFile) addStoreKey() (err error) {
	if f.loaded.StoreKey != "" || f.loaded.Store != "" || exists(f.loaded.DatabasePath()) && !f.isNew {
		return nil
	}
	line := tomlLines(value.MapOf("store_key", master.StoreKeyFile))
	if f.gainsKey = true; f.isNew {
		f.text += line
	} else {
		f.text = f.ended(line) + f.text // above every table
	}
	f.loaded, err = master.ParseConfig(f.path, f.text)
	return err
}

// withoutTenants returns the configuration without the file's tenants, whose faults are no business of an import.
func (f *configFile) withoutTenants() *master.Config {
	cfg := *f.loaded
	cfg.Tenants = nil
	return &cfg
}

// inspectStore opens the master's database, and writes nothing.
func (f *configFile) inspectStore(ctx context.Context) (*master.Server, error) {
	cfg := f.withoutTenants()
	if f.gainsKey && !exists(cfg.StoreKey) {
		cfg.StoreKey = ""
	}
	return master.Inspect(ctx, cfg, zap.NewNop())
}

// findAdded counts the tenants that were added by command among the file's. A table of the same name would hide one.
func (f *configFile) findAdded(ctx context.Context) error {
	server, err := f.inspectStore(ctx)
	if err != nil {
		return err
	}
	standings, err := server.Store().TenantRows(ctx)
	for _, row := range standings {
		if row.Settings == "" || f.loaded.Tenants[row.Name] != nil {
			continue
		}
		f.loaded.Tenants[row.Name] = &tenant.Config{}
		if t, err := server.Registry().Tenant(row.Name); err == nil { // else it is suspended, and nothing leads to it
			f.loaded.Tenants[row.Name] = t.Config()
		}
	}
	return errors.Join(err, server.Close())
}

func (f *configFile) hasTenant() bool { return f.loaded.Tenants[f.tenant] != nil }

// table returns a tenant's keys as the file itself has them, and the line that the table starts on: 0 if it is in an
// included file.
func (f *configFile) table(tenant string) (keys map[string]any, line int) {
	var data map[string]any
	file, err := config.Parse(f.path, []byte(f.text), &data)
	if err != nil || !file.Has("tenant", tenant) {
		return nil, 0
	}
	tenants, _ := data["tenant"].(map[string]any)
	keys, _ = tenants[tenant].(map[string]any)
	return keys, file.Line("tenant", tenant)
}

// insert returns the text with settings at the head of a table that it has, or false if that has no header here.
func (f *configFile) insert(tenant string, settings *value.Map) (string, bool) {
	_, line := f.table(tenant)
	lines := slices.Collect(strings.Lines(f.text))
	if line == 0 || line > len(lines) {
		return "", false
	}
	var header map[string]map[string]map[string]any
	if _, err := toml.Decode(lines[line-1], &header); err != nil || header["tenant"][tenant] == nil ||
		len(header["tenant"][tenant]) > 0 || !strings.HasPrefix(strings.TrimLeft(lines[line-1], " \t"), "[") {
		return "", false
	}
	return f.join(strings.Join(lines[:line], ""), tomlLines(settings)) + strings.Join(lines[line:], ""), true
}

// join adds lines to a text.
func (f *configFile) join(text, lines string) string {
	if !strings.HasSuffix(text, "\n") {
		lines = "\n" + lines
	}
	return text + f.ended(lines)
}

// ended ends lines as the file does.
func (f *configFile) ended(lines string) string {
	if strings.Contains(f.text, "\r\n") {
		return strings.ReplaceAll(lines, "\n", "\r\n")
	}
	return lines
}

func (f *configFile) header() string { return "[" + toml.Key{"tenant", f.tenant}.String() + "]\n" }

// with returns the text with settings added to the tenant, having seen that it loads.
func (f *configFile) with(settings *value.Map) (string, error) {
	text := f.text
	if !f.hasTenant() {
		text = f.join(text, "\n"+f.header()+tomlLines(settings))
	} else if inserted, ok := f.insert(f.tenant, settings); ok && settings.Len() > 0 {
		text = inserted
	}
	if _, err := master.ParseConfig(f.path, text); err != nil {
		return "", fmt.Errorf("nothing was imported, since the configuration would not load: %w", err)
	}
	return text, nil
}

// preview returns what the file gains, fit to be shown.
func (f *configFile) preview(settings *value.Map) string {
	if settings.Len() == 0 {
		return ""
	}
	lines := f.header() + tomlLines(masked(settings).(*value.Map))
	if f.isNew {
		return f.text + "\n" + lines
	}
	return lines
}

func (f *configFile) write(text string, secret bool, report *Report) error {
	if text == f.written {
		return nil
	}
	if info, err := os.Stat(f.path); err == nil && secret && info.Mode()&0o077 != 0 {
		if err := os.Chmod(f.path, info.Mode()&^0o077); err != nil {
			return err
		}
		report.warnf("%s now holds passwords, so only its owner may read it", f.path)
	}
	return disk.Write(f.path, []byte(text), 0o600)
}

// ownChoices are the settings that the file may keep against Salt's with no change to what minions get or may do.
const ownChoices = "default names listen publish_port"

// keptOwn reports a setting for which the file has another value than Salt's.
func (im *importer) keptOwn(name string, salts any) {
	text := fmt.Sprintf("%s keeps its own %s; from Salt's it would be %s", im.file.path, name,
		tomlValue(masked(value.MapOf(name, salts)).(*value.Map).Get(name)))
	if matchesAny(ownChoices, name) || isHarmless(name) {
		im.warnf("%s", text)
	} else {
		im.blockf(name, "%s", text)
	}
}

// newSettings returns the table's keys that must be added to the file. It leaves out a key that the file has, and one
// that an earlier import added and the user has since removed.
func (im *importer) newSettings() *value.Map {
	present, _ := im.file.table(im.file.tenant)
	news := &value.Map{}
	for key, v := range im.table.All() {
		name := key.(string)
		changed := im.importRecord.note("option", name, digest(tomlValue(v)))
		var wanted map[string]any
		_, _ = toml.Decode("v = "+tomlValue(v), &wanted) // it has loaded once
		switch ours, has := present[name]; {
		case !im.file.hasTenant(), changed && !has:
			news.Set(name, v)
		case changed && !reflect.DeepEqual(ours, wanted["v"]):
			im.keptOwn(name, v)
		}
	}
	if _, editable := im.file.insert(im.file.tenant, news); im.file.hasTenant() && !editable && news.Len() > 0 {
		im.blockf("settings", "%s has no line %s to add to; wherever the tenant is defined, give it these settings:\n%s",
			im.file.path, strings.TrimSpace(im.file.header()), strings.TrimSpace(tomlLines(masked(news).(*value.Map))))
		return &value.Map{}
	}
	return news
}
