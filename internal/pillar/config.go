package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/egress"
	"strait/internal/pyworker"
	"strait/internal/tree"
	"strait/internal/value"
)

// Config is a tenant's pillar settings, under Salt's names where Salt has them.
type Config struct {
	HostConfig
	OwnConfig
}

// HostConfig is the keys that only the host sets.
type HostConfig struct {
	CommandTimeout config.Duration `toml:"ext_pillar_timeout"`
	CommandOutput  config.Size     `toml:"ext_pillar_max_output"`
}

// Limits returns c with the defaults filled in, for people to read.
func (c HostConfig) Limits() HostConfig {
	return HostConfig{cmp.Or(c.CommandTimeout, config.Duration(defaultCommandTimeout)), cmp.Or(c.CommandOutput, defaultCommandOutput)}
}

// OwnConfig is the keys that the tenant may set.
type OwnConfig struct {
	PillarEnv        string         `toml:"pillarenv"` // for a minion that names none
	EnvFromSaltEnv   bool           `toml:"pillarenv_from_saltenv"`
	MergingStrategy  value.Strategy `toml:"pillar_source_merging_strategy"`
	MergeLists       bool           `toml:"pillar_merge_lists"`
	IncludesOverride bool           `toml:"pillar_includes_override_sls"`
	RaiseOnMissing   bool           `toml:"pillar_raise_on_missing"`
	Layers           bool           `toml:"pillar_layers"` // entries and templates see what came before them

	ExtPillar      []ExtPillar `toml:"ext_pillar"`
	ExtPillarFirst bool        `toml:"ext_pillar_first"`
	tree.GitPillarConfig

	Decrypt          []string `toml:"decrypt_pillar"` // paths whose values gpg decrypts
	DecryptDelimiter string   `toml:"decrypt_pillar_delimiter"`
}

// An ExtPillar is one item of ext_pillar: a table whose only key is the kind of source, as in {cmd_json = "cmdb %s"}.
type ExtPillar struct {
	kind  string
	open  opener      // nil for a kind that only Python has
	reach egress.List // nil unless it is Confined
}

// Confined returns e as a tenant may choose it. Its remotes are held to reach, and a source that names a program or a
// folder is left to Python, where those are the sandbox's.
func (e ExtPillar) Confined(reach egress.List) ExtPillar {
	if e.reach = reach.OrPublic(); e.kind != "git" && e.kind != "nodegroups" {
		e.open = nil
	}
	return e
}

// FailingSource returns a source that fails every pillar. It stands for settings that cannot be used, so that what they
// gave does not look absent.
func FailingSource(err error) ExtPillar {
	open, _ := ready(failing{err}, nil)
	return ExtPillar{kind: "stored settings", open: open}
}

type failing struct{ err error }

func (f failing) data(context.Context, *compilation) (*value.Map, error) { return nil, f.err }

// An opener makes a configured source ready for one Compiler. It reads nothing yet.
type opener func(c *Compiler, position int) (external, error)

var extKinds = map[string]func(setting any) (opener, error){
	"cmd_json":   func(setting any) (opener, error) { return ready(parseCommand(setting, false)) },
	"cmd_yaml":   func(setting any) (opener, error) { return ready(parseCommand(setting, true)) },
	"nodegroups": func(setting any) (opener, error) { return ready(parseNodegroups(setting)) },
	"file_tree":  parseFileTree,
	"git":        parseGit,
}

func ready(source external, err error) (opener, error) {
	return func(*Compiler, int) (external, error) { return source, nil }, err
}

// UnmarshalTOML implements toml.Unmarshaler.
func (e *ExtPillar) UnmarshalTOML(data any) (err error) {
	table, _ := data.(map[string]any)
	if len(table) != 1 {
		return fmt.Errorf("each item must be a table with one key, such as {cmd_json = %q}", "bin/cmdb %s")
	}
	e.kind = slices.Collect(maps.Keys(table))[0]
	parse := extKinds[e.kind]
	if parse == nil {
		return nil
	}
	if e.open, err = parse(table[e.kind]); err != nil {
		return fmt.Errorf("%s: %w", e.kind, err)
	}
	return nil
}

// NativeSources returns the kinds of ext_pillar that work without Python.
func NativeSources() []string { return slices.Sorted(maps.Keys(extKinds)) }

// openFor returns nil for a source that is left to Python.
func (e ExtPillar) openFor(c *Compiler, position int) (external, error) {
	switch {
	case e.open != nil:
		return e.open(c, position)
	case c.opts.Python.Enabled():
		return nil, nil
	case extKinds[e.kind] != nil:
		return nil, errors.New("a program or a folder that a tenant names is one in its sandbox, and the host has given it none")
	}
	return nil, fmt.Errorf("%w; or %s", pyworker.ErrOff, hint(e.kind, NativeSources()))
}

func hint(word string, known []string) string {
	if near := config.Nearest(word, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "use one of " + strings.Join(known, ", ")
}

// settings reads a source's table. Salt also takes the first of its keys as a bare value.
type settings struct {
	table map[string]any
	err   error
}

func settingsOf(setting any, keys ...string) *settings {
	table, ok := setting.(map[string]any)
	if !ok {
		table = map[string]any{keys[0]: setting}
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(keys, key) {
			return &settings{err: fmt.Errorf("unknown key %q; %s", key, hint(key, keys))}
		}
	}
	return &settings{table: table}
}

func get[T string | bool](s *settings, key string) T {
	v, ok := s.table[key].(T)
	if !ok && s.table[key] != nil {
		s.err = fmt.Errorf("%s must be a %T", key, v)
	}
	return v
}

func stringsOf(setting any) ([]string, bool) {
	list, ok := setting.([]any)
	texts := make([]string, len(list))
	for i, item := range list {
		if texts[i], ok = item.(string); !ok {
			return nil, false
		}
	}
	return texts, ok
}
