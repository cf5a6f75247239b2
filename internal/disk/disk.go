// Package disk reads and changes whole files. A change happens all at once: written alongside, synced, renamed.
//
//	key, err := disk.Parse("minion.pem", auth.ParsePrivateKey)
//	err = disk.Write("/etc/strait/grains", text, 0o600)
//
// Unlike renameio, it keeps a file's owner, since root may change a file that a service reads; and it works on Windows.
package disk

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Parse returns what parse makes of a file. Any error names the file.
func Parse[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return parsed, err
	}
	v, err := parse(text)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}

// Write is Replace for bytes at hand.
func Write(path string, data []byte, perm fs.FileMode) error {
	return Replace(path, perm, writing(data))
}

// Create writes a new file, and fails with [fs.ErrExist] if there is one.
func Create(path string, data []byte, perm fs.FileMode) error {
	return alongside(path, perm, nil, writing(data), os.Link)
}

// Supplant puts a new file in the place of whatever is at path, be that a link or another's file.
func Supplant(path string, data []byte, perm fs.FileMode) error {
	return alongside(path, perm, nil, writing(data), os.Rename)
}

// Replace gives path what fill writes, or leaves it as it was. A new file gets
// perm, less the umask. An existing one keeps its mode and owner, and if it is
// a symbolic link, its target is replaced.
func Replace(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	if err != nil {
		return alongside(path, perm, nil, fill, os.Rename)
	}
	if !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return alongside(path, 0o600, old, fill, os.Rename)
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func alongside(path string, perm fs.FileMode, old fs.FileInfo, fill func(io.Writer) error, place func(from, to string) error) error {
	temp := filepath.Join(filepath.Dir(path), ".strait-"+rand.Text())
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer os.Remove(temp) // It is gone after a rename.
	err = fill(f)
	if err == nil && old != nil {
		err = cmp.Or(keepOwner(f, old), f.Chmod(old.Mode()))
	}
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := place(temp, path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}
