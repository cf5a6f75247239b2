package master

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"strait/internal/fileserver"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/sls"
	"strait/internal/tree"
	straittls "strait/tls"
)

// A setup is all that follows from one version of a tenant's table. A reload builds a new one and swaps it in. The
// trees and the policy read nothing until they are asked, and then follow their own changes.
type setup struct {
	*TenantConfig
	policy      *policy.Source
	renderer    *sls.Renderer
	pillarRoots *tree.Source
	pillar      *pillar.Compiler
	files       *fileserver.Server

	certificate straittls.Source // from cert and key; else nil
	clientCA    *straittls.ClientCA
	signing     signing
	enrolment   enrolment
	issued      sync.Map // of certificates from the tenant's CA, by issuedKey
	switches    sync.Map // of *compiledSwitch, by target
}

// prepare builds the setup for a table, and leaves the tenant as it is.
func (t *Tenant) prepare(cfg *Config, c *TenantConfig) (_ *setup, err error) {
	old, s := t.setup.Load(), &setup{TenantConfig: c, enrolment: newEnrolment(c)}
	defer func() {
		if err != nil {
			s.close(old)
		}
	}()
	if err := s.openPolicy(t, old); err != nil {
		return nil, err
	}
	if err := s.openTrees(t, t.treeOptions(cfg, c)); err != nil {
		return nil, c.blame(err)
	}
	if old != nil {
		s.files.TakeOver(old.files)
	}
	if err := s.openCertificates(t, cfg); err != nil {
		return nil, err
	}
	if err := s.openSigning(t); err != nil {
		return nil, err
	}
	if err := s.checkRootsHoldNoKeys(cfg); err != nil {
		return nil, err
	}
	return s, s.checkSwitches()
}

// checkRootsHoldNoKeys refuses a file root or link root from which minions could fetch the master's private keys.
func (s *setup) checkRootsHoldNoKeys(cfg *Config) error {
	secrets := []string{cfg.DataDir, cfg.StoreKey, cfg.API.Key, s.Key, s.GPGKeyDir}
	if cfg.ACME != nil {
		secrets = append(secrets, cfg.ACME.Storage)
	}
	if s.signing.private != nil { // its public half is meant for minions
		secrets = append(secrets, s.SignKey)
	}
	fileRoots := slices.Concat(slices.Collect(maps.Values(s.FileRoots))...)
	for key, roots := range map[string][]string{"file_roots": fileRoots, "link_roots": s.LinkRoots} {
		for _, root := range roots {
			for _, secret := range secrets {
				if way, err := filepath.Rel(s.Path(root), secret); err == nil && filepath.IsLocal(way) {
					return s.errorf(key, "the root %q holds %s, whose keys every minion could then fetch", root, secret)
				}
			}
		}
	}
	return nil
}

func (t *Tenant) workDir(use string) string {
	return filepath.Join(t.server.tenantDir(t.name), use)
}

// openPolicy keeps the old source if it can, since that holds the last good policy. If it cannot, the new policy must
// be good itself.
func (s *setup) openPolicy(t *Tenant, old *setup) (err error) {
	if old != nil && old.base() == s.base() && reflect.DeepEqual(old.policyConfig, s.policyConfig) {
		s.policy = old.policy
		return nil
	}
	options := policy.Options{Tenant: t.name, Base: s.base(), Cache: t.workDir("policy"), Log: t.log}
	if s.policy, err = policy.Open(s.policyConfig, options); err != nil {
		return s.blame(err)
	}
	if old != nil {
		if _, err := s.policy.Current(); err != nil {
			return s.errorf("policy", "%w", err)
		}
	}
	return nil
}

func (s *setup) openTrees(t *Tenant, trees tree.Options) error {
	renderer, err := sls.New(s.renderConfig, t.log)
	if err != nil {
		return err
	}
	masterOptions, err := s.masterOptions()
	if err != nil {
		return err
	}
	s.renderer, renderer.Turn = renderer, t.renderTurn
	withTop := trees
	withTop.Top = s.Settings.Path()
	s.pillarRoots = withTop.Watch(s.PillarRoots, t.log)
	s.pillar, err = pillar.New(s.pillarConfig, pillar.Options{
		Source: s.pillarRoots, Envs: s.file.Keys(s.key("pillar_roots")...), Renderer: renderer, Top: s.Settings, Master: masterOptions,
		Base: s.base(), Cache: t.workDir("pillar"), Log: t.log, Trees: trees,
	})
	if err != nil {
		return err
	}
	s.files, err = fileserver.New(s.filesConfig, s.policy, fileserver.Options{
		Tenant: t.name, Base: s.base(), DataDir: t.workDir("files"), Log: t.log, Trees: trees,
		Top: s.Settings, Renderer: renderer, Rendering: s.renderConfig, Refused: t.reportHidden,
	})
	return err
}

// close releases what the setup has, but for what it shares with another, which may be nil. So may s.
func (s *setup) close(other *setup) {
	if s == nil {
		return
	}
	if s.files != nil {
		s.files.Close()
	}
	if s.pillar != nil {
		s.pillar.Close()
	}
	if s.pillarRoots != nil {
		s.pillarRoots.Close()
	}
	if s.policy != nil && (other == nil || other.policy != s.policy) {
		s.policy.Close()
	}
}

// Policy returns the tenant's last good policy. It fails only while there has never been one.
func (t *Tenant) Policy() (*policy.Policy, error) { return t.setup.Load().policy.Current() }

// Files returns the tenant's fileserver.
func (t *Tenant) Files() *fileserver.Server {
	t.touch()
	return t.setup.Load().files
}

// UpdateRemotes fetches every git remote now: those of the files, the pillar and the policy.
func (t *Tenant) UpdateRemotes(ctx context.Context) error {
	s := t.setup.Load()
	return errors.Join(s.policy.Update(ctx), s.files.Update(ctx), s.pillar.Update(ctx))
}
