package tree

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"

	"strait/internal/notimplemented"
)

// A blob larger than this is unpacked to a file when first read. Minions read
// in chunks, and a compressed blob can only be read from its start.
const smallBlob = 256 << 10

// Git LFS keeps a short text in the repository, in place of a file's content.
const (
	lfsPointer    = "version https://git-lfs.github.com/spec/v1\noid sha256:"
	maxLFSPointer = 1024
)

var errLFS = notimplemented.Errorf("its content is in Git LFS, which is not supported; serve it from a root")

// copyTo writes a blob to w. The caller holds mu.
func (o *objects) copyTo(w io.Writer, hash plumbing.Hash, limit int64) error {
	found, err := o.store.EncodedObject(plumbing.BlobObject, hash)
	if err != nil { // the copy may have been compacted
		o.store = openStore(o.dir)
		found, err = o.store.EncodedObject(plumbing.BlobObject, hash)
	}
	if err != nil {
		return err
	}
	content, err := found.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, io.LimitReader(content, limit))
	return err
}

func (o *objects) bytes(hash plumbing.Hash, limit int64) ([]byte, error) {
	var content bytes.Buffer
	err := o.copyTo(&content, hash, limit)
	return content.Bytes(), err
}

// A blob is the contentStore of one File.
type blob struct {
	*objects
	hash plumbing.Hash
}

func (b blob) origin(f *File) string { return b.remote + ":" + f.path }

func (b blob) read(f *File, use func(io.ReaderAt) error) error {
	if f.Size() > smallBlob {
		file, err := b.unpack(f.Size())
		if err != nil {
			return err
		}
		defer file.Close()
		return use(file)
	}
	b.mu.Lock()
	content, err := b.bytes(b.hash, f.Size())
	b.mu.Unlock()
	if err != nil {
		return err
	}
	if len(content) < maxLFSPointer && bytes.HasPrefix(content, []byte(lfsPointer)) {
		return errLFS
	}
	return use(bytes.NewReader(content))
}

func (b blob) unpack(size int64) (*os.File, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	name := filepath.Join(b.dir, "unpacked", b.hash.String())
	if file, err := os.Open(name); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := b.makeRoom(size); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(name), "part")
	if err != nil {
		return nil, err
	}
	if err = b.copyTo(file, b.hash, size); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// makeRoom drops the other unpacked files, if it must. The caller holds mu.
func (o *objects) makeRoom(size int64) error {
	for _, drop := range []bool{false, true} {
		if o.room != nil && o.room.take(size) == nil {
			return nil
		}
		if drop {
			_ = os.RemoveAll(filepath.Join(o.dir, "unpacked")) // what stays is counted
		}
		o.room = new(o.copies.allow(0))
	}
	return o.room.take(size)
}
