// Package pillar compiles a minion's pillar from trees of sls files and from external sources, as Salt's master does.
//
//	c, err := pillar.New(cfg, pillar.Options{Source: roots, Renderer: renderer, Base: dir, Log: log})
//	defer c.Close()
//	result, err := c.Compile(ctx, pillar.Request{Minion: target.Minion{ID: "web01", Grains: grains}})
//
// It believes the grains that it is given, and never lets part of a pillar pass for the whole. Sources that a minion
// names in its request (on_demand_ext_pillar) and pillar_opts are left out on purpose.
package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// maxAttempts bounds how often a compilation starts over because a file changed under it.
const maxAttempts = 3

// Options are what a Compiler needs from its tenant.
type Options struct {
	Source   tree.Follower       // pillar_roots
	Roots    map[string][]string // the folders of Source, if it is a *tree.Source, for Python
	Trees    tree.Options        // for the folders and remotes of ext_pillar
	Envs     []string            // the keys of pillar_roots as they are written, since their order counts; else by name
	Renderer *sls.Renderer
	Top      top.Settings
	Master   *sls.MasterOptions // for templates to read in opts; Salt's defaults if nil
	Base     string             // relative paths in the Config start here, and programs run here
	Cache    string             // a folder for copies of git remotes, for this tenant's pillar alone
	Python   *pyworker.Pool     // nil if the tenant has none
	Log      *zap.Logger
}

// A Compiler compiles the pillars of one tenant. It is safe for concurrent use.
type Compiler struct {
	cfg       Config
	opts      Options
	externals []external // nil for each that is left to Python
}

// New returns a Compiler. It reads and fetches nothing until it is used.
func New(cfg Config, opts Options) (*Compiler, error) {
	cfg.CommandOutput = cmp.Or(cfg.CommandOutput, defaultCommandOutput)
	opts.Master = cmp.Or(opts.Master, sls.DefaultMasterOptions())
	if cmp.Or(cfg.MergingStrategy, value.Smart) == value.Smart && opts.Renderer.EndsWith("yamlex") {
		cfg.MergingStrategy = value.Aggregate
	}

	c := &Compiler{cfg: cfg, opts: opts}
	for i, ext := range cfg.ExtPillar {
		source, err := ext.openFor(c, i+1)
		if err != nil {
			c.Close()
			return nil, config.KeyErrorf("ext_pillar", "ext_pillar %d (%s): %w", i+1, ext.kind, err)
		}
		c.externals = append(c.externals, source)
	}
	return c, nil
}

// Close stops following the external sources. Options.Source is the caller's to close.
func (c *Compiler) Close() {
	for _, source := range c.externals {
		if closer, ok := source.(interface{ Close() }); ok {
			closer.Close()
		}
	}
}

// Size estimates the bytes that Release would free.
func (c *Compiler) Size() (bytes int) {
	for _, source := range c.folders() {
		bytes += source.Size()
	}
	return bytes
}

// Release forgets the folders that have been read, Options.Source among them, until they are next needed.
func (c *Compiler) Release() {
	for _, source := range c.folders() {
		source.Release()
	}
}

func (c *Compiler) folders() (sources []*tree.Source) {
	if roots, onDisk := c.opts.Source.(*tree.Source); onDisk {
		sources = append(sources, roots)
	}
	for _, source := range c.externals {
		if files, ok := source.(*fileTree); ok {
			sources = append(sources, files.source)
		}
	}
	return sources
}

// A Request asks for the pillar of a proven minion.
type Request struct {
	Minion target.Minion // with the grains that the master believes; its Pillar is ignored
	Groups *target.Groups

	// The minion chooses these.
	SaltEnv, PillarEnv string
	Override           *value.Map
	ExtraData          *value.Map // its pass_to_ext_pillars

	MayUse func(env string) bool // false hides an environment; nil hides none
	Mine   sls.MineFunc
	Answer Answer // nil refuses whatever Python asks for, such as a runner
	// Depth is the number of renders and Python calls that the caller is inside. Above zero, the pillar waits for no core.
	Depth int
	// Reserved, if set, reports whether a grain is trusted or could pass for one that is. A top file may not change it.
	Reserved func(grain string) bool
}

// A Result is a pillar. Its data shares parts with other results, and must not be changed.
type Result struct {
	Data     *value.Map   // what may be stored and matched against
	Answer   *value.Map   // for the minion alone: Data with its Override on top
	Entries  []*top.Entry // of the top file, matched or not
	Written  []*top.Entry // those too, and the ones for environments that do not count
	Matches  []*top.Entry // in the order in which they were applied
	Warnings []error      // mistakes that Salt passes over too
	Python   []string     // what needed Python: files, at the first line that did, and external sources
}

// Details returns the answer, the warnings and what needed Python, for one who may read the pillar.
func (r *Result) Details() *value.Map {
	warnings := []any{}
	for _, warning := range r.Warnings {
		warnings = append(warnings, warning.Error())
	}
	return value.MapOf("pillar", r.Answer, "warnings", warnings, "python", value.List(r.Python))
}

// Failures is the error of Compile: everything that went wrong, once each. The texts may quote the tree, so they are
// for the operator, not for the minion.
type Failures []error

func (f Failures) Error() string   { return errors.Join(f...).Error() }
func (f Failures) Unwrap() []error { return f }

// Compile returns the minion's pillar. Any error is a [Failures]. It may come with a Result, which then has no Data, and
// whose Answer has what the files and sources that did compile gave, as in Salt.
func (c *Compiler) Compile(ctx context.Context, req Request) (*Result, error) {
	for attempt := 1; ; attempt++ {
		job, err := c.begin(req)
		if err != nil {
			return nil, Failures{err}
		}
		job.compile(ctx)
		if attempt < maxAttempts && job.pythonMaySeeOtherFiles() {
			continue
		}
		if len(job.failures) == 0 {
			return &job.result, nil
		}
		if attempt == maxAttempts || !errors.Is(job.failures, tree.ErrChanged) {
			job.result.Data = nil
			return &job.result, Failures(distinct(job.failures))
		}
	}
}

// A compilation is one attempt at one request.
type compilation struct {
	*Compiler
	Request
	snapshot   *tree.Snapshot
	input      sls.Input // what every render is given
	review     *review   // nil, unless the tree is only being looked over
	own        ownModules
	anchors    anchors
	aggregates aggregates
	result     Result
	failures   Failures

	workerFailure error
}

func (c *Compiler) begin(req Request) (*compilation, error) {
	snapshot, err := c.opts.Source.Current()
	if err != nil {
		return nil, fmt.Errorf("pillar_roots: %w", err)
	}
	own, err := ownModulesOf(c.opts.Python)
	if err != nil {
		return nil, fmt.Errorf("the tenant's Python modules: %w", err)
	}
	req.Minion.Pillar = nil
	if req.PillarEnv == "" {
		if req.PillarEnv = c.cfg.PillarEnv; c.cfg.EnvFromSaltEnv {
			req.PillarEnv = req.SaltEnv
		}
	}
	opts := value.MapOf("saltenv", orNone(req.SaltEnv), "pillarenv", orNone(req.PillarEnv),
		"pillar_source_merging_strategy", string(cmp.Or(c.cfg.MergingStrategy, value.Smart)),
		"pillar_merge_lists", c.cfg.MergeLists, "pillar_raise_on_missing", c.cfg.RaiseOnMissing)
	input := sls.Input{ID: req.Minion.ID, Grains: req.Minion.Grains, Opts: opts, Master: c.opts.Master, Groups: req.Groups, Mine: req.Mine, HasCore: req.Depth > 0, Budget: &sls.Budget{}}
	return &compilation{Compiler: c, Request: req, snapshot: snapshot, input: input, own: own, anchors: anchors{}, aggregates: aggregates{}}, nil
}

func orNone(s string) any {
	if s == "" {
		return nil
	}
	return s
}

func (job *compilation) compile(ctx context.Context) {
	var data *value.Map
	if job.cfg.ExtPillarFirst {
		data = job.merge(job.rootsWalk().run(ctx, job.external(ctx, nil)))
	} else {
		written, rendered := job.rootsWalk().run(ctx, nil)
		data = value.Merge(written, rendered, value.Overwrite, false)
		job.Minion.Pillar = data // for groups that read pillar
		data = job.external(ctx, data)
	}
	job.result.Data = job.decrypt(data) // before the override, or a minion could have any text decrypted
	job.result.Answer = job.result.Data
	if job.Override.Len() > 0 {
		job.result.Answer = job.merge(job.result.Data, job.Override)
	}
}

// decrypt returns data with the values that decrypt_pillar names in the clear.
func (job *compilation) decrypt(data *value.Map) *value.Map {
	for _, path := range job.cfg.Decrypt {
		var err error
		keys := strings.Split(path, cmp.Or(job.cfg.DecryptDelimiter, ":"))
		if data, err = replaceAt(data, keys, job.opts.Renderer.Decrypt); err != nil {
			job.fail(fmt.Errorf("decrypt_pillar %q: %w", path, err))
		}
	}
	return data
}

// replaceAt returns a copy of m in which change has replaced the value at a path, if there is one.
func replaceAt(m *value.Map, keys []string, change func(any) (any, error)) (*value.Map, error) {
	var err error
	v := m.Get(keys[0])
	switch inner, isMap := v.(*value.Map); {
	case len(keys) == 1 && v != nil:
		v, err = change(v)
	case isMap:
		v, err = replaceAt(inner, keys[1:], change)
	default:
		return m, nil
	}
	m = m.Copy()
	m.Set(keys[0], v)
	return m, err
}

// lacksData reports whether the pillar that targets and templates see may lack what a file or source failed to give.
func (job *compilation) lacksData() bool {
	return len(job.failures) > 0 && job.review == nil && (job.cfg.Layers || job.cfg.ExtPillarFirst)
}

func (job *compilation) mayUse(env string) bool { return job.MayUse == nil || job.MayUse(env) }

// fail records err, which may be nil or several errors joined.
func (job *compilation) fail(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			job.fail(err)
		}
	} else if err != nil {
		job.failures = append(job.failures, err)
	}
}

func (job *compilation) warn(err error) { job.result.Warnings = append(job.result.Warnings, err) }

func distinct(errs []error) []error {
	seen := map[string]bool{}
	return slices.DeleteFunc(errs, func(err error) bool {
		repeated := seen[err.Error()]
		seen[err.Error()] = true
		return repeated
	})
}
