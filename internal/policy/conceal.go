package policy

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"strait/internal/tree"
)

// maxOrigins bounds the places remembered where the policy has been. A tree may
// still be showing the release before the one that the policy has moved to.
const maxOrigins = 8

// leftovers are the affixes that editors and merge tools add to a file's name when they leave a copy of it.
var leftovers = []string{"~", "#", ".swp", ".swo", ".bak", ".orig", ".rej"}

// concealed is what is known of the policy's own file.
type concealed struct {
	mu      sync.RWMutex
	file    *tree.File
	text    []byte
	origins []string
}

func (c *concealed) note(file *tree.File, text []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.file, c.text = file, text
	if origin := file.Origin(); !slices.Contains(c.origins, origin) {
		c.origins = append(c.origins[max(0, len(c.origins)-maxOrigins+1):], origin)
	}
}

// Conceals reports whether file must never be served: it is the policy, by any
// name, on any branch or in any state of editing, or a copy under the same name.
func (s *Source) Conceals(file *tree.File) bool {
	if s.cfg.Policy == "" {
		return false
	}
	c := &s.own
	c.mu.RLock()
	defer c.mu.RUnlock()
	origin := file.Origin()
	original := originalOf(origin)
	if c.file != nil && c.file.Same(file) || slices.Contains(c.origins, origin) || slices.Contains(c.origins, original) {
		return true
	}
	if file.Name() != filepath.Base(s.cfg.Policy) {
		return false
	}
	// The tree may have seen a swapped link before the policy has.
	if s.git == nil && s.options.Files == nil {
		if now, err := filepath.EvalSymlinks(s.path(s.cfg.Policy)); err == nil && now == origin {
			return true
		}
	}
	if file.Size() != int64(len(c.text)) {
		return false
	}
	text, err := file.Bytes()
	return err != nil || bytes.Equal(text, c.text)
}

// originalOf returns the file that origin would be a leftover of, or "".
func originalOf(origin string) string {
	for _, suffix := range leftovers {
		if rest, ok := strings.CutSuffix(origin, suffix); ok {
			dir, name := filepath.Split(rest)
			return dir + strings.TrimLeft(name, ".#")
		}
	}
	return ""
}
