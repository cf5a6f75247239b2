package pyworker

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"strait/internal/config"
	"strait/internal/tree"
)

//go:embed all:python/strait_worker
var python embed.FS

const (
	maxCopy = 512 << 20
	// keepCopy is how long a copy outlasts its last use, which covers the wait for a worker.
	keepCopy = 10 * time.Minute
)

// A workspace is the folder that a pool writes and its workers read: the Python package, and copies of trees that are
// not on disk. Each pool has its own, and locks it so that the next can tell what a killed master left.
type workspace struct {
	parent     string
	inUseSince func() time.Time // copies that were asked for after this may still be read

	mu     sync.Mutex
	dir    string
	lock   *flock.Flock
	copies map[string]*treeCopy // by folder
}

type treeCopy struct {
	source   copySource // the last that had this content
	lastUsed time.Time
}

type copySource struct {
	env         *tree.Env
	modulesOnly bool
}

// open returns the workspace's folder, in which "python" is the import path.
func (ws *workspace) open() (string, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.openLocked()
}

func (ws *workspace) openLocked() (string, error) {
	if ws.dir != "" {
		return ws.dir, nil
	}
	if err := os.MkdirAll(ws.parent, 0o700); err != nil {
		return "", err
	}
	ws.removeAbandoned()
	dir, err := os.MkdirTemp(ws.parent, "run-")
	if err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := cmp.Or(lock.Lock(), os.CopyFS(dir, python)); err != nil {
		lock.Close()
		os.RemoveAll(dir)
		return "", err
	}
	ws.dir, ws.lock, ws.copies = dir, lock, map[string]*treeCopy{}
	return dir, nil
}

func (ws *workspace) removeAbandoned() {
	// The package is written after the lock is taken, so a workspace that is being made is not among these.
	packages, _ := fs.Glob(os.DirFS(ws.parent), "run-*/python") // the pattern is good
	for _, name := range packages {
		dir := filepath.Join(ws.parent, filepath.Dir(name))
		lock := flock.New(filepath.Join(dir, "lock"))
		if free, _ := lock.TryLock(); free {
			os.RemoveAll(dir)
		}
		lock.Close()
	}
}

// remove deletes the folder, if unused still holds once nothing else can open it.
func (ws *workspace) remove(unused func() bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.dir != "" && unused() {
		os.RemoveAll(ws.dir)
		ws.lock.Close()
		ws.dir, ws.copies = "", nil
	}
}

// Folder returns a copy of env that Python can read. It lasts for a call that is made within minutes.
func (p *Pool) Folder(env *tree.Env) (string, error) {
	if !p.Enabled() {
		return "", ErrOff
	}
	return p.parts().workspace.copyOf(copySource{env: env})
}

// copyOf returns a folder that is named after its content.
func (ws *workspace) copyOf(source copySource) (string, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for dir, c := range ws.copies {
		if c.source == source {
			c.lastUsed = time.Now()
			return dir, nil
		}
	}
	root, err := ws.openLocked()
	if err != nil {
		return "", err
	}
	entries, digest, err := source.list()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "trees", digest)
	if ws.copies[dir] == nil {
		ws.removeOldCopies()
		if err := writeTree(dir, entries); err != nil {
			os.RemoveAll(dir)
			return "", err
		}
	}
	ws.copies[dir] = &treeCopy{source, time.Now()}
	return dir, nil
}

func (ws *workspace) removeOldCopies() {
	limit := ws.inUseSince().Add(-keepCopy)
	for dir, c := range ws.copies {
		if c.lastUsed.Before(limit) {
			os.RemoveAll(dir)
			delete(ws.copies, dir)
		}
	}
}

// list returns the files to copy, and a digest of them.
func (s copySource) list() (files []tree.Entry, digest string, err error) {
	sum, size := sha256.New(), int64(0)
	for _, entry := range s.env.Entries() {
		if entry.File == nil || s.modulesOnly && !isModule(entry) {
			continue
		}
		if size += entry.File.Size(); size > maxCopy {
			return nil, "", fmt.Errorf("the files to be copied for Python are larger than %v", config.Size(maxCopy))
		}
		hash, err := entry.File.Hash(crypto.SHA256)
		if err != nil {
			return nil, "", err
		}
		fmt.Fprintf(sum, "%q %v %s\n", entry.Path, entry.File.Mode(), hash)
		files = append(files, entry)
	}
	for _, unknown := range s.env.Unknown() {
		if !s.modulesOnly || unknown.Path == "" || isModule(unknown) {
			return nil, "", unknown.File.Err()
		}
	}
	return files, fmt.Sprintf("%x", sum.Sum(nil)[:16]), nil
}

func writeTree(dir string, files []tree.Entry) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, entry := range files {
		data, err := entry.File.Bytes()
		if err != nil {
			return err
		}
		if err := root.MkdirAll(filepath.Dir(entry.Path), 0o700); err != nil {
			return err
		}
		if err := root.WriteFile(entry.Path, data, 0o400|entry.File.Mode()&0o100); err != nil {
			return err
		}
	}
	return nil
}

// withOriginalNames gives each file of a copy that a text names the name that it has in its tree.
func withOriginalNames(workspace, text string) string {
	parts := strings.Split(text, workspace+"/trees/")
	for i := 1; i < len(parts); i++ {
		_, parts[i], _ = strings.Cut(parts[i], "/")
	}
	return strings.Join(parts, "")
}
