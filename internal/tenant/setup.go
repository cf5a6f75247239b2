package tenant

import (
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/attempts"
	"strait/internal/eauth"
	"strait/internal/enrol"
	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/keyring"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/pushed"
	"strait/internal/pyworker"
	"strait/internal/reaction"
	"strait/internal/refusal"
	"strait/internal/sls"
	"strait/internal/sso"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/turns"
	straittls "strait/tls"
)

// A Setup is all that follows from one version of a tenant's table, and one push. A reload or a push builds a new one
// and swaps it in. The trees and the policy read nothing until they are asked, and then follow their own changes.
type Setup struct {
	*Config
	Push            *pushed.Tree // served in place of the table's roots and policy; or nil
	PolicySource    *policy.Source
	Templates       *sls.Renderer
	PillarTree      tree.Follower
	Files           *fileserver.Server
	Python          *pyworker.Pool
	Reactions       *reaction.Renderer
	Signer          *keyring.Signer
	ClientAuthority *straittls.ClientCA // nil without client_ca
	Turns           *turns.Tenant

	joinedConfigs
	tenant      *Tenant
	host        *Host
	previous    *Setup // that it is to replace, until it is in force
	compiler    *pillar.Compiler
	certificate straittls.Source // from cert and key; else nil
	logins      *eauth.Service   // nil without external_auth
	provider    *sso.Provider    // nil without oidc
	enrolLists  *enrol.Lists
	gitCopies   *tree.Copies
	log         *zap.Logger
	issued      *sync.Map // of certificates from the tenant's CA, by issuedKey
	minionTLS   *sync.Map // of *tls.Config, by minionTLSKey
	switches    *sync.Map // for fleet.Targets
}

// prepare builds the setup for a table, and leaves the tenant as it is.
func (t *Tenant) prepare(host *Host, c *Config) (_ *Setup, err error) {
	s := &Setup{
		Config: c, Turns: &turns.Tenant{Gates: t.registry.Gates, Name: t.name, Config: &c.turnsConfig},
		tenant: t, host: host, previous: t.Setup(), joinedConfigs: c.join(), provider: c.newProvider(), log: t.log,
		issued: &sync.Map{}, minionTLS: &sync.Map{}, switches: &sync.Map{},
	}
	if c.onTrial {
		s.log = zap.NewNop()
	}
	s.enrolLists, s.gitCopies = enrol.NewLists(&s.enrolConfig), s.newGitCopies()
	defer func() {
		if err != nil {
			s.close(s.previous)
		}
	}()
	if s.previous != nil {
		s.Push = s.previous.Push // followPush alone changes it
	} else if s.Push, err = t.Pushes.Served(t.registry.Context, nil); err != nil {
		return nil, err
	}
	if err := s.openPolicy(); err != nil {
		return nil, err
	}
	if err := s.openTrees(); err != nil {
		return nil, c.withLine(err)
	}
	if s.previous != nil {
		s.Files.TakeOver(s.previous.Files)
	}
	if err := s.openCertificates(); err != nil {
		return nil, err
	}
	if s.Signer, err = t.Keyring.OpenSigner(t.registry.Context, &c.keyringConfig, !host.uncheckedSignatures, c.errorf); err != nil {
		return nil, err
	}
	if err := s.checkRootsHoldNoKeys(); err != nil {
		return nil, err
	}
	return s, s.checkSwitches()
}

// checkRootsHoldNoKeys refuses a file root or link root from which minions could fetch the master's private keys.
func (s *Setup) checkRootsHoldNoKeys() error {
	secrets := []string{s.host.DataDir, s.host.StoreKey, s.host.apiKey, s.Key, s.GPGKeyDir}
	if s.host.ACME != nil {
		secrets = append(secrets, s.host.ACME.Storage)
	}
	if s.Signer.HasPrivateFile() { // its public half is meant for minions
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

func (s *Setup) workDir(use string) string {
	return filepath.Join(s.tenant.registry.tenantDir(s.name), use)
}

// openPolicy keeps the old source if it can, since that holds the last good policy. If it cannot, the new policy must
// be good itself.
func (s *Setup) openPolicy() (err error) {
	t, old := s.tenant, s.previous
	//nolint:govet // a remote may hold an error, and two that say the same are the same fault
	if old != nil && old.Push == s.Push && old.base() == s.base() && reflect.DeepEqual(old.policyConfig, s.policyConfig) &&
		(s.PolicyRemote == nil || old.MaxGitBytes == s.MaxGitBytes) {
		s.PolicySource = old.PolicySource
		return nil
	}
	options := policy.Options{Tenant: t.name, Base: s.base(), Cache: s.workDir("policy"), Copies: s.gitCopies, Log: s.log}
	cfg := s.policyConfig
	if s.Push != nil {
		cfg.Policy, cfg.PolicyRemote, cfg.Optional, options.Files = s.Push.Layout.Policy, nil, false, s.Push.Lookup
	}
	if s.PolicySource, err = policy.Open(cfg, options); err != nil {
		return s.withLine(err)
	}
	if old != nil && !s.policyMayFail() {
		if _, err := s.PolicySource.Current(); err != nil {
			return s.errorf("policy", "%w", err)
		}
	}
	return nil
}

func (s *Setup) openTrees() (err error) {
	t := s.tenant
	trees := tree.Options{Memory: s.sourceList(), Quiet: tree.QuietTime, LinkRoots: s.LinkRoots, Copies: s.gitCopies}
	if s.Templates == nil {
		if s.Templates, err = s.NewRenderer(); err != nil {
			return err
		}
		s.Templates.Turn = t.renderTurn(s.Turns)
	}
	renderer := s.Templates
	masterOptions, err := s.masterOptions()
	if err != nil {
		return err
	}
	s.openPython(masterOptions)
	withTop := trees
	withTop.Top = s.Settings.Path()
	if s.PillarTree = s.pushedPillar(); s.PillarTree == nil {
		s.PillarTree = withTop.Watch(s.PillarRoots, t.log)
	}
	s.compiler, err = pillar.New(s.pillarConfig, pillar.Options{
		Source: s.PillarTree, Envs: s.PillarEnvs(), Renderer: renderer, Top: s.Settings, Master: masterOptions,
		Base: s.base(), Cache: s.workDir("pillar"), Log: t.log, Trees: trees, Roots: s.PillarRoots, Python: s.Python,
	})
	if err != nil {
		return err
	}
	s.openReactions(masterOptions)
	s.Files, err = fileserver.New(s.filesConfig, s.PolicySource, fileserver.Options{
		Tenant: t.name, Base: s.base(), DataDir: s.workDir("files"), Log: t.log, Trees: trees, Roots: s.pushedStates(),
		Top: s.Settings, Renderer: renderer, Rendering: s.renderConfig, Refused: s.reportHidden, Python: s.Python,
	})
	return err
}

func (s *Setup) reportHidden(r fileserver.Refusal) {
	verb := "is hidden"
	if r.Audit {
		verb = "would be hidden, but files_mode is audit"
	}
	s.tenant.Log.Refused(attempts.Attempt{Minion: r.Minion}, refusal.New(refusal.HiddenFile, "salt://%s?saltenv=%s %s: %v", r.Path, r.Env, verb, r.Decision))
}

// checkSwitches compiles the switches' targets.
func (s *Setup) checkSwitches() error {
	for _, sw := range []struct {
		fleet.Switch
		key     string
		demands bool
	}{
		{s.SignMasterKey, "master_sign_pubkey", false},
		{s.SignPublishes, "sign_pub_messages", false},
		{s.RequireSigned, "require_minion_sign_messages", true},
		{s.RequireSignedFiles, "require_minion_sign_fileserver_messages", true},
	} {
		if err := s.Targets().CheckSwitch(sw.Switch, sw.demands); err != nil {
			return s.errorf(sw.key, "%w", err)
		}
	}
	return nil
}

// close releases what the setup has, but for what it shares with another, which may be nil. So may s.
func (s *Setup) close(other *Setup) {
	if s == nil {
		return
	}
	if s.Python != nil {
		s.Python.Close()
	}
	if s.Files != nil {
		s.Files.Close()
	}
	if s.compiler != nil {
		s.compiler.Close()
	}
	if s.PillarTree != nil {
		s.PillarTree.Close()
	}
	if s.PolicySource != nil && (other == nil || other.PolicySource != s.PolicySource) {
		s.PolicySource.Close()
	}
}

// renderTurn returns what is asked before each file that must really be rendered, for pillar or for a state top.
func (t *Tenant) renderTurn(own *turns.Tenant) func(context.Context) (done func(), err error) {
	return func(ctx context.Context) (func(), error) {
		leave, err := own.Core(ctx)
		start := time.Now()
		return func() {
			t.Activity.CountRender(start)
			leave()
		}, err
	}
}

// Targets compiles targets under the policy in force.
func (s *Setup) Targets() fleet.Targets {
	return fleet.Targets{Policy: s.PolicySource.Current, Switches: s.switches}
}

// CheckPeers finds the targets under peer, mine_get and publisher_acl that can give no rights.
func (s *Setup) CheckPeers() error {
	for key, lists := range map[string][]*acl.List{"peer": s.Peer.Lists(), "mine_get": s.MineGet.Lists(), "publisher_acl": s.PublisherACL.Lists()} {
		for _, list := range lists {
			if err := s.Targets().CheckScopes(list); err != nil {
				return s.errorf(key, "%w", err)
			}
		}
	}
	return nil
}

// CheckEnrolment returns the faults of autosign_file, autoreject_file and autosign_grains_dir, as they are now.
func (c *Config) CheckEnrolment() error { return c.CheckLists(c.errorf) }

// NewRenderer returns a renderer with the tenant's settings.
func (s *Setup) NewRenderer() (*sls.Renderer, error) { return sls.New(s.renderConfig, s.tenant.log) }

// ReviewPillar looks over the whole pillar tree, as [pillar.Compiler.Review] does. It also returns what the roots
// leave out.
func (s *Setup) ReviewPillar(ctx context.Context, m target.Minion) (found *pillar.Result, leftOut []string, err error) {
	p, err := s.PolicySource.Current()
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := s.PillarTree.Current()
	if err != nil {
		return nil, nil, err
	}
	found, err = s.compiler.Review(ctx, pillar.Request{Minion: m, Groups: p.Groups()}, p.Trusts)
	return found, snapshot.Warnings(), err
}
