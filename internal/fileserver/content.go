package fileserver

import (
	"crypto"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"

	"strait/internal/policy"
	"strait/internal/spare"
	"strait/internal/tree"
	"strait/internal/value"
)

// The bits of st_mode.
const (
	modeRegular = 0o100000
	modeSetuid  = 0o4000
	modeSetgid  = 0o2000
	modeSticky  = 0o1000
)

// content is the bytes that a minion gets for a path.
type content interface {
	read(offset, limit int64) ([]byte, error)
	sum(crypto.Hash) (string, error)
	stat() Stat
}

// stored is a file in a tree.
type stored struct{ *tree.File }

func (f stored) read(offset, limit int64) ([]byte, error) {
	size := int(max(0, min(limit, f.Size()-offset)))
	data := spare.Take(size)
	// Even at the end it is read, to learn whether the file has grown.
	n, err := f.ReadAt(data[:size], min(offset, f.Size()))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

func (f stored) sum(hash crypto.Hash) (string, error) { return f.Hash(hash) }

func (f stored) stat() Stat {
	mode := modeRegular | int64(f.Mode().Perm())
	for ours, theirs := range map[fs.FileMode]int64{fs.ModeSetuid: modeSetuid, fs.ModeSetgid: modeSetgid, fs.ModeSticky: modeSticky} {
		if f.Mode()&ours != 0 {
			mode |= theirs
		}
	}
	return Stat{Mode: mode, Size: f.Size(), ModTime: f.ModTime()}
}

// made is content that was made for one minion.
type made struct {
	data []byte
	perm int64
	when time.Time
	keep func(*made) // holds it for the rest of a download
}

// make returns data as the content of a path for the minion.
func (r *request) make(env, path string, data []byte, perm int64) *made {
	return &made{data: data, perm: perm, when: time.Now(), keep: func(c *made) { r.held.keep(r, env, path, c) }}
}

func (c *made) read(offset, limit int64) ([]byte, error) {
	size := int64(len(c.data))
	if offset >= size {
		return []byte{}, nil
	}
	c.keep(c)
	part := c.data[offset:min(size, offset+limit)]
	return append(spare.Take(len(part)), part...), nil
}

func (c *made) sum(hash crypto.Hash) (string, error) {
	h := hash.New()
	h.Write(c.data)
	return hex.EncodeToString(h.Sum(nil)), nil
}

func (c *made) stat() Stat {
	return Stat{Mode: modeRegular | c.perm, Size: int64(len(c.data)), ModTime: c.when}
}

const (
	holdFor      = 5 * time.Minute
	maxHeldBytes = 128 << 20
	heldOverhead = 1 << 10
)

// held keeps made content from a download's first chunk to its last, so that the
// chunks belong together and it is made once. Losing one only costs a remaking.
type held struct {
	mu    sync.Mutex
	files map[heldKey]*made
	bytes int
}

// A heldKey has all that the right to the content rests on.
type heldKey struct {
	policy                 *policy.Policy
	id, trusted, env, path string
}

func heldKeyOf(r *request, env, path string) heldKey {
	return heldKey{r.policy, r.minion.ID, string(value.JSON(r.minion.Trusted)), env, path}
}

func (h *held) keep(r *request, env, path string, c *made) {
	key := heldKeyOf(r, env, path)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(key)
	// Each new one clears out a few that were abandoned.
	looked := 0
	for other, old := range h.files {
		full := h.bytes+len(c.data) > maxHeldBytes
		if full || time.Since(old.when) > holdFor {
			h.drop(other)
		}
		if looked++; looked >= 4 && !full {
			break
		}
	}
	if h.files == nil {
		h.files = map[heldKey]*made{}
	}
	h.files[key] = c
	h.bytes += len(c.data) + heldOverhead
}

// resume returns the content of a download under way, or nil.
func (h *held) resume(r *request, env, path string, offset int64) *made {
	key := heldKeyOf(r, env, path)
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.files[key]
	if c == nil || time.Since(c.when) > holdFor {
		return nil
	}
	if offset >= int64(len(c.data)) {
		h.drop(key)
	}
	return c
}

func (h *held) drop(key heldKey) {
	if c := h.files[key]; c != nil {
		h.bytes -= len(c.data) + heldOverhead
		delete(h.files, key)
	}
}
