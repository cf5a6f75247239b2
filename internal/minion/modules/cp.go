package modules

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"strait/internal/disk"
	"strait/internal/value"
)

// maxText bounds a file or an output that is held in memory and returned.
// Two of them fit the 64 MiB that a master takes in one message.
const maxText = 24 << 20

var cpModule = map[string]function{
	"cp.get_file":         {"path dest saltenv? makedirs? template? gzip? **", getFile},
	"cp.get_file_str":     {"path saltenv?", getFileStr},
	"cp.list_master":      {"saltenv? prefix?", func(c *call) (any, error) { return c.list("_file_list") }},
	"cp.list_master_dirs": {"saltenv? prefix?", func(c *call) (any, error) { return c.list("_dir_list") }},
}

var hashes = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

func (c *call) saltEnv() string { return cmp.Or(c.text("saltenv", ""), c.host.SaltEnv(), "base") }

func (c *call) list(cmd string) (any, error) {
	return c.host.Request(c.ctx, value.MapOf("cmd", cmd, "saltenv", c.saltEnv(), "prefix", c.text("prefix", "")))
}

// A source is a file that the master has.
type source struct {
	path, env string
	newHash   func() hash.Hash
	sum       string
}

// find asks the master about the call's salt:// URL, and returns nil if it has no such file.
func (c *call) find() (*source, error) {
	name, ok := strings.CutPrefix(c.text("path", ""), "salt://")
	if !ok {
		return nil, fmt.Errorf("Unsupported path: %s", name) //nolint:staticcheck // Salt's words.
	}
	name, env, _ := strings.Cut(name, "?saltenv=")
	src := &source{path: name, env: cmp.Or(env, c.saltEnv())}
	reply, err := c.host.Request(c.ctx, value.MapOf("cmd", "_file_hash", "path", src.path, "saltenv", src.env))
	found, _ := reply.(*value.Map)
	if src.sum = found.Text("hsum"); err != nil || src.sum == "" {
		return nil, err
	}
	if src.newHash = hashes[found.Text("hash_type")]; src.newHash == nil {
		return nil, fmt.Errorf("the master's hash_type %q is not supported", found.Text("hash_type"))
	}
	return src, nil
}

// download writes src to w, and fails unless it has the hash that the master gave.
// The name that comes with each chunk is never used.
func (c *call) download(w io.Writer, src *source) error {
	sum := src.newHash()
	for offset := 0; ; {
		reply, err := c.host.Request(c.ctx, value.MapOf("cmd", "_serve_file", "path", src.path, "saltenv", src.env, "loc", offset))
		if err != nil {
			return err
		}
		chunk, _ := reply.(*value.Map)
		data := chunk.Bytes("data")
		if len(data) == 0 {
			break
		}
		if _, err := io.MultiWriter(w, sum).Write(data); err != nil {
			return err
		}
		offset += len(data)
	}
	if hex.EncodeToString(sum.Sum(nil)) != src.sum {
		return fmt.Errorf("salt://%s changed while it was being fetched; try again", src.path)
	}
	return nil
}

func getFile(c *call) (any, error) {
	if err := c.refuse("template"); err != nil {
		return nil, err
	}
	src, err := c.find()
	if src == nil {
		return "", err
	}
	dest := c.text("dest", "")
	if dest == "" {
		return nil, badArguments("dest must name a file or a folder")
	}
	if info, err := os.Stat(dest); err == nil && info.IsDir() || os.IsPathSeparator(dest[len(dest)-1]) {
		name := path.Base(src.path)
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%q cannot be a file's name here", name)
		}
		dest = filepath.Join(dest, name)
	}
	if c.flag("makedirs", false) {
		if err := os.MkdirAll(filepath.Dir(dest), 0o777); err != nil { // The umask decides, as in Salt.
			return nil, err
		}
	} else if _, err := os.Stat(filepath.Dir(dest)); errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return dest, disk.Replace(dest, 0o666, func(w io.Writer) error { return c.download(w, src) })
}

func getFileStr(c *call) (any, error) {
	src, err := c.find()
	if src == nil {
		return false, err
	}
	var text boundedText
	if err := c.download(&text, src); err != nil {
		return nil, err
	}
	if !utf8.Valid(text.data) {
		return text.data, nil
	}
	return string(text.data), nil
}

// boundedText collects up to maxText bytes.
type boundedText struct{ data []byte }

var errTooLong = fmt.Errorf("more than the %d MiB that can be returned", maxText>>20)

func (b *boundedText) Write(p []byte) (int, error) {
	n := min(len(p), maxText-len(b.data))
	if b.data = append(b.data, p[:n]...); n < len(p) {
		return n, errTooLong
	}
	return n, nil
}
