package review

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/fileserver"
	"strait/internal/jinja/py"
	"strait/internal/pillar"
	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// maxTemplate bounds the files that are searched for grains. Larger ones are packages and archives.
const maxTemplate = 1 << 20

func (c *check) topOnMaster() bool {
	setting := c.tenant.Config.StateTopOnMaster
	return setting == nil || *setting
}

// checkStateFiles reports whether the trees could be read.
func (c *check) checkStateFiles(ctx context.Context) bool {
	leftOut, errTrees := c.tenant.Files.Check()
	if errTrees != nil {
		c.fail("states", "", errTrees)
		return false
	}
	for _, text := range leftOut {
		c.add(false, "states", "", text)
	}
	snapshot, errSnapshot := c.tenant.Files.Snapshot()
	renderer, errRenderer := c.tenant.Setup.NewRenderer()
	if err := errors.Join(errSnapshot, errRenderer); err != nil {
		c.fail("states", "", err)
		return false
	}
	cfg := c.tenant.Config
	c.states = snapshot
	for _, env := range snapshot.Envs() {
		for _, name := range snapshot.Env(env).Paths() {
			in := &sls.Input{Files: sls.In(snapshot), SaltEnv: env, Path: name, Groups: c.policy.Groups()}
			if name == cfg.Settings.Path() && c.topOnMaster() {
				continue // no minion's word for a trusted grain reaches it
			}
			if file, ok := snapshot.Env(env).Lookup(name); ok && len(cfg.TrustedGrains) > 0 && mayReadGrains(file) {
				c.scanState(ctx, renderer, in)
			}
		}
	}
	return true
}

func mayReadGrains(file *tree.File) bool {
	if file.Size() > maxTemplate {
		return false
	}
	text, err := file.Bytes()
	has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	return err == nil && utf8.Valid(text) && (has("grain") || has("match.") || has("config."))
}

// scanState warns where a file that minions render reads a trusted key from grains.
func (c *check) scanState(ctx context.Context, renderer *sls.Renderer, in *sls.Input) {
	if in.Path != c.tenant.Config.Settings.Path() {
		in.SLS = strings.ReplaceAll(strings.TrimSuffix(in.Path, path.Ext(in.Path)), "/", ".")
	}
	scan, err := renderer.Scan(ctx, in)
	if err != nil {
		return // minions have renderers that we lack, and not every file is a template
	}
	for _, use := range scan.Grains {
		if use.Name != "id" && c.policy.Trusts(use.Name) {
			c.add(false, "states", "", fmt.Sprintf("%s: reads the trusted grain %q from grains, where it is still the minion's word; "+
				"read salt['pillar.get']('trusted_grains:%[2]s')", top.Place{Env: in.SaltEnv, Path: in.Path, Line: use.Line}, use.Name))
		}
	}
}

func (c *check) stateTop(ctx context.Context, id string) (fileserver.Minion, *top.Outcome, error) {
	fileMinion, err := c.tenant.FileMinionToExplain(ctx, id)
	if err != nil || !c.topOnMaster() {
		return fileMinion, &top.Outcome{}, err
	}
	if id == standIn { // whose own may fail for lack of grains
		fileMinion.Pillar = func(context.Context) (*value.Map, error) { return &value.Map{}, nil }
	}
	outcome, err := c.tenant.Files.StateTop(ctx, fileMinion, "")
	if _, ofPillar := errors.AsType[pillar.Failures](err); ofPillar {
		return fileMinion, &top.Outcome{}, nil // which has a finding of its own
	} else if err != nil {
		return fileMinion, nil, err
	}
	for _, warning := range slices.Concat(outcome.Warnings, outcome.Doubts) {
		c.addError(false, "states", "", warning)
	}
	c.checkSpelling("states", outcome.Written, c.states.Envs())
	return fileMinion, outcome, nil
}

func (c *check) checkStateTop(ctx context.Context, id string) {
	fileMinion, outcome, err := c.stateTop(ctx, id)
	if err != nil {
		c.fail("states", id, err)
		return
	}
	for _, entry := range outcome.Matches {
		for _, ref := range entry.SLS {
			if problem, err := c.missing(ctx, fileMinion, ref); err != nil {
				c.fail("states", id, err)
			} else if problem != "" {
				c.add(c.states.Env(entry.Env) == nil, "states", id, fmt.Sprintf("%s: the state %q %s", ref.Place, ref.Name, problem))
			}
		}
	}
}

// missing says why a minion cannot fetch a state that it is assigned, if it cannot.
func (c *check) missing(ctx context.Context, fileMinion fileserver.Minion, ref top.Ref) (string, error) {
	if strings.ContainsAny(ref.Name, "*?[") {
		return "", nil
	}
	problem, stem := "is not in the environment "+ref.Env, strings.ReplaceAll(ref.Name, ".", "/")
	for _, name := range []string{stem + ".sls", stem + "/init.sls"} {
		why, err := c.tenant.Files.Explain(ctx, fileMinion, ref.Env, name)
		if err != nil || why.Served {
			return "", err
		}
		for _, step := range why.Steps {
			if why.Origin != "" && !step.Allowed {
				problem = "is assigned to minions that it is hidden from (" + step.String() + ")"
			}
		}
	}
	return problem, nil
}

// checkUnusedStateTop evaluates the top of a tenant that has no minions yet.
func (c *check) checkUnusedStateTop(ctx context.Context) {
	if _, err := c.tenant.FileMinionToExplain(ctx, standIn); err != nil {
		c.add(false, "trust", "", err.Error()) // trusted_command may only be refusing an id that it does not know
		return
	}
	_, _, err := c.stateTop(ctx, standIn)
	for _, cause := range unjoin(err) {
		_, lacksFact := errors.AsType[py.MissingError](cause)
		c.addError(!lacksFact, "states", "", cause)
	}
}
