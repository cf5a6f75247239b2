package tenant

import (
	"maps"
	"slices"
	"sync"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/sls"
	"strait/internal/value"
)

var tableKeys = sync.OnceValue(func() []string { return slices.Collect(maps.Keys(config.Keys[Config]())) })

// masterOptions returns the table as a pillar's templates see it.
func (s *Setup) masterOptions() (*sls.MasterOptions, error) {
	c := s.Config
	table := c.written()
	for key, byEnv := range map[string]map[string][]string{"file_roots": c.FileRoots, "pillar_roots": c.PillarRoots} {
		roots := &value.Map{}
		for _, env := range c.file.Keys(c.key(key)...) {
			folders := []any{}
			for _, folder := range byEnv[env] {
				folders = append(folders, c.Path(folder))
			}
			roots.Set(env, folders)
		}
		table.Set(key, roots)
	}
	for _, key := range []string{"autosign_file", "autoreject_file", "autosign_grains_dir", "gpg_keydir"} {
		if table.Has(key) {
			table.Set(key, c.Path(table.Text(key)))
		}
	}
	// These have other defaults than Salt's.
	table.Set("minimum_auth_version", int64(c.MinimumAuthVersion))
	if !table.Has("sign_pub_messages") {
		table.Set("sign_pub_messages", false)
	}
	if !table.Has("fileserver_backend") && len(c.Remotes) > 0 {
		table.Set("fileserver_backend", []any{"roots", "gitfs"})
	}
	if s.Push != nil { // its environments have no folders on the host
		for key, envs := range map[string][]client.Environment{"file_roots": s.Push.Layout.FileRoots, "pillar_roots": s.Push.Layout.PillarRoots} {
			roots := &value.Map{}
			for _, env := range envs {
				roots.Set(env.Name, []any{})
			}
			table.Set(key, roots)
		}
	}
	options, err := sls.NewMasterOptions(table, tableKeys())
	if err == nil {
		c.withholdSecrets(options)
	}
	return options, err
}
