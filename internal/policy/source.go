package policy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/textfile"
	"strait/internal/tree"
	"strait/internal/value"
)

const (
	// attempts bounds the readings of a policy that keeps changing meanwhile.
	attempts = 3

	// retryFactor spaces the readings of a bad policy by the time that one takes.
	retryFactor = 100
)

// Options are what a Source needs from its tenant.
type Options struct {
	Tenant string
	Base   string // relative paths in the configuration start here
	Cache  string // a folder of its own, for the copy of policy_remote and what Config.Optional needs
	Copies *tree.Copies
	Log    *zap.Logger
	// Files, if set, has the policy in place of the disk. Its files never change, and it gives fs.ErrNotExist for one that it lacks.
	Files func(path string) (*tree.File, error)
}

// A Source follows a tenant's policy as it is edited.
type Source struct {
	cfg     Config
	options Options
	git     *tree.Git // nil if the policy is on disk

	mu       sync.Mutex
	singles  map[string]*tree.Single
	inputs   map[string]*tree.File // what the last reading used; nil for what it lacked
	good     *Policy
	fault    error
	retry    time.Time // when to try again after a fault, whose cause may pass with no edit
	absent   bool      // good stands for an optional file that was not there
	optional bool      // Config.Optional, until the file has been seen

	own concealed
}

// Open checks the configuration. The policy is not read until it is asked for.
func Open(cfg Config, o Options) (*Source, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	// The id is always trusted, and no source may give it.
	cfg.TrustedGrains = slices.DeleteFunc(slices.Clone(cfg.TrustedGrains), func(key string) bool { return key == "id" })
	s := &Source{cfg: cfg, options: o, optional: cfg.Optional, singles: map[string]*tree.Single{}}
	var err error
	switch {
	case cfg.PolicyRemote != nil && !fs.ValidPath(cfg.Policy):
		err = errors.New("with policy_remote, policy must be the file's path within the repository")
	case cfg.PolicyRemote != nil:
		s.git, err = cfg.PolicyRemote.Open(tree.GitOptions{Base: o.Base, Cache: o.Cache, Log: o.Log, Copies: o.Copies})
	case cfg.Policy == "":
		s.good, err = parse(document{}, cfg)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Current returns the last good policy: the same one until an edit, which it
// follows within a second. It fails only while there has never been a good one.
func (s *Source) Current() (*Policy, error) {
	good, fault := s.state()
	if good == nil {
		return nil, fault
	}
	return good, nil
}

// Fault returns what is wrong with the policy as it is now written, if anything.
func (s *Source) Fault() error {
	_, fault := s.state()
	return fault
}

// Update fetches the policy now, if it is in a git remote.
func (s *Source) Update(ctx context.Context) error {
	if s.git == nil {
		return nil
	}
	return s.git.Update(ctx)
}

// Close ends the following of a git remote.
func (s *Source) Close() {
	if s.git != nil {
		s.git.Close()
	}
}

func (s *Source) state() (*Policy, error) {
	if s.cfg.Policy == "" {
		return s.good, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upToDate() {
		return s.good, s.fault
	}
	start := time.Now()
	p, err := s.load()
	for i := 1; i < attempts && errors.Is(err, tree.ErrChanged); i++ {
		p, err = s.load()
	}
	if err != nil && s.absent { // the policy of no rules must not serve in place of a bad one
		s.good = nil
	}
	switch {
	case err == nil:
		s.absent = s.inputs[filepath.Base(s.cfg.Policy)] == nil
		s.options.Log.Info("policy loaded", zap.String("file", s.cfg.Policy))
		s.good = p
	case s.fault != nil && s.fault.Error() == err.Error():
	case s.good == nil:
		s.options.Log.Error("bad policy; no files or pillar are served until it is fixed", zap.Error(err))
	default:
		s.options.Log.Error("bad policy; the last good one keeps serving", zap.Error(err))
	}
	s.fault, s.retry = err, time.Now().Add(time.Second+retryFactor*time.Since(start))
	return s.good, s.fault
}

func (s *Source) upToDate() bool {
	if s.options.Files != nil {
		return s.good != nil || time.Now().Before(s.retry)
	}
	for name, was := range s.inputs {
		if now, _ := s.find(name); now != was {
			return false
		}
	}
	return s.inputs != nil && (s.fault == nil || time.Now().Before(s.retry))
}

// find returns a file by its path from the policy's folder.
func (s *Source) find(name string) (*tree.File, error) {
	if s.options.Files != nil {
		return s.options.Files(path.Join(path.Dir(s.cfg.Policy), name))
	}
	if s.git == nil {
		if s.singles[name] == nil {
			s.singles[name] = tree.WatchFile(filepath.Join(filepath.Dir(s.path(s.cfg.Policy)), name))
		}
		return s.singles[name].Current()
	}
	snapshot, err := s.git.Current()
	if err != nil {
		return nil, err
	}
	name = path.Join(path.Dir(s.cfg.Policy), name)
	file, ok := snapshot.Env("base").Lookup(name)
	if !ok {
		return nil, fmt.Errorf("%s in policy_remote: %w", name, fs.ErrNotExist)
	}
	return file, nil
}

// input is find, for a file that the policy is made from.
func (s *Source) input(name string) (*tree.File, error) {
	file, err := s.find(name)
	s.inputs[name] = file
	return file, err
}

func (s *Source) load() (*Policy, error) {
	s.inputs = map[string]*tree.File{}
	file, err := s.input(filepath.Base(s.cfg.Policy))
	switch {
	case errors.Is(err, fs.ErrNotExist) && s.mayBeAbsent():
		if others := FilesIn(filepath.Dir(s.path(s.cfg.Policy))); others != nil {
			return nil, fmt.Errorf("%s is not in force, so it would hide nothing; rename it to %s", others[0], filepath.Base(s.cfg.Policy))
		}
		return parse(document{}, s.cfg)
	case err == nil:
		err = s.notePresent()
	}
	if err != nil {
		return nil, fmt.Errorf("policy: %w", err)
	}
	text, err := file.Bytes()
	s.own.note(file, text)
	if err != nil {
		return nil, fmt.Errorf("policy: %w", err)
	}
	doc, err := s.render(text)
	if err != nil {
		return nil, err
	}
	// An empty policy hides nothing, and a file is empty for a moment whenever
	// it is rewritten, or for good if the disk is full.
	if !value.Truth(doc.data) && !emptyMap.Match(textfile.Decode(text)) {
		return nil, fmt.Errorf("%s:1: the policy is empty, and would hide nothing; write {} if that is meant", s.cfg.Policy)
	}
	return parse(doc, s.cfg)
}

// emptyMap finds the line of a policy that has no rules on purpose.
var emptyMap = regexp.MustCompile(`(?m)^(---)?\s*\{\s*\}`)

// mayBeAbsent reports whether the policy is optional and has never been there.
func (s *Source) mayBeAbsent() bool {
	if !s.optional {
		return false
	}
	_, err := os.Stat(s.presenceFile())
	return errors.Is(err, fs.ErrNotExist)
}

// notePresent makes an optional policy a required one, also after a restart.
func (s *Source) notePresent() error {
	if !s.optional {
		return nil
	}
	if err := os.MkdirAll(s.options.Cache, 0o700); err != nil {
		return err
	}
	err := os.WriteFile(s.presenceFile(), nil, 0o600)
	s.optional = err != nil
	return err
}

func (s *Source) presenceFile() string { return filepath.Join(s.options.Cache, "present") }

func (s *Source) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.options.Base, name)
}
