package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A saltConfig is the options that a Salt master's files set, without Salt's defaults.
type saltConfig struct {
	*value.Map
	dir     string
	origins map[string]string // the file and line that last set each option
	report  *Report
}

// readSalt reads the file master in dir, and then what it includes. As in Salt, the files of master.d merge with one
// another, and then replace whole options of master's; those of include do the same to both.
func readSalt(dir string, report *Report) (*saltConfig, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if isFile(dir) || !isConfigDir(dir) {
		return nil, fmt.Errorf("%s has none of master, master.d and pki/master; give the folder that salt-master reads, such as /etc/salt", dir)
	}
	c := &saltConfig{dir: dir, origins: map[string]string{}, report: report}
	main := filepath.Join(dir, "master")
	if c.Map, err = c.readFile(main); errors.Is(err, os.ErrNotExist) {
		c.Map = &value.Map{}
	} else if err != nil {
		return nil, err
	}
	defaults, given := c.Lookup("default_include")
	if !given {
		defaults = "master.d/*.conf"
	}
	for i, patterns := range []any{defaults, c.Get("include")} {
		included, err := c.include(patterns, []string{main}, i > 0)
		if err != nil {
			return nil, err
		}
		c.Update(included)
	}
	return c, nil
}

func isConfigDir(dir string) bool {
	return slices.ContainsFunc([]string{"master.d", "pki/master"}, func(name string) bool { return exists(filepath.Join(dir, name)) }) ||
		isFile(filepath.Join(dir, "master"))
}

func (c *saltConfig) readFile(path string) (*value.Map, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	data, lines, err := yaml.LoadLines(text)
	if fault, ok := errors.AsType[*yaml.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", path, fault.Line, fault.Message)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	written, ok := data.(*value.Map)
	if !ok && value.Truth(data) {
		return nil, fmt.Errorf("%s: the file must hold lines of the form \"option: value\"", path)
	}
	options := &value.Map{}
	for key, v := range written.All() {
		options.Set(value.Str(key), v)
		c.origins[value.Str(key)] = fmt.Sprintf("%s:%d", path, lines.At(key))
	}
	return options, nil
}

// include reads the files that patterns match. The last of parents is the file that names them.
func (c *saltConfig) include(patterns any, parents []string, mustMatch bool) (*value.Map, error) {
	merged, parent := &value.Map{}, parents[len(parents)-1]
	for _, pattern := range texts(patterns) {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(pattern, "~/") {
			pattern = filepath.Join(home, pattern[2:])
		}
		paths := glob(filepath.Dir(parent), pattern)
		if len(paths) == 0 && mustMatch {
			c.report.warnf("%s: the include %q matches no file", parent, pattern)
		}
		for _, path := range paths {
			if slices.Contains(parents, path) {
				continue
			}
			options, err := c.readFile(path)
			if errors.Is(err, os.ErrPermission) {
				return nil, err
			} else if err != nil {
				c.report.warnf("%v; nothing in this file is carried, as Salt too passes over it", err)
				continue
			}
			nested, err := c.include(options.Get("include"), append(slices.Clip(parents), path), mustMatch)
			if err != nil {
				return nil, err
			}
			options.Update(nested)
			merged = value.Merge(merged, options, value.Recurse, true)
		}
	}
	return merged, nil
}

// glob is Python's, in which a wildcard does not match a leading dot. A relative pattern starts in dir.
func glob(dir, pattern string) []string {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(dir), pattern)
	}
	pattern = filepath.Clean(strings.ReplaceAll(pattern, "[!", "[^"))
	paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	const dot = string(filepath.Separator) + "."
	return slices.DeleteFunc(paths, func(path string) bool { return strings.Count(path, dot) > strings.Count(pattern, dot) })
}

// text returns an option as a string, or Salt's default for it.
func (c *saltConfig) text(option, otherwise string) string {
	if v := c.Get(option); v != nil {
		return value.Str(v)
	}
	return otherwise
}

func (c *saltConfig) on(option string) bool { return value.Truth(c.Get(option)) }

// rooted returns one of the paths that Salt takes to be inside root_dir, whether they are written so or not.
func (c *saltConfig) rooted(option, otherwise string) string {
	root, path := absolute(c.text("root_dir", "/")), c.text(option, otherwise)
	if path == root || strings.HasPrefix(path, root+"/") {
		return filepath.Clean(path)
	}
	return filepath.Join(root, path)
}

func (c *saltConfig) pkiDir() string   { return c.rooted("pki_dir", "/etc/salt/pki/master") }
func (c *saltConfig) cacheDir() string { return c.rooted("cachedir", "/var/cache/salt/master") }
func (c *saltConfig) gpgDir() string {
	return absolute(cmp.Or(c.text("gpg_keydir", ""), filepath.Join(c.dir, "gpgkeys")))
}

// minionsDir returns the folder that has the folders of minions' keys.
func (c *saltConfig) minionsDir() string {
	if c.on("cluster_id") && c.on("cluster_pki_dir") {
		return absolute(c.text("cluster_pki_dir", ""))
	}
	return c.pkiDir()
}

func (c *saltConfig) publishPort() string { return c.text("publish_port", "4505") }

// addresses returns where Salt listens: for requests, and for subscriptions.
func (c *saltConfig) addresses() []string {
	host := strings.Trim(c.text("interface", "0.0.0.0"), "[]")
	return slices.Compact([]string{net.JoinHostPort(host, c.text("ret_port", "4506")), net.JoinHostPort(host, c.publishPort())})
}

// warnf reports something about an option, from where it is set.
func (c *saltConfig) warnf(option, format string, a ...any) {
	c.report.warnf("%s", c.describe(option, format, a))
}

// blockf makes an option a blocker.
func (c *saltConfig) blockf(option, format string, a ...any) {
	c.report.blockf(option, "%s", c.describe(option, format, a))
}

// blockPartf makes a part of an option a blocker, such as ext_pillar.vault.
func (c *saltConfig) blockPartf(option, part, format string, a ...any) {
	c.report.blockf(option+"."+part, "%s", c.describe(option, format, a))
}

func (c *saltConfig) describe(option, format string, a []any) string {
	return fmt.Sprintf("%s: %s %s", cmp.Or(c.origins[option], "Salt's default"), option, fmt.Sprintf(format, a...))
}

// texts reads a list, or a lone item, as strings.
func texts(v any) (all []string) {
	list, isList := v.([]any)
	if !isList && value.Truth(v) {
		list = []any{v}
	}
	for _, item := range list {
		all = append(all, value.Str(item))
	}
	return all
}

// absolute resolves a path as a Salt started in this folder would.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// bareSalt returns the configuration of a master whose PKI folder is dir.
func bareSalt(dir string) *saltConfig {
	return &saltConfig{Map: value.MapOf("pki_dir", absolute(dir))}
}
