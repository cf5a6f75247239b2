//go:build unix

package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestFileChangesWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	check := func(when string, err, wantErr error, want string) {
		t.Helper()
		text, _ := os.ReadFile(path)
		info, _ := os.Stat(path)
		entries, _ := os.ReadDir(dir)
		if !errors.Is(err, wantErr) || string(text) != want || info.Mode() != 0o700 || len(entries) != 2 {
			t.Errorf("%s: %v, %q, %v, %v", when, err, text, info.Mode(), entries)
		}
	}
	_ = os.Symlink(path, link)
	check("created", Create(path, []byte("one"), 0o700), nil, "one")
	check("created again", Create(path, []byte("two"), 0o644), fs.ErrExist, "one")
	check("written through a link", Write(link, []byte("three"), 0o644), nil, "three")
	check("failed half way", Replace(path, 0o644, func(w io.Writer) error {
		_, _ = io.WriteString(w, "fo")
		return io.ErrUnexpectedEOF
	}), io.ErrUnexpectedEOF, "three")
	check("supplanted at the link", Supplant(link, []byte("five"), 0o644), nil, "three")
	if text, _ := os.ReadFile(link); string(text) != "five" {
		t.Errorf("the link's place holds %q", text)
	}
}
