package fileserver

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	defaultRecvMaxSize    = 100 // MiB
	defaultRecvQuota      = 1 << 30
	defaultRecvTotalQuota = 10 << 30
	maxPushDepth          = 64

	// nameCost is charged for each file and folder, so that empty ones run out too.
	nameCost = 4 << 10

	// recountAfter is how soon a full quota is counted again, in case an
	// operator has made room.
	recountAfter = 5 * time.Second
)

// An inbox accounts for what minions have pushed.
type inbox struct {
	mu      sync.Mutex
	used    map[string]int64 // by minion; nil until counted
	total   int64
	counted time.Time
}

// PushDir returns the folder that holds what a minion has pushed.
func (s *Server) PushDir(id string) string { return filepath.Join(s.minionsDir(), id, "files") }

func (s *Server) minionsDir() string { return filepath.Join(s.options.DataDir, "minions") }

// isName reports whether name is one step of a path, and no more.
func isName(name string) bool {
	return name != "." && filepath.IsLocal(name) && filepath.Base(name) == name && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' })
}

// Receive stores part of a file that the minion id pushes with cp.push. Offset 0
// starts the file anew. An error is a refusal, and says why.
func (s *Server) Receive(id string, path []string, offset int64, data []byte) error {
	limit := cmp.Or(s.cfg.RecvMaxSize, defaultRecvMaxSize) << 20
	switch {
	case !s.cfg.Recv:
		return errors.New("pushing files is off; set file_recv")
	case !isName(id):
		return fmt.Errorf("the id %q cannot name a folder", id)
	case len(path) == 0 || len(path) > maxPushDepth || slices.ContainsFunc(path, func(name string) bool { return !isName(name) }):
		return fmt.Errorf("the path must be 1 to %d plain names", maxPushDepth)
	case offset < 0 || offset > limit-int64(len(data)):
		return fmt.Errorf("the file is over file_recv_max_size, %d MiB", limit>>20)
	}
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	if err := os.MkdirAll(s.PushDir(id), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.PushDir(id))
	if err != nil {
		return err
	}
	defer root.Close()

	growth, err := growthOf(root, path, offset, int64(len(data)))
	if err != nil {
		return err
	}
	if err := s.charge(id, growth); err != nil {
		return err
	}
	return write(root, filepath.Join(path...), offset, data)
}

// growthOf returns what a write would add to a minion's use.
func growthOf(root *os.Root, path []string, offset, length int64) (int64, error) {
	var growth, size int64
	for i := len(path); i > 0; i-- {
		info, err := root.Lstat(filepath.Join(path[:i]...))
		if errors.Is(err, fs.ErrNotExist) {
			growth += nameCost
			continue
		}
		if err != nil {
			return 0, err
		}
		if i == len(path) {
			if !info.Mode().IsRegular() {
				return 0, errors.New("something other than a file has that name")
			}
			size = info.Size()
		}
		break
	}
	switch {
	case offset > size:
		return 0, fmt.Errorf("the part at %d leaves a gap after %d", offset, size)
	case offset == 0:
		return growth + length - size, nil
	}
	return max(0, offset+length-size), nil
}

func write(root *os.Root, name string, offset int64, data []byte) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE | syscall.O_NONBLOCK
	if offset == 0 {
		flags |= os.O_TRUNC
	}
	file, err := root.OpenFile(name, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	return errors.Join(err, file.Close())
}

func (s *Server) charge(id string, growth int64) error {
	in := &s.inbox
	over := func() error {
		own, all := cmp.Or(s.cfg.RecvQuota, defaultRecvQuota), cmp.Or(s.cfg.RecvTotalQuota, defaultRecvTotalQuota)
		switch {
		case growth > 0 && in.used[id]+growth > int64(own):
			return fmt.Errorf("the minion's files are over file_recv_quota, %s", own)
		case growth > 0 && in.total+growth > int64(all):
			return fmt.Errorf("the tenant's pushed files are over file_recv_total_quota, %s", all)
		}
		return nil
	}
	if in.used == nil || over() != nil && time.Since(in.counted) > recountAfter {
		if err := in.count(s.minionsDir()); err != nil {
			return err
		}
	}
	if err := over(); err != nil {
		return err
	}
	in.used[id] += growth
	in.total += growth
	return nil
}

func (in *inbox) count(dir string) error {
	used, total := map[string]int64{}, int64(0)
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		id, _, pushed := strings.Cut(path, "/files/")
		if err != nil || !pushed {
			return err
		}
		cost := int64(nameCost)
		if info, err := entry.Info(); err == nil && !info.IsDir() {
			cost += info.Size()
		}
		used[id] += cost
		total += cost
		return nil
	})
	if err == nil {
		in.used, in.total, in.counted = used, total, time.Now()
	}
	return err
}

// Forget removes what a minion has pushed, for when its key is deleted.
func (s *Server) Forget(id string) error {
	if !isName(id) {
		return nil
	}
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	s.inbox.total -= s.inbox.used[id]
	delete(s.inbox.used, id)
	return os.RemoveAll(filepath.Join(s.minionsDir(), id))
}
