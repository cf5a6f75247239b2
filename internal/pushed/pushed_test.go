package pushed

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/pushed/manifest"
	"strait/internal/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A fixture is one tenant's library, in a sealed SQLite database.
type fixture struct {
	*Library
	t     *testing.T
	dir   string
	store *store.Store
	quota config.Size
	sent  int // blobs
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, dir: lab.WriteTree(t, t.TempDir(), map[string]string{"key": strings.Repeat("k", 64)}), quota: 1 << 30}
	f.store = must(store.Open(t.Context(), filepath.Join(f.dir, "strait.db"), zap.NewNop()))
	t.Cleanup(func() { f.check(f.store.Close()) })
	f.check(f.store.UseKeyFile(t.Context(), filepath.Join(f.dir, "key")))
	return f.as("acme")
}

// as returns a tenant's library with nothing in memory, as another node has it.
func (f *fixture) as(tenant string) *fixture {
	other := *f
	other.Library, other.sent = New(f.t.Context(), f.store.Tenant(tenant), zap.NewNop()), 0
	f.check(other.rows.Ensure(f.t.Context()))
	return &other
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) wantError(err error, text string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func (f *fixture) want(what string, got, want any) {
	f.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) served() *Tree { return must(f.Served(f.t.Context(), nil)) }
func (f *fixture) stored() int64 { return must(f.rows.StoredBytes(f.t.Context())) }

// describe returns the manifest of files of one blob each, and all its blobs by hash.
func describe(files map[string]string, edit func(*client.TreeEntry)) (client.Manifest, map[string][]byte) {
	m, blobs := client.Manifest{Layout: client.Layout{FileRoots: []client.Environment{{Name: "base", Roots: []string{"."}}}}}, map[string][]byte{}
	var entries []client.TreeEntry
	for _, path := range slices.Sorted(maps.Keys(files)) {
		hash := manifest.Hash([]byte(files[path]))
		blobs[hash] = []byte(files[path])
		entries = append(entries, client.TreeEntry{Path: path, Size: int64(len(files[path])), Blobs: []string{hash}})
	}
	if edit != nil {
		edit(&entries[0])
	}
	for _, list := range manifest.Encode(entries) {
		blobs[manifest.Hash(list)], m.Lists = list, append(m.Lists, manifest.Hash(list))
	}
	return m, blobs
}

// stage sends what is missing, as the command does.
func (f *fixture) stage(m client.Manifest, blobs map[string][]byte) (*Tree, error) {
	for {
		missing, err := f.Missing(f.t.Context(), f.served(), m, f.quota)
		if err != nil {
			return nil, err
		} else if len(missing) == 0 {
			return f.Stage(f.t.Context(), f.served(), m)
		}
		var some [][]byte
		for _, hash := range missing[:min(len(missing), maxPutBlobs)] {
			some, f.sent = append(some, blobs[hash]), f.sent+1
		}
		if err := f.Put(f.t.Context(), some, f.quota); err != nil {
			return nil, err
		}
	}
}

func motd(text string) (client.Manifest, map[string][]byte) {
	return describe(map[string]string{"motd": text, "same": "in every push"}, nil)
}

func (f *fixture) push(m client.Manifest, blobs map[string][]byte) {
	f.t.Helper()
	must(f.Commit(f.t.Context(), f.served(), must(f.stage(m, blobs))))
}

func read(t *Tree, path string) string { return string(must(must(t.Lookup(path)).Bytes())) }

func (f *fixture) numbers() (numbers []int64) {
	for _, push := range must(f.List(f.t.Context())) {
		numbers = append(numbers, push.Number)
	}
	return numbers
}

func TestOneChangedFileSendsTwoBlobsAndKeepsTheOthersRenders(t *testing.T) {
	f, files := newFixture(t), map[string]string{}
	for i := range 1100 {
		files[fmt.Sprintf("d%d/f%d", i%10, i)] = fmt.Sprint(i)
	}
	f.push(describe(files, nil))
	before := must(f.served().Lookup("d1/f1"))
	f.sent, files["d5/f5"] = 0, "changed"
	f.push(describe(files, nil))
	f.want("the blobs sent", f.sent, 2)
	f.want("an unchanged file's being the same value", must(f.served().Lookup("d1/f1")) == before, true)
	f.want("the file on another node", read(f.as("acme").served(), "d5/f5"), "changed")
}

func TestTheDatabaseShowsNeitherContentNorNamesNorHashes(t *testing.T) {
	f := newFixture(t)
	f.push(describe(map[string]string{"secret-name": "secret-content"}, nil))
	var all []byte
	for _, path := range must(filepath.Glob(filepath.Join(f.dir, "strait.db*"))) {
		all = append(all, must(os.ReadFile(path))...)
	}
	for _, text := range []string{"tree.push", "secret-", manifest.Hash([]byte("secret-content"))} {
		f.want("the database's having "+text, bytes.Contains(all, []byte(text)), text == "tree.push")
	}
}

func TestATenantCannotUseAnothersBlobs(t *testing.T) {
	f := newFixture(t)
	m, blobs := motd("acme's")
	f.push(m, blobs)
	globex := f.as("globex")
	_, err := globex.Stage(t.Context(), nil, m)
	f.wantError(err, "lacks 1 of")
	f.check(globex.Put(t.Context(), [][]byte{blobs[m.Lists[0]]}, f.quota))
	_, err = globex.Stage(t.Context(), nil, m)
	f.wantError(err, "lacks 2 of")
}

func TestTheMasterChecksWhatTheCommandWouldHave(t *testing.T) {
	f := newFixture(t)
	for want, edit := range map[string]func(*client.TreeEntry){
		`"../motd" leads out`:          func(e *client.TreeEntry) { e.Path = "../motd" },
		"motd is a link to /elsewhere": func(e *client.TreeEntry) { *e = client.TreeEntry{Path: "motd", Link: "/elsewhere"} },
		"motd does not have the size":  func(e *client.TreeEntry) { e.Size++ },
	} {
		_, err := f.stage(describe(map[string]string{"motd": "hello"}, edit))
		f.wantError(err, want)
	}
	f.wantError(f.Put(t.Context(), [][]byte{make([]byte, manifest.BlobSize+1)}, f.quota), "a blob has from")
	f.wantError(f.Put(t.Context(), slices.Repeat([][]byte{{1}}, maxPutBlobs+1), f.quota), "at once")
}

func TestOfTwoPushesAtOnceTheLaterIsRefused(t *testing.T) {
	f := newFixture(t)
	f.push(motd("one"))
	other := f.as("acme")
	served, late := other.served(), must(other.stage(motd("late")))
	f.want("what is served before a commit", read(f.served(), "motd"), "one")
	f.push(motd("early"))
	_, err := other.Commit(t.Context(), served, late)
	f.wantError(err, "meanwhile")
	_, err = other.Rollback(t.Context(), served, nil, "ann")
	f.wantError(err, "meanwhile")
	f.want("what is served", []any{read(other.served(), "motd"), f.numbers()}, "[early [2 1]]")
}

func TestAnInterruptedPushChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.push(motd("one"))
	m, blobs := motd("two")
	wantUnchanged := func(when string) {
		f.want("what is served "+when, read(f.as("acme").served(), "motd"), "one")
		f.want("the pushes "+when, f.numbers(), []int64{1})
	}
	f.check(f.Put(t.Context(), [][]byte{blobs[m.Lists[0]]}, f.quota))
	wantUnchanged("after a part of the blobs")
	must(f.stage(m, blobs))
	wantUnchanged("before the commit")
	f.push(m, blobs)
	f.want("what is served after another try", read(f.as("acme").served(), "motd"), "two")
}

func TestAPushWhoseBlobsHaveGoneIsRefused(t *testing.T) {
	f := newFixture(t)
	f.push(motd("one"))
	next := must(f.stage(motd("two")))
	f.check(f.Expire(t.Context(), time.Now().Add(keepUnused+time.Minute)))
	_, err := f.Commit(t.Context(), f.served(), next)
	f.wantError(err, "push again")
	f.push(motd("two"))
	f.want("what is served", read(f.as("acme").served(), "motd"), "two")
}

func TestOldPushesAndTheirBlobsExpire(t *testing.T) {
	f, now := newFixture(t), time.Now()
	f.push(motd("00"))
	ofOne := f.stored()
	for i := 1; i < keepPushes+5; i++ {
		f.push(motd(fmt.Sprintf("%02d", i)))
	}
	f.want("the pushes kept", len(f.numbers()), keepPushes+1)
	_, err := f.Earlier(t.Context(), f.served(), new(int64(4)))
	f.wantError(err, "has expired")
	must(f.Rollback(t.Context(), f.served(), must(f.Earlier(t.Context(), f.served(), new(int64(5)))), "ann"))

	abandoned, before := must(f.stage(motd("abandoned"))), f.stored()
	f.check(f.Expire(t.Context(), now.Add(keepUnused/2)))
	f.want("the bytes while a push may be under way", f.stored(), before)
	f.check(f.Expire(t.Context(), now.Add(keepFor/2)))
	f.want("a kept push", read(must(f.as("acme").Earlier(t.Context(), f.served(), new(int64(6)))), "motd"), "05")
	if _, err := must(abandoned.Lookup("motd")).Bytes(); !errors.Is(err, errDamaged) {
		t.Errorf("reading a blob that has expired: %v", err)
	}

	f.check(f.Expire(t.Context(), now.Add(2*keepFor)))
	served := f.as("acme").served()
	f.want("what is left", []any{f.numbers(), read(served, "motd"), read(served, "same")}, "[[5] 04 in every push]")
	if left := f.stored(); left < ofOne-10 || left > ofOne+10 { // the text of its time varies
		t.Errorf("%d bytes are counted for one push, which took %d at first", left, ofOne)
	}
}

func TestAPushThatDoesNotFitSendsNoFileAndPruningMakesRoom(t *testing.T) {
	f := newFixture(t)
	f.quota = 100_000
	f.push(motd(strings.Repeat("a", 40_000)))
	f.push(motd(strings.Repeat("b", 40_000)))
	before := f.stored()
	_, err := f.stage(describe(map[string]string{"a": strings.Repeat("c", 8_000), "b": strings.Repeat("d", 8_500)}, nil))
	f.wantError(err, "max_stored_bytes")
	f.want("that only the list was stored", f.stored()-before < 1000, true)
	f.wantError(f.Put(t.Context(), [][]byte{make([]byte, 20_000)}, f.quota), "max_stored_bytes")

	f.want("that the first push is freed", must(f.Prune(t.Context(), "ann")) > 40_000, true)
	f.want("what is left", []any{f.numbers(), len(read(f.as("acme").served(), "motd"))}, "[[2] 40000]")
	f.push(motd(strings.Repeat("e", 40_000)))
}
