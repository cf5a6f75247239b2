//go:build unix

package upload

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/pushed/manifest"
)

func mustRead(t *testing.T, files map[string]string) *Folder {
	t.Helper()
	f, err := Read(lab.WriteTree(t, t.TempDir(), files))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func pathsIn(f *Folder) (paths []string) {
	for _, hash := range f.Manifest.Lists {
		entries, _ := manifest.Decode(f.lists[hash])
		for _, e := range entries {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

func TestWhatGitIgnoresIsServedOnlyIfThatIsMeant(t *testing.T) {
	for how, ignore := range lab.Saved("# secrets\n\n*.key\n!public.key\n/infra/salt/tmp/**\n!/infra/salt/tmp/keep\nvendor/\n") {
		dir := filepath.Join(lab.WriteTree(t, t.TempDir(), map[string]string{
			".git/config": "", ".gitignore": ignore, "infra/pillar/db.key": "", "infra/vendor/x.sls": "",
			"infra/salt/a/.gitignore": ".env", "infra/salt/a/.env": "", "infra/salt/b/.env": "", "infra/salt/db.key": "",
			"infra/salt/public.key": "", "infra/salt/tmp/keep": "", "infra/salt/tmp/x": "",
			"infra/salt/sub/.git": "", "infra/salt/sub/own.key": "",
		}), "infra")
		read := func(line string) (*Folder, error) {
			return Read(lab.WriteTree(t, dir, map[string]string{"strait.toml": line + "\nfile_roots.base = ['salt', 'vendor']"}))
		}
		for line, want := range map[string]string{
			"": `["salt/a/.env" "salt/db.key" "salt/tmp/x"];`, "gitignored = 'yes'": "strait.toml:1: gitignored must be",
		} {
			if _, err := read(line); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", how, err, want)
			}
		}
		const rest = "pillar/db.key salt/a/.gitignore salt/b/.env salt/public.key salt/sub/own.key salt/tmp/keep vendor/x.sls"
		for choice, want := range map[string]string{"skip": rest, "send": rest + " salt/a/.env salt/db.key salt/tmp/x"} {
			f, err := read("gitignored = '" + choice + "'")
			if err != nil {
				t.Fatal(err)
			}
			if got := pathsIn(f); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) {
				t.Errorf("%s, %s: got %q", how, choice, got)
			}
		}
	}
}

func TestOnlyRootsAndThePolicyAreRead(t *testing.T) {
	f := mustRead(t, map[string]string{
		"salt/top.sls": "", "salt/formula/.git/config": "", "salt/formula/.hidden": "", "pillar/top.sls": "", ".env": "",
		"policy.yaml": "{% import_yaml 'lists/pci.yaml' as pci %}groups: {pci: {{ pci }}}", "lists/pci.yaml": "[a]", "lists/other.yaml": "",
	})
	paths := pathsIn(f)
	if want := []string{"lists/pci.yaml", "pillar/top.sls", "policy.yaml", "salt/formula/.hidden", "salt/top.sls"}; !slices.Equal(paths, want) {
		t.Errorf("got %q, want %q", paths, want)
	}
}

func TestALayoutReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []client.Environment{{Name: "prod", Roots: []string{"b", "a"}}, {Name: "base", Roots: []string{"a"}}}
	for how, text := range lab.Saved("[file_roots]\nprod = ['b/', './a']\nbase = ['a']\n") {
		if got := mustRead(t, map[string]string{"strait.toml": text, "a/x": "", "b/x": ""}).Manifest.Layout.FileRoots; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v", how, got)
		}
	}
}

func TestWhatCannotBePushedIsRefusedByName(t *testing.T) {
	write := func(name, text string) func(string) error {
		return func(dir string) error { lab.WriteTree(t, dir, map[string]string{name: text}); return nil }
	}
	link := func(name, to string) func(string) error {
		return func(dir string) error { return os.Symlink(to, filepath.Join(dir, name)) }
	}
	for want, spoil := range map[string]func(dir string) error{
		"salt/pipe is a device, a pipe":       func(dir string) error { return syscall.Mkfifo(dir+"/salt/pipe", 0o600) },
		"strait.toml is not a file":           func(dir string) error { return syscall.Mkfifo(dir+"/strait.toml", 0o600) },
		"salt/top.sls is larger than":         func(dir string) error { return os.Truncate(dir+"/salt/top.sls", manifest.MaxFileSize+1) },
		"salt/out is a link to ../../outside": link("salt/out", "../../outside"),
		"the root pillar":                     link("pillar", "../outside"),
		"the policy's file policy.yaml":       link("policy.yaml", "../outside/policy.yaml"),
		`"../outside" leads out`:              write("strait.toml", "file_roots.base = ['../outside']"),
		"the root states":                     write("strait.toml", "file_roots.base = ['states']"),
		"file_root":                           write("strait.toml", "file_root.base = ['salt']"),
		"policy.yml would not be in force":    write("policy.yml", ""),
		"Pillar would be left out":            write("Pillar/top.sls", ""),
		"not a clean path in UTF-8":           write("salt/caf\xe9", ""),
	} {
		dir := filepath.Join(lab.WriteTree(t, t.TempDir(), map[string]string{"infra/salt/top.sls": "", "outside/policy.yaml": ""}), "infra")
		if err := spoil(dir); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyTheContentThatWasReadIsSent(t *testing.T) {
	f := mustRead(t, map[string]string{"salt/motd": "one", ".env": "private"})
	lab.WriteTree(t, f.dir, map[string]string{"salt/motd": "two"})
	for content, want := range map[string]string{"one": "salt/motd changed", "private": "not in the push"} {
		err := f.send(t.Context(), nil, []string{manifest.Hash([]byte(content))}, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
