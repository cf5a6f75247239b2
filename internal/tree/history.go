package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"
)

// A history knows which roots have existed, and so tells a folder that is yet
// to be made from a volume that failed to mount.
type history struct {
	dir  string // holds a file for each root; "" if nothing outlives the source
	seen map[string]bool
	log  *zap.Logger
}

// Remember has the source note in dir which roots it has found, so that one that
// is gone after a reload or a restart still counts as vanished.
func (s *Source) Remember(dir string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.dir = dir
}

func (h *history) file(root string) string {
	sum := sha256.Sum256([]byte(root))
	return filepath.Join(h.dir, hex.EncodeToString(sum[:16]))
}

func (h *history) has(root string) bool {
	if h.seen[root] || h.dir == "" {
		return h.seen[root]
	}
	_, err := os.Stat(h.file(root))
	return !errors.Is(err, fs.ErrNotExist)
}

func (h *history) add(root string) {
	if h.dir != "" && !h.seen[root] {
		if err := errors.Join(os.MkdirAll(h.dir, 0o700), os.WriteFile(h.file(root), []byte(root+"\n"), 0o600)); err != nil {
			h.log.Warn("cannot note that a root exists", zap.String("root", root), zap.Error(err))
		}
	}
	h.seen[root] = true
}
