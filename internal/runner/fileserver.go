package runner

import (
	"maps"
	"slices"
	"strings"

	"strait/internal/field"
	"strait/internal/fileserver"
	"strait/internal/value"
)

// The parameter backend narrows no list: the roots and git are one tree here.
func fileserverRunners() map[string]function {
	const listing = "saltenv=base backend="
	return map[string]function{
		"fileserver.envs":           {"backend= sources=", "List the environments.", fileserverEnvs},
		"fileserver.file_list":      {listing, "List the files of an environment.", fileserverList(fileserver.Files)},
		"fileserver.dir_list":       {listing, "List the folders of an environment.", fileserverList(fileserver.Dirs)},
		"fileserver.empty_dir_list": {listing, "List the empty folders of an environment.", fileserverList(fileserver.EmptyDirs)},
		"fileserver.symlink_list":   {listing, "List the symlinks of an environment, and where each leads.", fileserverLinks},
		"fileserver.update":         {"backend=", "Read the file roots again, and fetch every git remote: the files', the pillar's and the policy's.", updateRemotes},
		"git_pillar.update":         {"", "The same as fileserver.update.", updateRemotes},
		"fileserver.clear_cache":    {"backend=", "The same as fileserver.update. The copies of git remotes stay, to serve while one is down.", clearFileCache},
		"fileserver.clear_file_list_cache": {
			"saltenv= backend=", "The same as fileserver.update, and list each backend's environments.", clearFileLists,
		},
	}
}

func fileserverEnvs(c call) (any, error) {
	envs, err := c.Envs()
	return value.List(slices.Sorted(slices.Values(envs))), err
}

func fileserverList(kind fileserver.Kind) func(call) (any, error) {
	return func(c call) (any, error) {
		paths, err := c.Paths(kind, value.Str(c.args.Get("saltenv")))
		return value.List(paths), err
	}
}

func fileserverLinks(c call) (any, error) {
	links, err := c.Links(value.Str(c.args.Get("saltenv")))
	listed := &value.Map{}
	for _, path := range slices.Sorted(maps.Keys(links)) {
		listed.Set(path, links[path])
	}
	return listed, err
}

func updateRemotes(c call) (any, error) { return true, c.UpdateRemotes() }

// refreshedEnvs updates every source, and returns the environments of the backends that the call names.
func refreshedEnvs(c call) (map[string][]string, error) {
	if err := c.UpdateRemotes(); err != nil {
		return nil, err
	}
	envs, err := c.EnvsByBackend()
	if named := field.Words(c.args.Get("backend")); c.args.Get("backend") != nil {
		maps.DeleteFunc(envs, func(backend string, _ []string) bool {
			return !slices.Contains(named, backend) && !slices.Contains(named, strings.TrimSuffix(backend, "fs"))
		})
	}
	return envs, err
}

// clearFileCache answers in Salt's words, which scripts look for. Its roots have no cache to clear.
func clearFileCache(c call) (any, error) {
	envs, err := refreshedEnvs(c)
	if _, hasGit := envs["gitfs"]; !hasGit {
		return "No cache was cleared", err
	}
	return value.MapOf("cleared", []any{"The gitfs fileserver cache was successfully cleared"}), err
}

func clearFileLists(c call) (any, error) {
	byBackend, err := refreshedEnvs(c)
	cleared, named := &value.Map{}, c.args.Get("saltenv")
	for _, backend := range slices.Sorted(maps.Keys(byBackend)) {
		envs := slices.DeleteFunc(slices.Sorted(slices.Values(byBackend[backend])), func(env string) bool {
			return named != nil && !slices.Contains(field.Words(named), env)
		})
		if len(envs) > 0 {
			cleared.Set(backend, value.List(envs))
		}
	}
	return cleared, err
}
