package tree

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A Single follows one file, through any links, by checking its stamp when it is asked. It needs no closing.
type Single struct {
	path string

	mu      sync.Mutex
	file    *File
	err     error
	expires time.Time
}

// WatchFile returns a Single for path. Nothing is read until Current is called.
func WatchFile(path string) *Single { return &Single{path: path} }

// Current returns the file as it is now, or was within the last second: the
// same *File until it changes.
func (s *Single) Current() (*File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().After(s.expires) {
		s.file, s.err = s.look()
		s.expires = time.Now().Add(rootCheckInterval)
	}
	return s.file, s.err
}

func (s *Single) look() (*File, error) {
	path, err := realPath(s.path)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", s.path)
	}
	stamp := stampOf(info)
	if s.file != nil && s.file.stamp == stamp && s.file.Origin() == path {
		return s.file, nil
	}
	if age := time.Since(time.Unix(0, stamp.changed)); age.Abs() < settle {
		time.Sleep(settle - max(age, 0))
	}
	return &File{from: &folder{dir: filepath.Dir(path), stale: s.expire}, path: filepath.Base(path), stamp: stamp}, nil
}

func (s *Single) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expires = time.Time{}
}
