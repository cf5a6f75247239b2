package pyworker

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"strait/internal/tree"
)

// moduleKinds are the folders of a file root that Salt's saltutil.sync_all copies to a master.
var moduleKinds = []string{
	"_auth", "_cache", "_clouds", "_engines", "_executors", "_fileserver", "_grains", "_matchers", "_modules", "_output",
	"_pillar", "_proxy", "_queues", "_renderers", "_returners", "_roster", "_runners", "_sdb", "_serializers", "_states",
	"_thorium", "_tokens", "_tops", "_utils", "_wheel", "_wrapper",
}

func isModule(entry tree.Entry) bool {
	folder, _, inFolder := strings.Cut(entry.Path, "/")
	return (inFolder || entry.Unknown) && slices.Contains(moduleKinds, folder) && !isBytecode(entry.Path)
}

func isBytecode(path string) bool { return slices.Contains(strings.Split(path, "/"), "__pycache__") }

// A modulesVersion is the tenant's modules at one moment. Python cannot unload a module, so a worker serves only one.
type modulesVersion struct {
	synced  string         // the copy of those in the file roots
	folders *tree.Snapshot // of extension_modules, module_dirs and runner_dirs
	// mounted is the tenant's folders. A sandbox goes on showing one that a deployment has replaced.
	mounted []fs.FileInfo
}

func (v modulesVersion) same(other modulesVersion) bool {
	return v.synced == other.synced && v.folders == other.folders && slices.EqualFunc(v.mounted, other.mounted, os.SameFile)
}

// modules follows the folders that the configuration names.
type modules struct{ source *tree.Source }

func watchModules(c *Config, o Options) *tree.Source {
	roots := map[string][]string{}
	for i, folder := range c.ModuleFolders() {
		roots[strconv.Itoa(i)] = []string{folder} // apart, so that none hides another's file
	}
	options := tree.Options{Quiet: tree.QuietTime, MayBeMissing: true, Ignore: isBytecode, LinkRoots: o.Folders()}
	return options.Watch(roots, o.Log)
}

func (m modules) release(closed bool) {
	if closed {
		m.source.Close()
	}
	m.source.Release()
}

// OwnModules returns the names of the tenant's own modules of a kind, such as "modules" or "renderers". They are the
// names of files: only Python can tell under what other name a module loads. It starts no worker.
func (p *Pool) OwnModules(kind string) (names []string, err error) {
	if !p.Enabled() {
		return nil, nil
	}
	files, err := p.options.Files()
	if err != nil {
		return nil, err
	}
	names = modulesIn(files.Env("base"), "_"+kind+"/")
	if len(p.config.ModuleFolders()) == 0 {
		return names, nil
	}
	folders, err := p.parts().modules.source.Current()
	if err != nil {
		return nil, err
	}
	for _, env := range folders.Envs() {
		names = slices.Concat(names, modulesIn(folders.Env(env), kind+"/"), modulesIn(folders.Env(env), "_"+kind+"/"))
	}
	return names, nil
}

func modulesIn(env *tree.Env, folder string) (names []string) {
	paths := env.Paths()
	first, _ := slices.BinarySearch(paths, folder)
	for _, path := range paths[first:] {
		file, inFolder := strings.CutPrefix(path, folder)
		if !inFolder {
			break
		}
		name, isPython := strings.CutSuffix(file, ".py")
		if name = strings.TrimSuffix(name, "/__init__"); isPython && !strings.Contains(name, "/") {
			names = append(names, name)
		}
	}
	return names
}

// currentModules takes modules from the base environment alone, as Salt does, so that a branch cannot change them.
func (p *Pool) currentModules() (v modulesVersion, err error) {
	files, err := p.options.Files()
	if err != nil {
		return v, err
	}
	if v.synced, err = p.parts().workspace.copyOf(copySource{env: files.Env("base"), modulesOnly: true}); err != nil {
		return v, err
	}
	for _, folder := range p.folders() {
		if info, err := os.Stat(folder); err == nil {
			v.mounted = append(v.mounted, info)
		}
	}
	if len(p.config.ModuleFolders()) > 0 {
		v.folders, err = p.parts().modules.source.Current()
	}
	return v, err
}
