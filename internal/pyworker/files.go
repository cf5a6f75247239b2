package pyworker

import (
	"crypto"
	"path"
	"strings"

	"strait/internal/refusal"
	"strait/internal/tree"
	"strait/internal/value"
)

const (
	chunkSize   = 1 << 20
	regularFile = 0o100000 // S_IFREG
)

var hashes = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1, "sha224": crypto.SHA224,
	"sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

// answerFiles serves plugins/fileserver/strait.py. Like salt-master's own Python, it is under no file rules.
func answerFiles(files *tree.Snapshot, name string, args *value.Map) (any, error) {
	env := files.Env(args.Text("env"))
	switch name {
	case "files.envs":
		return value.List(files.Envs()), nil
	case "files.list":
		return listFiles(env, args.Text("kind"), args.Text("prefix"))
	}
	file, found := env.Lookup(path.Clean(args.Text("path")))
	switch {
	case !found && name == "files.find":
		return nil, nil
	case !found:
		return nil, refusal.New(refusal.NotFound, "salt://%s is gone", args.Text("path"))
	case file.Err() != nil:
		return nil, file.Err()
	}
	switch hash, offset := hashes[args.Text("type")], args.Int("offset"); {
	case name == "files.find":
		return value.MapOf("origin", file.Origin(), "mode", regularFile|int(file.Mode().Perm()), "size", file.Size(), "mtime", file.ModTime().Unix()), nil
	case name == "files.hash" && hash != 0:
		return file.Hash(hash)
	case name == "files.read" && offset >= 0:
		data := make([]byte, min(max(file.Size()-offset, 0), chunkSize))
		if len(data) == 0 {
			return data, nil
		}
		_, err := file.ReadAt(data, offset)
		return data, err
	}
	return nil, refusal.Invalidf("%.80q is not a request for a file", name)
}

// listFiles returns paths, each with the text of its link.
func listFiles(env *tree.Env, kind, prefix string) (any, error) {
	for _, unknown := range env.Unknown() {
		if strings.HasPrefix(unknown.Path, prefix) || strings.HasPrefix(prefix, unknown.Path) {
			return nil, unknown.File.Err()
		}
	}
	listed := &value.Map{}
	for _, e := range env.Entries() {
		wanted := kind == "files" && !e.Dir && !e.LinkOnly || kind == "folders" && e.Dir || kind == "empty" && e.Empty || kind == "links" && e.Link != ""
		if wanted && strings.HasPrefix(e.Path, prefix) {
			listed.Set(e.Path, e.Link)
		}
	}
	return listed, nil
}
