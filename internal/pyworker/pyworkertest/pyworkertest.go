// Package pyworkertest gives tests a pool of workers that run a real release of Salt.
package pyworkertest

import (
	"cmp"
	"path/filepath"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"strait/internal/lab"
	"strait/internal/pyworker"
	"strait/internal/tree"
	"strait/internal/value"
)

// Options describe a tenant. The zero value has the latest Salt, unconfined, and no files.
type Options struct {
	Release       string
	Mode          pyworker.Mode
	Files, Pillar map[string]string // the base environments
	SaltOptions   *value.Map
	Config        pyworker.Config // but for its Mode
	Private       []string
}

// A Tenant is a pool and its roots.
type Tenant struct {
	*pyworker.Pool
	FileRoot, PillarRoot string
}

// New returns a tenant whose workers end with the test.
func New(t testing.TB, o Options) *Tenant {
	dir, log := lab.Dir(t), zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel))
	tenant := &Tenant{FileRoot: filepath.Join(dir, "salt"), PillarRoot: filepath.Join(dir, "pillar")}
	roots := map[string][]string{"base": {tenant.FileRoot}}
	if err := tree.MakeRoots(roots, map[string][]string{"base": {tenant.PillarRoot}}); err != nil {
		t.Fatal(err)
	}
	lab.WriteTree(t, tenant.FileRoot, o.Files)
	lab.WriteTree(t, tenant.PillarRoot, o.Pillar)
	files := tree.Watch(roots, log)
	t.Cleanup(files.Close)

	options := value.MapOf(
		"file_roots", value.MapOf("base", []any{tenant.FileRoot}), "pillar_roots", value.MapOf("base", []any{tenant.PillarRoot}),
	)
	options.Update(o.SaltOptions)
	o.Config.Mode = cmp.Or(o.Mode, pyworker.Host)
	o.Config.SetDefaults()
	tenant.Pool = pyworker.New(&o.Config, pyworker.Options{
		Interpreter: lab.Salt(t, o.Release, "python").Path, Dir: filepath.Join(dir, "python"), Base: dir, Log: log, Files: files.Current,
		SaltOptions: func() *value.Map { return options },
		Folders:     func() []string { return []string{tenant.FileRoot, tenant.PillarRoot} },
		Private:     func() []string { return o.Private },
	})
	t.Cleanup(tenant.Close)
	return tenant
}
