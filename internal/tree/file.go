package tree

import (
	"bytes"
	"crypto"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync"
	"time"

	// The hashes that Salt's hash_type can name.
	_ "crypto/md5"
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"

	"strait/internal/textfile"
)

// ErrChanged means that a file is no longer the one in the snapshot. The next
// call of Current gives a newer snapshot, so the work is worth trying again.
var ErrChanged = errors.New("changed while it was being read")

// A temporary error ends with no repair, as a deploy in progress does.
type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

// IsTemporary reports whether a request that failed with err is worth repeating in a minute.
func IsTemporary(err error) bool {
	_, ok := errors.AsType[temporary](err)
	return ok || errors.Is(err, ErrChanged)
}

// maxBytes bounds a file that is read whole, as templates are.
const maxBytes = 64 << 20

// A File is one version of a regular file. Snapshots give the same *File for as
// long as it is unchanged, so the pointer can key a cache.
type File struct {
	from  contentStore
	path  string // within from
	stamp stamp

	mu   sync.Mutex
	hash crypto.Hash
	sum  string
}

// A stamp changes whenever a file's content may have.
type stamp struct {
	size              int64
	mode              fs.FileMode
	modified, changed int64 // Unix nanoseconds
	device, inode     uint64
}

// A contentStore holds the content of files: a folder, or a git repository.
type contentStore interface {
	// read calls use with the content, and fails if the file changed before use returned.
	read(f *File, use func(io.ReaderAt) error) error
	origin(f *File) string
}

// A failure is the contentStore of a file that cannot be served, and must not pass for absent.
type failure struct{ err error }

func (k failure) read(*File, func(io.ReaderAt) error) error { return k.err }
func (failure) origin(f *File) string                       { return f.path }

func failedFile(origin string, err error) *File { return &File{from: failure{err}, path: origin} }

// Err returns why a file cannot be read, if that is known without trying.
func (f *File) Err() error {
	if k, ok := f.from.(failure); ok {
		return fmt.Errorf("%s: %w", f.Origin(), k.err)
	}
	return nil
}

// MayChange reports whether the file is on disk, where a later read may give ErrChanged.
func (f *File) MayChange() bool {
	_, onDisk := f.from.(*folder)
	return onDisk
}

// Name returns the last part of the file's origin.
func (f *File) Name() string { return path.Base(f.path) }

// Size returns the length in bytes.
func (f *File) Size() int64 { return f.stamp.size }

// Mode returns the permissions.
func (f *File) Mode() fs.FileMode { return f.stamp.mode }

// ModTime returns when the file was written, or committed.
func (f *File) ModTime() time.Time { return time.Unix(0, f.stamp.modified) }

// Origin says where the file is kept, whatever name it was found under: an
// absolute path with no links in it, or a remote and a path in that.
func (f *File) Origin() string { return f.from.origin(f) }

// Same reports whether g is the same version of the same file, even if another
// source found it, or it is a hard link.
func (f *File) Same(g *File) bool {
	return f.stamp == g.stamp && (f.stamp.inode != 0 || f.Origin() == g.Origin())
}

// Bytes returns the whole content, in a slice of the caller's own.
func (f *File) Bytes() ([]byte, error) {
	if f.Size() > maxBytes {
		return nil, fmt.Errorf("%s: %d bytes is over the limit of %d", f.Origin(), f.Size(), maxBytes)
	}
	data := make([]byte, f.Size())
	if _, err := f.ReadAt(data, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data, nil
}

// isBlank reports whether the file has only white space, or the NULs that a crash leaves. One that cannot be read is not blank.
func (f *File) isBlank() bool {
	data, err := f.Bytes()
	return err == nil && len(bytes.Trim(textfile.Decode(data), " \t\r\n\x00")) == 0
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.from.read(f, func(r io.ReaderAt) error {
		if n, err = r.ReadAt(p, offset); errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s: %w", f.Origin(), err)
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

// WriteTo implements io.WriterTo. After an error, what w has is not the file.
func (f *File) WriteTo(w io.Writer) (n int64, err error) {
	err = f.from.read(f, func(r io.ReaderAt) error {
		n, err = io.Copy(w, io.NewSectionReader(r, 0, f.Size()))
		return err
	})
	if err != nil {
		return n, fmt.Errorf("%s: %w", f.Origin(), err)
	}
	return n, nil
}

// Hash returns the content's hash in hex, and remembers it.
func (f *File) Hash(hash crypto.Hash) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hash == hash {
		return f.sum, nil
	}
	h := hash.New()
	if _, err := f.WriteTo(h); err != nil {
		return "", err
	}
	f.hash, f.sum = hash, hex.EncodeToString(h.Sum(nil))
	return f.sum, nil
}
