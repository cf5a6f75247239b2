package fileserver

import (
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"time"

	"strait/internal/spare"
	"strait/internal/tree"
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
	sum(crypto.Hash) (string, error)
	stat() Stat
}

// stored is a file in a tree.
type stored struct {
	*tree.File
	aliases []tree.Name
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
	keep func(*made) // holds it for the rest of a download; nil if it is held already
}

// make returns data as the content of a path for the minion.
func (r *request) make(env, path string, data []byte, perm int64) *made {
	return &made{data: data, perm: perm, when: time.Now(), keep: func(c *made) { r.held.keep(r, env, path, c) }}
}

func (c *made) digest() digest { return sha256.Sum256(c.data) }

func (c *made) read(offset, limit int64) []byte {
	size := int64(len(c.data))
	if offset >= size {
		return []byte{}
	}
	if c.keep != nil {
		c.keep(c)
	}
	part := c.data[offset:min(size, offset+limit)]
	return append(spare.Take(len(part)), part...)
}

func (c *made) sum(hash crypto.Hash) (string, error) {
	h := hash.New()
	h.Write(c.data)
	return hex.EncodeToString(h.Sum(nil)), nil
}

func (c *made) stat() Stat {
	return Stat{Mode: modeRegular | c.perm, Size: int64(len(c.data)), ModTime: c.when}
}
