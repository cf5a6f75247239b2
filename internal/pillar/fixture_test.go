package pillar

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

type renderConfig = sls.Config

// tenantConfig is the part of a tenant's table that bears on pillar.
type tenantConfig struct {
	Config
	renderConfig
	top.Settings
	Roots       map[string][]string `toml:"pillar_roots"`
	Nodegroups  map[string]any      `toml:"nodegroups"`
	SaltOptions map[string]any      `toml:"salt_options"`
	Python      string              `toml:"python"`
}

// A fixture is a Compiler over files in a folder of its own.
type fixture struct {
	*Compiler
	t      *testing.T
	dir    string
	groups *target.Groups
}

// setup writes the files, and reads settings as a tenant's. Unless they say otherwise, the folder is the root of base.
func setup(t *testing.T, settings string, files map[string]string) *fixture {
	t.Helper()
	return setupWith(t, settings, files, func(*config.File, *Options) {})
}

// setupWith is setup with a change to the options. A tenant whose python is set must add the pool there.
func setupWith(t *testing.T, settings string, files map[string]string, change func(*config.File, *Options)) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: lab.WriteTree(t, t.TempDir(), files)}
	lab.WriteTree(t, f.dir, map[string]string{"master.toml": settings})
	var cfg tenantConfig
	file, err := config.Load(filepath.Join(f.dir, "master.toml"), &cfg)
	check(t, err)
	if cfg.Roots == nil {
		cfg.Roots = map[string][]string{"base": {"."}}
	}
	for _, roots := range cfg.Roots {
		for i := range roots {
			roots[i] = file.Path(roots[i])
		}
	}
	envs := slices.SortedFunc(maps.Keys(cfg.Roots), func(a, b string) int {
		return file.Line("pillar_roots", a) - file.Line("pillar_roots", b)
	})
	defs := &value.Map{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Nodegroups)) {
		defs.Set(name, cfg.Nodegroups[name])
	}
	f.groups, err = target.NewGroups(defs)
	check(t, err)

	log := zap.NewNop()
	source := tree.Watch(cfg.Roots, log)
	t.Cleanup(source.Close)
	cfg.GPGKeyDir = file.Path(cfg.GPGKeyDir)
	cfg.HasPython = cfg.Python != ""
	renderer, err := sls.New(cfg.renderConfig, log)
	check(t, err)
	options := Options{Source: source, Roots: cfg.Roots, Envs: envs, Renderer: renderer, Top: cfg.Settings, Base: f.dir, Cache: t.TempDir(), Log: log}
	change(file, &options)
	f.Compiler, err = New(cfg.Config, options)
	check(t, err)
	t.Cleanup(f.Close)
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func as(id string, grains ...any) Request {
	return Request{Minion: target.Minion{ID: id, Grains: value.MapOf(append(grains, "id", id)...)}}
}

func (f *fixture) compile(req Request) (*Result, error) {
	req.Groups = f.groups
	return f.Compile(f.t.Context(), req)
}

// gives checks the minion's answer, key order included, against its Python form.
func (f *fixture) gives(req Request, want string) *Result {
	f.t.Helper()
	result, err := f.compile(req)
	check(f.t, err)
	if got := result.Answer.String(); got != want {
		f.t.Errorf("%s gets %s\nwant %s", req.Minion.ID, got, want)
	}
	return result
}

// fails checks that there is no pillar to match against, and that there is one failure for each wanted text.
func (f *fixture) fails(req Request, want ...string) {
	f.t.Helper()
	result, err := f.compile(req)
	failures, _ := err.(Failures) //nolint:errorlint // Compile promises this very type
	if result != nil && result.Data != nil {
		f.t.Errorf("%s gets %s", req.Minion.ID, result.Answer)
	}
	sameErrors(f.t, failures, want...)
}

func sameErrors(t *testing.T, errs []error, want ...string) {
	t.Helper()
	if !slices.EqualFunc(errs, want, func(err error, text string) bool { return strings.Contains(err.Error(), text) }) {
		t.Errorf("got:\n%v\nwant:\n%s", Failures(errs), strings.Join(want, "\n"))
	}
}
