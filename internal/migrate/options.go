package migrate

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

// largeFleet is where a signature for each minion starts to slow a job by seconds.
const largeFleet = 2000

// notByName are the tenant's keys that an option of the same name does not fill: they are ours alone, and a Salt file
// may use so plain a word for anything; or they are carried by another step.
var notByName = []string{
	"names", "default", "listen", "public_address", "tunnel", "cert", "key", "acme", "policy",
	"publish_port", "master_sign_pubkey", "master_sign_key", "master_pubkey_signature", "gpg_keydir",
}

// formerNames are options that older releases spelt otherwise.
var formerNames = map[string]string{
	"gitfs_env_whitelist": "gitfs_saltenv_whitelist",
	"gitfs_env_blacklist": "gitfs_saltenv_blacklist",
}

// tenantKeys returns the type of every key of a tenant's table. A key that is added there is imported from then on.
func tenantKeys() map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[master.TenantConfig]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && !slices.Contains(notByName, name) {
			keys[name] = field.Type
		}
	}
	return keys
}

// carryOptions adds to the table each option that a tenant has too.
func (im *importer) carryOptions() {
	options, types := im.withDefaults(), tenantKeys()
	// Remotes and the like come after the plain settings that they rest on.
	for _, nested := range []bool{false, true} {
		for key, v := range options.All() {
			name := key.(string)
			if types[name] == nil || isNested(v) != nested {
				continue
			}
			if im.handled[name] = true; v == nil {
				continue
			}
			if v = im.translate(name, v, types[name]); !isNested(v) || value.Truth(v) {
				im.carry(name, v)
			}
		}
	}
	im.carryTLS()
}

// withDefaults returns Salt's options under today's names, with those of its defaults that differ from ours.
func (im *importer) withDefaults() *value.Map {
	c := im.salt
	options := c.Copy()
	for old, name := range formerNames {
		if im.handled[old] = true; c.Has(old) && !c.Has(name) {
			options.Set(name, c.Get(old))
		}
	}
	if im.handled["keep_jobs"] = true; !c.Has("keep_jobs_seconds") {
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
	for _, roots := range [][2]string{{"file_roots", "salt"}, {"pillar_roots", "pillar"}} {
		option, folder := roots[0], roots[1]
		if c.Map.Map(option) != nil {
			continue
		}
		if c.Get(option) != nil {
			c.warnf(option, "is not a table of environments, so Salt's default stands, as it does in Salt")
		}
		options.Set(option, value.MapOf("base", defaultRoots(folder)))
	}
	if !c.Has("sign_pub_messages") {
		options.Set("sign_pub_messages", true)
	}
	if n := im.count(store.Accepted); n >= largeFleet && value.Truth(options.Get("sign_pub_messages")) {
		c.warnf("sign_pub_messages", "is on, which here costs %d signatures for a job to all; unless minions set it too, remove it", n)
	}
	return options
}

func defaultRoots(folder string) []any {
	if packaged := "/srv/spm/" + folder; exists(packaged) {
		return []any{"/srv/" + folder, packaged}
	}
	return []any{"/srv/" + folder}
}

// carry adds a setting to the table if it loads or, of a list or a table, the parts that do.
func (im *importer) carry(name string, v any) {
	err := im.trial.add(value.MapOf(name, v))
	if err != nil && !isNested(v) {
		im.salt.warnf(name, "is not carried, so the default holds: %v", err)
		return
	}
	if err != nil {
		v = im.trial.addParts(name, v, func(label, part any, why error) {
			what := value.Repr(label)
			if _, isList := v.([]any); isList {
				what = fmt.Sprintf("item %v (%s)", label, maskText(nameOf(part)))
			}
			im.salt.warnf(name, "is carried without %s: %v. %s", what, why, cmp.Or(losses[name], "It has no effect here."))
		})
		if !value.Truth(v) {
			return
		}
	}
	im.table.Set(name, v)
}

// losses say what it means to lose a part of an option.
var losses = map[string]string{
	"ext_pillar":         "Minions will get their pillars without its data.",
	"decrypt_pillar":     "Minions will get that value encrypted.",
	"gitfs_remotes":      "Its files will be absent, and states that clean folders will delete their copies.",
	"fileserver_backend": "Its files will be absent, and states that clean folders will delete their copies.",
	"nodegroups":         "Targets and top files that name the group will fail.",
	"peer":               "Those minions may not publish.",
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
	case t.Kind() == reflect.Bool, t == reflect.TypeFor[master.Switch]():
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

// roots expands globs, as Salt does at its start, and names the folders that are missing.
func (im *importer) roots(option string, envs *value.Map) *value.Map {
	backends := texts(im.salt.Get("fileserver_backend"))
	used := option == "pillar_roots" || len(backends) == 0 || slices.Contains(backends, "roots")
	roots := &value.Map{}
	for env, written := range envs.All() {
		if _, isList := written.([]any); !isList && written != nil {
			im.salt.warnf(option, "gives %s no list of folders, so it is empty, as it is in Salt", value.Repr(env))
			written = nil
		}
		folders := []any{}
		for _, folder := range texts(written) {
			if !filepath.IsAbs(folder) {
				im.salt.warnf(option, "has the relative root %q, which is taken as %s", folder, absolute(folder))
			}
			found := []string{absolute(folder)}
			if strings.ContainsAny(folder, "*?[") {
				found = glob("", absolute(folder))
				im.salt.warnf(option, "has the pattern %s, which is carried as the %d folders that match it now", folder, len(found))
			} else if used && !exists(found[0]) && !strings.Contains(folder, "__env__") {
				im.salt.warnf(option, "has the root %s, which is missing: it is carried, and is empty until it is made", found[0])
			}
			folders = append(folders, value.List(found)...)
		}
		roots.Set(value.Str(env), folders)
	}
	return roots
}

// carryTLS carries the certificate of Salt's ssl. Every port here takes TLS, and plain connections too.
func (im *importer) carryTLS() {
	ssl := im.salt.Map.Map("ssl")
	if im.handled["ssl"] = true; ssl.Len() == 0 {
		return
	}
	cert := absolute(ssl.Text("certfile"))
	pair := value.MapOf("cert", cert, "key", absolute(cmp.Or(ssl.Text("keyfile"), cert)))
	if err := im.trial.add(pair); err != nil {
		im.salt.warnf("ssl", "is not carried, so minions that verify the master's certificate will refuse ours: %v", err)
		return
	}
	im.table.Update(pair)
	if ssl.Text("cert_reqs") == "CERT_REQUIRED" {
		im.salt.warnf("ssl", "is carried without cert_reqs: a minion is known by its accepted key, and needs no certificate, nor TLS")
	}
}
