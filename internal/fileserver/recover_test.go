package fileserver

import (
	"errors"
	"slices"
	"testing"

	"strait/internal/tree"
)

// failsOnce is a source that has recovered by its second use.
type failsOnce struct {
	tree.Follower
	err error
}

func (f *failsOnce) Current() (*tree.Snapshot, error) {
	if err := f.err; err != nil {
		f.err = nil
		return nil, err
	}
	return f.Follower.Current()
}

func TestATreeThatRecoversDuringARequestHidesNoFile(t *testing.T) {
	t.Parallel()
	const own = "hosts/web1/key"
	x := start(t, roots, map[string]string{
		"policy.yaml": "files:\n- {path: 'hosts/{id}/**', allow: '*'}\n- {path: 'hosts/**', allow: []}\n" + openAll,
		"base/" + own: "secret", "base/motd": "hello", "prod/motd": "hello",
	})
	gone := errors.New("the root does not exist")
	source := &failsOnce{Follower: x.trees[0].source, err: gone}
	x.trees[0].source = source
	if paths, err := x.List(t.Context(), minion("web1"), Files, "base", ""); !errors.Is(err, gone) {
		t.Errorf("the list is %v, %v", paths, err)
	}
	source.err = gone
	if _, err := x.Hash(t.Context(), minion("web1"), "base", own); !errors.Is(err, gone) {
		t.Errorf("the hash gives %v", err)
	}
	if paths, err := x.List(t.Context(), minion("web1"), Files, "base", ""); !slices.Contains(paths, own) {
		t.Errorf("afterwards, the list is %v, %v", paths, err)
	}
}
