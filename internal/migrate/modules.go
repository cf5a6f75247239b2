package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"strait/internal/master"
	"strait/internal/pillar"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/value"
)

// maxScanned bounds the state files that are searched for orchestration.
const maxScanned = 1 << 20

// pythonOptions need Python whatever their value.
const pythonOptions = "master_tops peer_run vault *.vault nacl.config wheel_dirs render_dirs matchers_dirs"

// moduleOptions are read only by Salt's Python. They are carried in salt_options if the tenant has that.
const moduleOptions = "*_dirs http_* pass_* use_os_truststore"

// masterModules are the kinds of module that Salt uses without any option that names them.
var masterModules = []string{"modules", "renderers", "matchers", "runners", "wheel"}

var orchestrationStep = regexp.MustCompile(`(?m)^\s+(- )?salt\.(state|function|runner|wheel|wait_for_event|parallel_runners)\b`)

// needPython turns Python on for the tenant, and reports whether it is. The first reason is the one that is told.
func (im *importer) needPython(format string, a ...any) bool {
	if im.askedPython {
		return im.hasPython()
	}
	im.askedPython = true
	why, mode := fmt.Sprintf(format, a...), pyworker.Host
	if slices.Contains(im.Without, "python") {
		im.blockf("python", "%s, which needs Salt's Python", why)
		return false
	}
	if old := im.file.loaded.Tenants[im.file.tenant]; old != nil && old.Mode == pyworker.Sandbox {
		mode = pyworker.Sandbox
	} else {
		im.warnf(`%s, so python = "host": Salt's Python runs unconfined as the master's user, as it did under salt-master. `+
			`Whoever can change this tenant's trees can read the store and every tenant's keys. Keep Salt installed; `+
			`on a master that serves others too, change it to "sandbox"`, why)
	}
	im.carry("python", string(mode))
	im.carryInterpreter()
	im.carryModuleFolders()
	return im.hasPython()
}

func (im *importer) hasPython() bool { return im.table.Has("python") }

// interpreter returns the Python that the tenant's workers are to run, or "" if there is none.
func (im *importer) interpreter() string {
	python, _ := pythonFor(cmp.Or(im.file.loaded.SaltPython, im.SaltPython)) // carryInterpreter tells of it
	return python
}

// carryInterpreter names Salt's Python in the file, since the master's service may have another PATH.
func (im *importer) carryInterpreter() {
	f, python := im.file, im.interpreter()
	switch {
	case python == "":
		im.warnf("no salt-run is on PATH, so whatever needs Python fails until Salt is installed or salt_python is set")
	case f.loaded.SaltPython == "":
		text := f.ended(tomlLines(value.MapOf("salt_python", python))) + f.text // above every table
		if _, err := master.ParseConfig(f.path, text); err == nil {             // else the file has it, empty
			f.text = text
		}
	}
}

// moduleFolders returns, by option, the folders from which Salt loads the site's own modules.
func (c *saltConfig) moduleFolders() *value.Map {
	const synced = "/var/cache/salt/master/extmods" // whatever cachedir is
	folders := value.MapOf("extension_modules", []any{c.rooted("extension_modules", synced)})
	for _, option := range []string{"module_dirs", "runner_dirs"} {
		for _, dir := range texts(c.Get(option)) {
			folders.Set(option, append(folders.List(option), absolute(dir)))
		}
	}
	return folders
}

func (im *importer) carryModuleFolders() {
	for option, folders := range im.salt.moduleFolders().All() {
		if dir := texts(folders)[0]; option != "extension_modules" {
			im.carry(value.Str(option), folders)
		} else if len(modulesIn(dir, "*")) > 0 {
			im.carry("extension_modules", dir)
		}
	}
}

// modulesIn returns the modules and packages in the folders that a pattern matches.
func modulesIn(dir, pattern string) []string {
	return slices.Concat(glob(dir, filepath.Join(pattern, "*.py")), glob(dir, filepath.Join(pattern, "*", "__init__.py")))
}

// findPythonInOptions comes before the options are carried, since some load only for a tenant that has Python.
func (im *importer) findPythonInOptions() {
	c := im.salt
	for _, source := range eachSource(c.List("ext_pillar")) {
		if kind := value.Str(source.Keys()[0]); !slices.Contains(pillar.NativeSources(), kind) {
			im.needPython("ext_pillar has %s", kind)
		}
	}
	if _, err := sls.New(sls.Config{OwnConfig: sls.OwnConfig{Pipeline: c.text("renderer", "")}}, nil); sls.NeedsPython(err) {
		im.needPython("the renderer is %s", c.text("renderer", ""))
	}
	for key, v := range c.All() {
		if name := value.Str(key); matchesAny(pythonOptions, name) && value.Truth(v) {
			im.needPython("%s is set", name)
		} else if isSites(name) && tenantKeys()[name] == nil && !matchesAny(read, name) && contains(v, isSDB) {
			im.needPython("%s has an sdb:// value", name)
		}
	}
}

// findPythonInFolders looks for the site's own modules that the master would load.
func (im *importer) findPythonInFolders() {
	for option, folders := range im.salt.moduleFolders().All() {
		patterns := []string{"."}
		if option != "runner_dirs" {
			patterns = nil
			for _, kind := range masterModules {
				patterns = append(patterns, kind, "_"+kind)
			}
		}
		for _, dir := range texts(folders) {
			for _, pattern := range patterns {
				if found := modulesIn(dir, pattern); len(found) > 0 {
					im.needPython("%s has %s", option, found[0])
				}
			}
		}
	}
}

// findPythonInTrees looks for runners and orchestration among the states, and for what the pillar needs.
func (im *importer) findPythonInTrees(ctx context.Context) error {
	if im.askedPython {
		return nil
	}
	if snapshot, err := im.trial.tenant().Files().Snapshot(); err == nil { // else it is a blocker
		for _, env := range snapshot.Envs() {
			if path := firstMasterFile(snapshot.Env(env)); path != "" {
				im.needPython("salt://%s runs on the master", path)
				return nil
			}
		}
	}
	const standIn = "no-such-minion.invalid"
	found, _, err := im.trial.tenant().Setup().ReviewPillar(ctx, target.Minion{ID: standIn, Grains: value.MapOf("id", standIn)})
	if err == nil && im.pillarNeedsPython(found.Warnings) {
		return nil
	}
	for _, key := range im.acceptedKeys() { // a file may be reached only under a minion's own name
		failures, _ := errors.AsType[pillar.Failures](im.trial.compilePillar(ctx, key.id))
		if ctx.Err() != nil || im.pillarNeedsPython(failures) {
			break
		}
	}
	return context.Cause(ctx)
}

func (im *importer) pillarNeedsPython(failures []error) bool {
	i := slices.IndexFunc(failures, sls.NeedsPython)
	if i >= 0 {
		place, _, _ := strings.Cut(failures[i].Error(), ": ")
		im.needPython("the pillar has more than the native renderer does (%s)", place)
	}
	return i >= 0
}

// firstMasterFile returns the path of a custom runner or an orchestration, or "" if there is none.
func firstMasterFile(env *tree.Env) string {
	for _, path := range env.Paths() {
		file, found := env.Lookup(path)
		switch {
		case strings.HasPrefix(path, "_runners/") && strings.HasSuffix(path, ".py"):
			return path
		case found && strings.HasSuffix(path, ".sls") && file.Size() <= maxScanned:
			if text, err := file.Bytes(); err == nil && orchestrationStep.Match(text) {
				return path
			}
		}
	}
	return ""
}

// checkPythonSettings blocks the settings of a Python module that would not reach it as they are written.
func (im *importer) checkPythonSettings(option string, kind, setting any) {
	if setting != nil && contains(setting, isBeyondTOML) {
		im.salt.blockPartf(option, value.Str(kind), "gives %s a null, or a key that is not text, which TOML cannot hold", kind)
	}
}

// masterTops gives a module that has no settings an empty table, since TOML has no null.
func (im *importer) masterTops(v any) any {
	written, isTable := v.(*value.Map)
	if !isTable {
		return v
	}
	modules := &value.Map{}
	for name, setting := range written.All() {
		if im.checkPythonSettings("master_tops", name, setting); setting == nil {
			setting = &value.Map{}
		}
		modules.Set(name, setting)
	}
	return modules
}
