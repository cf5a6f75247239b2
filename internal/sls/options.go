package sls

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"strait/internal/config"
	"strait/internal/jinja/py"
	"strait/internal/sls/stock"
	"strait/internal/value"
)

// MasterOptions are what a pillar's templates find in opts: the tenant's settings under Salt's names, its salt_options,
// and Salt's defaults for the rest.
type MasterOptions struct {
	secret     []string          // those that are set, and hold credentials
	sdb        []string          // those that are set, and hold an sdb:// address
	ownModules bool              // the site names folders of modules
	forPython  *value.Map        // those that are set, less the credentials that only the master uses
	all        func() *value.Map // made on first use, since a tenant may never render
}

// requestOptions come from the minion's request.
var requestOptions = []string{"id", "minion_id", "grains", "pillar", "saltenv"}

// NewMasterOptions takes a tenant's table, as [TableOf] gives it, and the keys that such a table can have. Those that
// Salt lacks are left out.
func NewMasterOptions(table *value.Map, keys []string) (*MasterOptions, error) {
	o, set := &MasterOptions{}, &value.Map{}
	for key, v := range table.Map("salt_options").All() {
		switch name := value.Str(key); {
		case slices.Contains(requestOptions, name):
			return nil, config.KeyErrorf("salt_options", "salt_options: %s comes from each minion's request, and cannot be set", name)
		case stock.IsMasterOption(name) && slices.Contains(keys, name):
			return nil, config.KeyErrorf("salt_options", "salt_options: %s would have no effect here; set it in the tenant's own table", name)
		}
		set.Set(key, v)
	}
	for key, v := range table.All() {
		switch name := value.Str(key); {
		case !stock.IsMasterOption(name):
		case (strings.HasPrefix(name, "git") || name == "ext_pillar") && holdsCredential(value.MapOf(name, v)):
			o.secret = append(o.secret, name)
		default:
			set.Set(name, inSaltsUnit(name, v))
		}
	}
	for key, v := range set.All() {
		if holdsSDB(v) {
			o.sdb = append(o.sdb, value.Str(key))
		}
	}
	if o.forPython = set.Copy(); table.Has("ext_pillar") {
		o.forPython.Set("ext_pillar", withoutNativeCredentials(table.List("ext_pillar")))
	}
	o.ownModules = value.Truth(set.Get("module_dirs")) || value.Truth(set.Get("extension_modules"))
	o.all = sync.OnceValue(func() *value.Map {
		all := stock.MasterOptions().Copy()
		all.Update(set)
		for _, name := range slices.Concat(o.secret, o.sdb) {
			all.Delete(name)
		}
		return all
	})
	return o, nil
}

// Withhold keeps an option that holds a secret from templates. It must come before any use of o.
func (o *MasterOptions) Withhold(name string) { o.secret = append(o.secret, name) }

// DefaultMasterOptions returns the options of a master that sets none.
func DefaultMasterOptions() *MasterOptions { return &MasterOptions{all: stock.MasterOptions} }

// ForPython returns the options that the tenant sets, for Salt's Python. Its sdb:// values are still to be looked up.
func (o *MasterOptions) ForPython() *value.Map { return o.forPython.Copy() }

// withoutNativeCredentials returns ext_pillar with no settings for a git source that has a credential. The master
// fetches those itself.
func withoutNativeCredentials(sources []any) []any {
	sources = slices.Clone(sources)
	for i, item := range sources {
		if source, _ := item.(*value.Map); source.Has("git") && holdsCredential(source) {
			sources[i] = value.MapOf("git", []any{})
		}
	}
	return sources
}

// credential finds the name of a secret, a URL that carries one, a private key, and a program, whose arguments may be secrets.
var credential = regexp.MustCompile(`(?i)(password|passphrase|secret|token)$|^cmd_|PRIVATE KEY|https?://[^/\s]*@|://[^/\s]*:[^/\s]*@`)

func holdsCredential(v any) bool {
	switch v := v.(type) {
	case string:
		return credential.MatchString(v)
	case []any:
		return slices.ContainsFunc(v, holdsCredential)
	case *value.Map:
		for key, item := range v.All() {
			if item != "" && holdsCredential(key) || holdsCredential(item) {
				return true
			}
		}
	}
	return false
}

// holdsSDB reports whether v has a value that Salt fetches from a secret store when it reads its configuration.
func holdsSDB(v any) (found bool) {
	value.MapScalars(v, func(v any, _ []any) any {
		text, _ := v.(string)
		found = found || strings.HasPrefix(text, "sdb://")
		return v
	})
	return found
}

// inSaltsUnit turns "24h" into seconds and "1MiB" into bytes, where Salt has a number.
func inSaltsUnit(name string, v any) any {
	text, isText := v.(string)
	if _, isNumber := stock.MasterOptions().Get(name).(int64); !isText || !isNumber {
		return v
	}
	var size config.Size
	if strings.HasSuffix(name, "_size") && size.UnmarshalTOML(text) == nil {
		return int64(size)
	}
	var duration config.Duration
	switch {
	case duration.Set(text) != nil:
		return v
	case time.Duration(duration)%time.Second != 0:
		return time.Duration(duration).Seconds()
	}
	return int64(time.Duration(duration) / time.Second)
}

// TableOf returns a table of a configuration file as it was written, with its keys in order.
func TableOf(file *config.File, key ...string) *value.Map {
	table, _ := fromTOML(file, key, file.Value(key...)).(*value.Map)
	return table.Copy()
}

func fromTOML(file *config.File, key []string, data any) any {
	switch data := data.(type) {
	case map[string]any:
		table := &value.Map{}
		for _, name := range file.Keys(key...) {
			table.Set(name, fromTOML(file, append(slices.Clip(key), name), data[name]))
		}
		return table
	case []map[string]any:
		return fromTOML(file, key, value.List(data))
	case []any:
		list := make([]any, len(data))
		for i, item := range data {
			list[i] = fromTOML(file, append(slices.Clip(key), strconv.Itoa(i)), item)
		}
		return list
	case time.Time: // text, as a date is in Salt's YAML; the zone's name tells which form was written
		layouts := map[string]string{"date-local": time.DateOnly, "time-local": time.TimeOnly, "datetime-local": "2006-01-02T15:04:05"}
		if layout, local := layouts[data.Location().String()]; local {
			return data.Format(layout)
		}
		return data.Format(time.RFC3339Nano)
	}
	return data
}

// has reports whether name is an option of the master's, with or without a value. It may be called on nil.
func (o *MasterOptions) has(name string) bool {
	return o != nil && (o.all().Has(name) || slices.Contains(o.sdb, name) || stock.IsMasterOption(name))
}

// mayHaveOwnModules reports whether Salt might have functions here that stock Salt lacks, as a minion's might. It may
// be called on nil.
func (o *MasterOptions) mayHaveOwnModules() bool { return o == nil || o.ownModules }

// hostOptions describe the machine that renders, and always have a value in Salt.
var hostOptions = []string{
	"cachedir", "conf_file", "extension_modules", "file_roots", "fileserver_backend", "hash_type", "log_file",
	"pidfile", "pillar_roots", "pki_dir", "publish_port", "ret_port", "root_dir", "sock_dir", "state_top",
}

// refuseUnknown keeps a template from taking its default where Salt would give it a value. It may be called on nil.
func (o *MasterOptions) refuseUnknown(name string) {
	switch {
	case o == nil && slices.Contains(hostOptions, name):
		py.Check(py.Unsupported("the option %q is not supported: only a pillar's templates see the master's configuration", name))
	case o != nil && slices.Contains(o.secret, name):
		py.Raise("the option %q is not supported: it holds a credential or a command line, which no template can see", name)
	case o != nil && slices.Contains(o.sdb, name):
		py.Check(py.Unsupported("the option %q holds an sdb:// address, which is not supported", name))
	}
}

// opts returns the template's opts.
func (in *Input) opts() *value.Map {
	opts := value.MapOf("__role", "master", "file_client", "local", "test", false)
	if in.Master != nil {
		opts = in.Master.all().Copy()
		opts.Set("__role", "master")
		opts.Set("file_client", "local")
		opts.Set("state_top", "salt://"+strings.TrimPrefix(strings.TrimPrefix(opts.Text("state_top"), "salt://"), "/"))
		opts.Set("nodegroups", value.Merge(opts.Map("nodegroups"), in.Groups.Definitions(), value.Overwrite, false))
	}
	opts.Update(in.Opts)
	opts.Set("id", in.ID)
	opts.Set("minion_id", in.ID)
	opts.Set("grains", in.Grains.Copy())
	return opts
}
