package tenant

import (
	"slices"
	"strings"

	"strait/internal/eauth"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/tree"
)

// openPython makes the tenant's pool of workers, which reads nothing of the setup until it is called.
func (s *Setup) openPython(options *sls.MasterOptions) {
	s.Python = pyworker.New(&s.pythonConfig, pyworker.Options{
		Interpreter: s.host.SaltPython, Dir: s.workDir("python"), Base: s.base(), Log: s.tenant.log,
		SaltOptions: options.ForPython, TenantOptions: s.ownOptionNames(), Folders: s.treeFolders, Private: s.hiddenFromPython,
		Files:   func() (*tree.Snapshot, error) { return s.Files.Snapshot() },
		Decrypt: func(v any) (any, error) { return s.Templates.Decrypt(v) },
	})
	if s.ExternalAuth.Any() {
		s.logins = eauth.New(s.ExternalAuth, s.Python)
	}
}

func (c *Config) checkExternalAuth() error {
	if c.ExternalAuth.Any() && c.Mode == pyworker.Off {
		return c.errorf("external_auth", "external_auth: %w", pyworker.ErrOff)
	}
	return nil
}

// ExternalAuth returns what checks a tenant's logins besides its own users, or nil. A suspended tenant's Python never runs.
func (reg *Registry) ExternalAuth(name string) *eauth.Service {
	t := reg.Routing().tenants[name]
	if t == nil || t.Setup().logins == nil || t.checkServed() != nil {
		return nil
	}
	t.Activity.Touch()
	return t.Setup().logins
}

// treeFolders returns the folders of the tenant's roots.
func (c *Config) treeFolders() []string {
	folders := slices.Clone(c.LinkRoots)
	for _, byEnv := range []map[string][]string{c.FileRoots, c.PillarRoots} {
		for env, roots := range byEnv {
			for _, root := range roots {
				folders = append(folders, tree.FixedPart(env, c.Path(root)))
			}
		}
	}
	return folders
}

// hiddenFromPython returns the host's configuration, store and keys, and the folders that only other tenants have.
func (s *Setup) hiddenFromPython() []string {
	host, own := s.host, slices.Concat(s.treeFolders(), s.ModuleFolders())
	hidden := []string{host.file.Name(), host.DataDir, host.StoreKey, host.apiKey}
	if host.ACME != nil {
		hidden = append(hidden, host.ACME.Storage)
	}
	for _, c := range s.tenant.registry.Routing().tables {
		hidden = append(hidden, c.file.Name(), c.Key, c.SignKey)
		if c.name == s.name {
			continue
		}
		theirs := slices.Concat(c.treeFolders(), c.ModuleFolders(), []string{c.GPGKeyDir, c.Path(c.Policy)})
		theirs = slices.DeleteFunc(theirs, func(path string) bool { return path == "" || slices.Contains(own, path) })
		for _, path := range theirs {
			// A path within one of its folders is hidden with that, and may be a link of its own making.
			if !slices.ContainsFunc(theirs, func(dir string) bool { return strings.HasPrefix(path, dir+"/") }) {
				hidden = append(hidden, path)
			}
		}
	}
	return hidden
}
