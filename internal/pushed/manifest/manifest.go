// Package manifest has the form and the limits of a pushed tree, which the command and the master both check.
//
//	lists := manifest.Encode(entries)
//	trees, err := manifest.Open(layout, entries, fileOf)
//
// All content is in blobs of up to a MiB, each named by its hash. A file is a list of blobs. The list of files is cut
// into blobs too, so a push that changes one file sends and stores two.
package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"strings"

	"strait/internal/client"
	"strait/internal/config"
)

// The limits of one push.
const (
	BlobSize    = 1 << 20
	MaxFileSize = 1 << 30
	MaxEntries  = 100_000

	maxBytes     = 8 << 30
	maxFolders   = 100_000
	maxLinks     = 10_000
	maxPath      = 1024 // also of a link's text
	maxName      = 255
	maxDepth     = 100
	maxRoots     = 256
	maxNames     = 1_000_000 // in all environments, with links followed
	maxLists     = 4096
	MaxListBytes = 64 << 20 // in all
)

// A list ends after about one entry in listEntries, which its path alone decides. So a change leaves the others as they were.
const listEntries = 128

// Hash returns the name of a blob.
func Hash(blob []byte) string {
	sum := sha256.Sum256(blob)
	return hex.EncodeToString(sum[:])
}

func isHash(text string) bool {
	return len(text) == 2*sha256.Size && strings.Trim(text, "0123456789abcdef") == ""
}

// SizeOf returns the size of the blob i of a file.
func SizeOf(file client.TreeEntry, i int) int64 { return min(BlobSize, file.Size-int64(i)*BlobSize) }

// Encode returns the lists for entries, which are in the order of their paths.
func Encode(entries []client.TreeEntry) (lists [][]byte) {
	var list []byte
	for i, entry := range entries {
		text, _ := json.Marshal(entry) // strings and numbers cannot fail
		list = append(append(list, ','), text...)
		if crc32.ChecksumIEEE([]byte(entry.Path))%listEntries == 0 || len(list) > BlobSize/2 || i == len(entries)-1 {
			list[0] = '['
			lists, list = append(lists, append(list, ']')), nil
		}
	}
	return lists
}

// Decode reads one list. Open checks its entries.
func Decode(list []byte) (entries []client.TreeEntry, err error) {
	if bytes.Count(list, []byte("{")) > MaxEntries {
		return nil, fmt.Errorf("a list of files has more than %d", MaxEntries)
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&entries); err != nil {
		return nil, fmt.Errorf("a list of files: %w", err)
	}
	if len(bytes.TrimSpace(list[decoder.InputOffset():])) > 0 {
		return nil, errors.New("a list of files has text after its end")
	}
	return entries, nil
}

// Check refuses a manifest that is malformed in itself.
func Check(m client.Manifest) error {
	if len(m.Lists) == 0 || len(m.Lists) > maxLists {
		return fmt.Errorf("a manifest has from 1 to %d lists", maxLists)
	}
	if i := slices.IndexFunc(m.Lists, func(hash string) bool { return !isHash(hash) }); i >= 0 {
		return fmt.Errorf("%.80q is not a SHA-256 in hex", m.Lists[i])
	}
	return CheckLayout(m.Layout)
}

func checkPath(name string) error {
	switch parts := strings.Split(name, "/"); {
	case len(name) > maxPath || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxName }):
		return fmt.Errorf("%.200q is too long: a path has at most %d bytes, and a name %d", name, maxPath, maxName)
	case slices.Contains(parts, "..") || strings.HasPrefix(name, "/"):
		return fmt.Errorf("%q leads out of the tree", name)
	case !fs.ValidPath(name) || strings.Contains(name, "\x00"):
		return fmt.Errorf("%q is not a clean path in UTF-8", name)
	case len(parts) > maxDepth:
		return fmt.Errorf("%q is nested more than %d deep", name, maxDepth)
	}
	return nil
}

// A Tally counts entries, and refuses the first that passes a limit.
type Tally struct {
	Files int
	Bytes int64

	entries, links int
}

// Add checks all of an entry but its blobs.
func (t *Tally) Add(e client.TreeEntry) error {
	if err := checkPath(e.Path); err != nil {
		return err
	}
	t.entries++
	if t.Bytes += e.Size; e.Link != "" {
		t.links++
	} else if !e.Folder {
		t.Files++
	}
	switch {
	case e.Path == ".":
		return errors.New("the tree itself is not an entry")
	case e.Size < 0 || (e.Folder || e.Link != "") && (e.Size != 0 || e.Executable) || e.Folder && e.Link != "":
		return fmt.Errorf("%s must be just one of a file, a link and a folder", e.Path)
	case len(e.Link) > maxPath || strings.Contains(e.Link, "\x00") || strings.ToValidUTF8(e.Link, "") != e.Link:
		return fmt.Errorf("%s is a link whose text is not UTF-8 of at most %d bytes", e.Path, maxPath)
	case e.Size > MaxFileSize:
		return fmt.Errorf("%s is larger than %v, which is the most for a pushed file", e.Path, config.Size(MaxFileSize))
	case t.Bytes > maxBytes:
		return fmt.Errorf("with %s, the tree is larger than %v", e.Path, config.Size(maxBytes))
	case t.entries > MaxEntries:
		return fmt.Errorf("with %s, the tree has more than %d files", e.Path, MaxEntries)
	case t.links > maxLinks:
		return fmt.Errorf("with %s, the tree has more than %d links", e.Path, maxLinks)
	}
	return nil
}

func checkEntries(entries []client.TreeEntry) (t Tally, err error) {
	previous, folders := "", 0
	for _, e := range entries {
		if err := t.Add(e); err != nil {
			return t, err
		}
		if e.Path <= previous {
			return t, fmt.Errorf("%s is there twice, or out of order", e.Path)
		}
		if folders += newFolders(previous, e.Path); folders > maxFolders {
			return t, fmt.Errorf("with %s, the tree has more than %d folders", e.Path, maxFolders)
		}
		previous = e.Path
		if int64(len(e.Blobs)) != (e.Size+BlobSize-1)/BlobSize || slices.ContainsFunc(e.Blobs, func(hash string) bool { return !isHash(hash) }) {
			return t, fmt.Errorf("%s must have a SHA-256 in hex for each MiB", e.Path)
		}
	}
	return t, nil
}

// newFolders counts the folders above name that are not above the path before it.
func newFolders(previous, name string) int {
	shared := 0
	for shared < min(len(previous), len(name)) && previous[shared] == name[shared] {
		shared++
	}
	return strings.Count(name[shared:], "/")
}
