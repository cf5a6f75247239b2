package tree

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/egress"
	"strait/internal/value"
)

// A Remote is one repository as it is configured: "URL", "BRANCH URL", a table
// with the key url beside the others, or Salt's {"URL": [{key: value}, ...]}.
type Remote struct {
	url     string
	options map[string]any
	reach   egress.List // nil unless it is Confined
	fault   error       // of a FailingRemote
}

// ParseRemote reads a Remote from TOML's data, or from a value.
func ParseRemote(data any) (Remote, error) {
	r := Remote{options: map[string]any{}}
	if url, ok := data.(string); ok {
		r.url = url
	} else if table, ok := tableOf(data); !ok {
		return r, errors.New("a remote is a URL or a table")
	} else if url, ok := table["url"].(string); ok {
		delete(table, "url")
		r.url, r.options = url, table
	} else if len(table) == 1 {
		r.url = slices.Collect(maps.Keys(table))[0]
		if r.options, ok = tableOf(table[r.url]); !ok {
			r.url = ""
		}
	}
	r.url = strings.TrimSpace(r.url)
	if branch, url, ok := strings.Cut(r.url, " "); ok && !strings.Contains(branch, ":") && !strings.ContainsAny(branch[:1], "/.") {
		r.url, r.options["branch"] = strings.TrimSpace(url), branch
	}
	if r.url == "" {
		return r, errors.New("a remote needs a url")
	}
	return r, new(settings).apply(r.options)
}

// Mounted reports whether r has a mountpoint of its own.
func (r Remote) Mounted() bool {
	mountpoint, _ := r.options["mountpoint"].(string)
	return mountpoint != ""
}

// Open returns a source whose only environment, base, is one branch of r: the
// one that it names, or else its base.
func (r Remote) Open(o GitOptions) (*Git, error) {
	base, _ := r.options["base"].(string)
	return openGit(settings{oneBranch: true, branch: base, env: "base", sslVerify: true}, []Remote{r}, o)
}

// UnmarshalTOML implements toml.Unmarshaler.
func (r *Remote) UnmarshalTOML(data any) (err error) {
	*r, err = ParseRemote(data)
	return err
}

// EnvSettings gives some environments a ref, root or mountpoint of their own.
type EnvSettings map[string]map[string]string

// UnmarshalTOML implements toml.Unmarshaler.
func (e *EnvSettings) UnmarshalTOML(data any) error {
	malformed := errors.New(`write it as {ENV = {ref = "...", root = "...", mountpoint = "..."}}`)
	envs, ok := tableOf(data)
	if !ok {
		return malformed
	}
	merged := EnvSettings{}
	maps.Copy(merged, *e)
	for env, data := range envs {
		table, ok := tableOf(data)
		if !ok {
			return malformed
		}
		own := map[string]string{}
		maps.Copy(own, merged[env])
		for key, v := range table {
			if own[key], ok = v.(string); !ok || !slices.Contains([]string{"ref", "root", "mountpoint"}, key) {
				return malformed
			}
		}
		merged[env] = own
	}
	*e = merged
	return nil
}

// tableOf reads a table, or the list of small tables that Salt writes for one.
func tableOf(data any) (map[string]any, bool) {
	table := map[string]any{}
	switch data := data.(type) {
	case map[string]any:
		maps.Copy(table, data)
	case *value.Map:
		for key, v := range data.All() {
			table[value.Str(key)] = v
		}
	case []map[string]any:
		return tableOf(value.List(data))
	case []any:
		for _, item := range data {
			part, ok := tableOf(item)
			if !ok {
				return nil, false
			}
			maps.Copy(table, part)
		}
	default:
		return nil, false
	}
	return table, true
}

// settings are a remote's options, laid over the defaults.
type settings struct {
	branch, env                     string // one branch alone, and its environment
	oneBranch                       bool   // as for pillar and the policy, unless the branch is AnyEnv
	base, fallback, allEnvs         string
	root, mountpoint                string
	refTypes, whitelist, blacklist  []string
	envs                            EnvSettings
	disableMapping                  bool
	interval                        config.Duration
	user, password                  string
	privkey, passphrase, knownHosts string
	insecureAuth, sslVerify         bool
	caCerts, proxy                  string
	reach                           egress.List // nil unless the remote is Confined
}

func (s *settings) apply(options map[string]any) error {
	fields := map[string]any{
		"branch": &s.branch, "env": &s.env, "base": &s.base, "fallback": &s.fallback, "all_saltenvs": &s.allEnvs,
		"root": &s.root, "mountpoint": &s.mountpoint, "ref_types": &s.refTypes,
		"saltenv_whitelist": &s.whitelist, "saltenv_blacklist": &s.blacklist, "saltenv": &s.envs,
		"disable_saltenv_mapping": &s.disableMapping, "update_interval": &s.interval,
		"user": &s.user, "password": &s.password, "insecure_auth": &s.insecureAuth,
		"privkey": &s.privkey, "passphrase": &s.passphrase, "known_hosts": &s.knownHosts,
		"ssl_verify": &s.sslVerify, "ca_certs": &s.caCerts, "proxy": &s.proxy,
		"pubkey": new(string), "name": new(string), // Salt needs these; we do not
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		field, known := fields[key]
		if !known {
			names := slices.Sorted(maps.Keys(fields))
			if near := config.Nearest(key, names); near != "" {
				return fmt.Errorf("unknown key %q; did you mean %q?", key, near)
			}
			return fmt.Errorf("unknown key %q; a remote has url, %s", key, strings.Join(names, ", "))
		}
		if err := assign(field, options[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// assign never quotes v, which may be a password.
func assign(field, v any) error {
	var ok bool
	switch field := field.(type) {
	case *string:
		if *field, ok = v.(string); !ok {
			return errors.New("must be a string")
		}
	case *bool:
		if *field, ok = v.(bool); !ok {
			return errors.New("must be true or false")
		}
	case *[]string:
		list, ok := v.([]any)
		*field = make([]string, len(list))
		for i := 0; ok && i < len(list); i++ {
			(*field)[i], ok = list[i].(string)
		}
		if !ok {
			return errors.New("must be a list of strings")
		}
	case interface{ UnmarshalTOML(any) error }:
		return field.UnmarshalTOML(v)
	}
	return nil
}
