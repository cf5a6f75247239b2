package fileserver

import (
	"crypto/sha256"
	"sync"
	"time"

	"strait/internal/policy"
	"strait/internal/value"
)

const (
	holdFor      = 5 * time.Minute
	maxHeldBytes = 128 << 20
	heldOverhead = 1 << 10
)

// held keeps made content from a download's first chunk to its last, so that it
// is made once. Losing one only costs a remaking.
type held struct {
	mu     sync.Mutex
	files  map[heldKey]heldFile
	copies map[digest]*heldCopy
	bytes  int
}

type digest = [sha256.Size]byte

type heldFile struct {
	*made
	digest digest
}

// A heldCopy is bytes that several minions may be fetching.
type heldCopy struct {
	data      []byte
	downloads int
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
	key, sum := heldKeyOf(r, env, path), c.digest()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.files == nil {
		h.files, h.copies = map[heldKey]heldFile{}, map[digest]*heldCopy{}
	}
	if h.copies[sum] == nil {
		h.copies[sum] = &heldCopy{data: c.data}
		h.bytes += len(c.data)
	}
	h.copies[sum].downloads++
	h.bytes += heldOverhead
	h.drop(key)
	h.tidy()
	h.files[key] = heldFile{&made{data: h.copies[sum].data, perm: c.perm, when: c.when}, sum}
}

// tidy clears out a few downloads that were abandoned, and any others that there is no room for.
func (h *held) tidy() {
	looked := 0
	for key, old := range h.files {
		full := h.bytes > maxHeldBytes
		if full || time.Since(old.when) > holdFor {
			h.drop(key)
		}
		if looked++; looked >= 4 && !full {
			break
		}
	}
}

// resume returns the content of a download under way, or nil.
func (h *held) resume(r *request, env, path string, sum digest, offset int64) *made {
	key := heldKeyOf(r, env, path)
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.files[key].made
	if c == nil || h.files[key].digest != sum || time.Since(c.when) > holdFor {
		return nil
	}
	if offset >= int64(len(c.data)) {
		h.drop(key)
	}
	return c
}

func (h *held) drop(key heldKey) {
	old, ok := h.files[key]
	if !ok {
		return
	}
	delete(h.files, key)
	h.bytes -= heldOverhead
	if h.copies[old.digest].downloads--; h.copies[old.digest].downloads == 0 {
		delete(h.copies, old.digest)
		h.bytes -= len(old.data)
	}
}
