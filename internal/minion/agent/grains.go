package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync"

	"strait/auth"
	"strait/internal/disk"
	"strait/internal/minion/grains"
	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A grainStore holds the agent's grains: the core ones, then those of the
// grains file, then those of the configuration, as Salt orders them.
type grainStore struct {
	cfg *Config

	mu      sync.Mutex
	saved   *value.Map // the file's
	current *value.Map // replaced, never changed
}

func (s *grainStore) get() *value.Map {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// shown leaves out the grains that are credentials. Returns are stored, and read by many.
func (s *grainStore) shown() *value.Map {
	shown := s.get().Copy()
	shown.Delete(auth.JoinGrain)
	shown.Delete(auth.SignedGrain)
	return shown
}

func (s *grainStore) load() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.readFile(); err != nil {
		return err
	}
	all := grains.Core()
	if len(s.cfg.Masters) > 0 {
		host, _, _ := net.SplitHostPort(s.cfg.Masters[0].Addr)
		all.Set("master", host)
	}
	for _, layer := range []*value.Map{s.saved, s.cfg.Grains} {
		all.Update(layer)
	}
	all.Set("id", s.cfg.ID)
	s.current = all
	return nil
}

func (s *grainStore) readFile() error {
	if s.cfg.GrainsFile == "" {
		return nil
	}
	text, err := textfile.Read(s.cfg.GrainsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	doc, err := yaml.Load(text)
	if bad, ok := errors.AsType[*yaml.Error](err); ok {
		return fmt.Errorf("%s:%d: %s", s.cfg.GrainsFile, bad.Line, bad.Message)
	}
	saved, ok := doc.(*value.Map)
	if !ok && doc != nil {
		return fmt.Errorf("%s:1: expected grains, such as \"roles: [web]\"", s.cfg.GrainsFile)
	}
	s.saved = saved
	return nil
}

// edit is [modules.Host.EditGrains].
func (s *grainStore) edit(edit func(*value.Map) *value.Map, remove bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := edit(s.current)
	if changes == nil {
		return nil
	}
	if err := s.readFile(); err != nil { // an operator may have edited it
		return err
	}
	saved, current := cmp.Or(s.saved, &value.Map{}).Copy(), s.current.Copy()
	for _, m := range []*value.Map{saved, current} {
		for k, v := range changes.All() {
			if m.Set(k, v); v == nil && remove {
				m.Delete(k)
			}
		}
	}
	if s.cfg.GrainsFile != "" {
		if err := disk.Write(s.cfg.GrainsFile, []byte(yaml.Dump(saved, yaml.DumpOptions{})), 0o600); err != nil {
			return err
		}
	}
	current.Set("id", s.cfg.ID)
	s.saved, s.current = saved, current
	return nil
}
