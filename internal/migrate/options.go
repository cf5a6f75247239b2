package migrate

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/fleet"
	"strait/internal/pillar"
	"strait/internal/sls/stock"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

// largeFleet is where a signature for each minion starts to slow a job by seconds.
const largeFleet = 2000

// notByName are the tenant's keys that an option of the same name does not fill: they are ours alone, and a Salt file
// may use so plain a word for anything; or they are carried by another step.
var notByName = []string{
	"names", "default", "listen", "public_address", "tunnel", "cert", "key", "acme", "policy",
	"publish_port", "master_sign_pubkey", "master_sign_key", "master_pubkey_signature", "gpg_keydir",
	"salt_options", "link_roots", "external_auth", "extension_modules", "module_dirs", "runner_dirs", "python", "egress",
}

// formerNames are options that older releases spelt otherwise.
var formerNames = map[string]string{
	"gitfs_env_whitelist": "gitfs_saltenv_whitelist",
	"gitfs_env_blacklist": "gitfs_saltenv_blacklist",
}

// tenantKeys returns the type of every key of a tenant's table. A key that is added there is imported from then on.
func tenantKeys() map[string]reflect.Type {
	keys := config.Keys[tenant.Config]()
	for _, name := range notByName {
		delete(keys, name)
	}
	return keys
}

// carryOptions adds to the table each option that a tenant has too.
func (im *importer) carryOptions() {
	options, types := im.withDefaults(), tenantKeys()
	// Remotes and the like come after the plain settings that they depend on.
	for _, nested := range []bool{false, true} {
		for key, v := range options.All() {
			name := key.(string)
			if types[name] == nil || isNested(v) != nested {
				continue
			}
			im.handled[name] = true
			im.carryOption(name, v, types[name])
		}
	}
	im.carryLogins()
}

func (im *importer) carryOption(name string, v any, t reflect.Type) {
	if v == nil && !keptEmpty(name) {
		return
	}
	im.checkValues(name, v)
	if contains(v, hasRefspecs) {
		im.salt.blockPartf(name, "refspecs", "has a remote with refspecs, which are not carried: %s", meaningOf("gitfs_refspecs"))
	}
	if v = im.translate(name, v, t); !isNested(v) || value.Truth(v) || keptEmpty(name) {
		im.carry(name, v)
	}
}

// checkValues blocks what would not reach its reader as Salt gives it. Only Python looks up sdb:// values.
func (im *importer) checkValues(option string, v any) {
	sources, isList := v.([]any)
	switch {
	case option == "master_tops":
	case option == "ext_pillar" && isList:
		for _, source := range eachSource(sources) {
			if kind := source.Keys()[0]; slices.Contains(pillar.NativeSources(), value.Str(kind)) {
				im.checkSDB(option, source)
			} else {
				im.checkPythonSettings(option, kind, source.Get(kind))
			}
		}
	default:
		im.checkSDB(option, v)
	}
}

// keptEmpty reports whether an option allows nothing when it is empty, and everything when it is absent.
func keptEmpty(option string) bool { return option == "mine_get" }

// withDefaults returns Salt's options under today's names, with those of its defaults that differ from ours.
func (im *importer) withDefaults() *value.Map {
	c := im.salt
	options := c.Copy()
	for old, name := range formerNames {
		if im.handled[old] = true; c.Has(old) && !c.Has(name) {
			options.Set(name, c.Get(old))
		}
	}
	if !c.Has("keep_jobs_seconds") {
		switch hours := c.Get("keep_jobs").(type) {
		case int64:
			options.Set("keep_jobs_seconds", hours*3600)
		case float64:
			options.Set("keep_jobs_seconds", int64(hours*3600))
		}
	}
	if c.Get("fileserver_backend") == nil && c.on("gitfs_remotes") {
		options.Set("fileserver_backend", []any{"roots"})
		c.warnf("gitfs_remotes", "is carried but, as in Salt, unused until fileserver_backend lists gitfs")
	}
	for _, option := range []string{"file_roots", "pillar_roots"} {
		if c.Map.Map(option) != nil {
			continue
		}
		if c.Get(option) != nil {
			c.warnf(option, "is not a table of environments, so Salt's default stands, as it does in Salt")
		}
		options.Set(option, stock.MasterOptions().Get(option))
	}
	if !c.Has("sign_pub_messages") {
		options.Set("sign_pub_messages", true)
	}
	if n := im.count(store.Accepted); n >= largeFleet && value.Truth(options.Get("sign_pub_messages")) {
		c.warnf("sign_pub_messages", "is on, which here costs %d signatures for a job to all; unless minions set it too, remove it", n)
	}
	return options
}

// carry adds a setting to the table if it loads or, of a list or a table, the parts that do.
func (im *importer) carry(name string, v any) {
	err := im.trial.add(value.MapOf(name, v))
	switch {
	case err == nil:
		im.table.Set(name, v)
	case isDefault(name, v):
	case isHarmless(name):
		im.Tuning = append(im.Tuning, name)
	case isNested(v):
		im.carryParts(name, v)
	default:
		im.salt.blockf(name, "is not carried, so the default holds: %v", err)
	}
}

func (im *importer) carryParts(name string, whole any) {
	_, isList := whole.([]any)
	loaded := im.trial.addParts(name, whole, func(label, part any, why error) {
		what, partName := value.Repr(label), value.Str(label)
		if isList {
			what = fmt.Sprintf("item %v (%s)", label, maskText(nameOf(part)))
		}
		switch name {
		case "ext_pillar", "fileserver_backend":
			if isList {
				partName = nameOf(part)
			}
		case "peer", "peer_run", "mine_get": // their keys are patterns, which are awkward to type
			partName = "patterns"
		}
		if name == "ext_pillar" {
			im.lostSources[label] = name + "." + partName
		}
		im.salt.blockPartf(name, partName, "is carried without %s: %v. %s", what, why, cmp.Or(losses[name], "It has no effect here."))
	})
	// Without a backend, Salt's remaining ones must not give way to the master's default.
	if value.Truth(loaded) || keptEmpty(name) || name == "fileserver_backend" && isList {
		_ = im.carryTogether(value.MapOf(name, loaded)) // what does not load is a blocker by now
	}
}

// losses say what it means to lose a part of an option.
var losses = map[string]string{
	"ext_pillar":         "Minions will get their pillars without its data.",
	"external_auth":      "Its users cannot log in.",
	"decrypt_pillar":     "Minions will get that value encrypted.",
	"gitfs_remotes":      "Its files will be absent, and states that clean folders will delete their copies.",
	"fileserver_backend": "Its files will be absent, and states that clean folders will delete their copies.",
	"nodegroups":         "Targets and top files that name the group will fail.",
	"peer":               "Those minions may not publish.",
	"publisher_acl":      "Those users may not run commands on this machine.",
	"peer_run":           "Those minions may not start runners.",
	"master_tops":        "Minions will not get its states.",
	"mine_get":           "Those minions may not read the mine.",
}

// nameOf returns what an item of a list goes by, without its settings.
func nameOf(item any) string {
	if table, ok := item.(*value.Map); ok {
		return cmp.Or(table.Text("url"), strings.Join(texts(table.Keys()), ", "))
	}
	return value.Str(item)
}

func isNested(v any) bool {
	switch v.(type) {
	case []any, *value.Map:
		return true
	}
	return false
}

// translate turns an option's value into the form that our key of the same name takes.
func (im *importer) translate(name string, v any, t reflect.Type) any {
	switch name {
	case "file_roots", "pillar_roots":
		return im.roots(name, v.(*value.Map))
	case "autosign_file", "autoreject_file", "autosign_grains_dir":
		if value.Truth(v) {
			return im.salt.rooted(name, "")
		}
		return ""
	case "auto_accept": // Salt takes nothing else for yes
		return v == true
	case "hash_type":
		return strings.ToLower(value.Str(v))
	case "renderer": // once written yaml_jinja
		if format, template, old := strings.Cut(value.Str(v), "_"); old && !strings.Contains(value.Str(v), "|") {
			return template + "|" + format
		}
	case "master_tops":
		return im.masterTops(v)
	case "peer", "peer_run", "mine_get", "publisher_acl":
		return im.rights(name, v)
	case "nodegroups":
		return nodegroups(v)
	case "gitfs_remotes":
		return remotes(v)
	case "gitfs_saltenv":
		return settingsAsText(v)
	case "ext_pillar":
		return extPillars(v)
	case "decrypt_pillar":
		return decryptPaths(v)
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t.Kind() == reflect.Bool, t == reflect.TypeFor[fleet.Switch]():
		if _, quoted := v.(string); quoted && value.Truth(v) {
			im.salt.warnf(name, "is a text, which Salt takes for true whatever it says; so it is true here")
		}
		return value.Truth(v)
	case t.Kind() == reflect.String && !isNested(v):
		return value.Str(v)
	case t == reflect.TypeFor[[]string]():
		return value.List(texts(v))
	}
	return v
}
