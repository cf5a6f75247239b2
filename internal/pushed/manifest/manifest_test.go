package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/tree"
)

var usual = client.Layout{
	FileRoots:   []client.Environment{{Name: "base", Roots: []string{"salt"}}},
	PillarRoots: []client.Environment{{Name: "base", Roots: []string{"pillar"}}},
}

func unread(e client.TreeEntry) *tree.File { return tree.StoredFile{Path: e.Path}.File() }

func open(entries []client.TreeEntry) (Trees, error) {
	return Open(usual, append([]client.TreeEntry{{Path: "pillar/secret.sls"}}, entries...), unread)
}

var badLists = map[string]string{
	`[{"path": "salt/../x"}]`:                                                      `"salt/../x" leads out`,
	`[{"path": "/x"}]`:                                                             `"/x" leads out`,
	`[{"path": "salt//x"}]`:                                                        "not a clean path",
	`[{"path": "salt/x\u0000"}]`:                                                   "not a clean path",
	`[{"path": "salt/x", "device": 1}]`:                                            `unknown field "device"`,
	`[{"path": "salt/x"}] [{"path": "salt/y"}]`:                                    "a list of files",
	`[{"path": "salt/x"}, {"path": "salt/x"}]`:                                     "salt/x is there twice",
	`[{"path": "salt/x"}, {"path": "salt/x/y"}]`:                                   "salt/x/y is beneath salt/x",
	`[{"path": "salt/x", "link": "."}, {"path": "salt/x/y"}]`:                      "salt/x/y is beneath salt/x",
	`[{"path": "salt/x", "link": "../.."}]`:                                        "salt/x is a link to ../.., which leaves",
	`[{"path": "salt/x", "link": "x"}]`:                                            "round a loop",
	`[{"path": "salt/x", "link": "../pillar/secret.sls"}]`:                         "outside the roots",
	`[{"path": "salt/a", "link": "."}, {"path": "salt/b", "link": "a/../pillar"}]`: "salt/b is a link",
	`[{"path": "salt", "link": "pillar"}]`:                                         "the root salt is not a folder",
	`[{"path": "salt/x", "link": "y", "folder": true}]`:                            "just one of",
	`[{"path": "salt/x", "size": -1}]`:                                             "just one of",
	`[{"path": "salt/x", "size": 1}]`:                                              "salt/x must have a SHA-256",
	`[{"path": "salt/x", "size": 1073741825}]`:                                     "salt/x is larger than",
	`[{"path": "salt/` + strings.Repeat("n", maxName+1) + `"}]`:                    "too long",
	`[{"path": "salt/` + strings.Repeat("d/", maxDepth) + `x"}]`:                   "nested more than",
}

func TestBadListsAreRefusedByName(t *testing.T) {
	for list, want := range badLists {
		entries, err := Decode([]byte(list))
		if err == nil {
			_, err = open(entries)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", list, err, want)
		}
	}
}

func TestATallyNamesTheFirstEntryTooMany(t *testing.T) {
	for most, entry := range map[int]client.TreeEntry{MaxEntries: {}, maxLinks: {Link: "x"}, maxBytes / MaxFileSize: {Size: MaxFileSize}} {
		var tally Tally
		for i := range most + 1 {
			entry.Path = fmt.Sprint("f", i)
			if err := tally.Add(entry); (err != nil) != (i == most) || err != nil && !strings.Contains(err.Error(), entry.Path) {
				t.Fatalf("entry %d of at most %d: %v", i, most, err)
			}
		}
	}
}

func TestLinksCannotMultiplyNamesWithoutEnd(t *testing.T) {
	var entries []client.TreeEntry
	for level := 10; level < 40; level++ {
		for _, name := range []string{"a", "b", "c"} {
			entries = append(entries, client.TreeEntry{Path: fmt.Sprintf("salt/%d/%s", level, name), Link: fmt.Sprint("../", level+1)})
		}
	}
	if _, err := open(entries); err == nil || !strings.Contains(err.Error(), "with links followed") {
		t.Errorf("got %v", err)
	}
}

func TestDeepPathsCannotMultiplyFolders(t *testing.T) {
	entries := make([]client.TreeEntry, maxFolders/50)
	for i := range entries {
		entries[i].Path = fmt.Sprintf("salt/%04d/%sx", i, strings.Repeat("d/", 50))
	}
	if _, err := open(entries); err == nil || !strings.Contains(err.Error(), "with salt/1960/d/") {
		t.Errorf("got %v", err)
	}
}

// FuzzOpen wants an accepted list to encode back unchanged, and its file root to serve nothing from outside itself.
func FuzzOpen(f *testing.F) {
	f.Add([]byte(`[{"path": "salt/a/x", "executable": true}, {"path": "salt/b", "link": "../salt/a"}, {"path": "salt/c", "folder": true}]`))
	for list := range badLists {
		f.Add([]byte(list))
	}
	f.Fuzz(func(t *testing.T, list []byte) {
		entries, err := Decode(list)
		if err != nil {
			return
		}
		trees, err := open(entries)
		if err != nil {
			return
		}
		var again []client.TreeEntry
		for _, list := range Encode(entries) {
			some, err := Decode(list)
			if err != nil {
				t.Fatal(err)
			}
			again = slices.Concat(again, some)
		}
		before, _ := json.Marshal(entries)
		if after, _ := json.Marshal(again); !bytes.Equal(before, after) {
			t.Errorf("%s came back as %s", before, after)
		}
		for _, e := range entries {
			name := strings.TrimPrefix(e.Path, "salt/")
			for _, path := range []string{name, name + "/secret.sls", name + "/pillar/secret.sls"} {
				if file, found := trees.States.Env("base").Lookup(path); !fs.ValidPath(e.Path) || found && !strings.HasPrefix(file.Origin(), "salt/") {
					t.Errorf("%s is served from outside the root", path)
				}
			}
		}
	})
}

// FuzzCheck wants every path of an accepted manifest to be within the tree, and no layout to upset Open.
func FuzzCheck(f *testing.F) {
	f.Add([]byte(`{"file_roots": [{"name": "__env__", "roots": ["envs/__env__/salt"]}], "link_roots": ["envs"], "policy": "policy.yaml"}`))
	f.Add([]byte(`{"pillar_roots": [{"name": "base", "roots": [".", "../x"]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var l client.Layout
		if json.Unmarshal(text, &l) != nil || Check(client.Manifest{Layout: l, Lists: []string{Hash(nil)}}) != nil {
			return
		}
		for _, dir := range slices.Concat(Folders(l.FileRoots), Folders(l.PillarRoots), l.LinkRoots) {
			if !fs.ValidPath(dir) {
				t.Errorf("the root %q was accepted", dir)
			}
		}
		_, _ = Open(l, []client.TreeEntry{{Path: "envs/dev/salt/x"}, {Path: "envs/link", Link: "dev"}, {Path: "policy.yaml"}}, unread)
	})
}
