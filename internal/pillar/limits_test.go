package pillar

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/sls"
	"strait/internal/tree"
)

// manyFiles returns a tree in which "few" gets two files made from format, and "all" gets n.
func manyFiles(n int, format string) map[string]string {
	files := map[string]string{"top.sls": "base: {few: [f.0, f.1], all: ['f.*']}"}
	for i := range n {
		files[fmt.Sprintf("f/%d.sls", i)] = fmt.Sprintf(format, i)
	}
	return files
}

func TestFilesShareOneBudgetOfData(t *testing.T) {
	files := manyFiles(20, "k%d: {{ 'x' * 100000 }}")
	files["top.sls"] = "base: {few: [f.0, f.1], all: ['f.*'], copies: [copies]}"
	files["copies.sls"] = "include:\n{% for n in range(20) %}- f.0: {key: k{{ n }}}\n{% endfor %}"
	f := setup(t, `render_max_bytes = "1MiB"`, files)
	for range 2 { // fresh, and remembered
		_, err := f.compile(as("few"))
		check(t, err)
		f.fails(as("all"), "f/18.sls: limit exceeded: with those before it, this file gives more than 1048576 bytes")
		f.fails(as("copies"), "copies.sls:2: limit exceeded")
	}
}

func TestFilesShareOneBudgetOfTime(t *testing.T) {
	f := setup(t, `render_timeout = "50ms"`, manyFiles(500, "{%% for _ in range(99999) %%}{%% endfor %%}k%d: 1"))
	_, err := f.compile(as("all"))
	if failures, _ := errors.AsType[Failures](err); len(failures) != 1 || !errors.Is(err, sls.ErrLimit) {
		t.Errorf("got %.300v", err)
	}
}

func TestVanishedRootOutlivesARestart(t *testing.T) {
	f := setup(t, `pillar_roots = {base = ["p"]}`, map[string]string{"p/top.sls": "base: {'*': [a]}", "p/a.sls": "k: 1"})
	f.gives(as("web01"), "{'k': 1}")
	root := filepath.Join(f.dir, "p")
	check(t, os.RemoveAll(root))

	options := f.opts
	options.Source = tree.Watch(map[string][]string{"base": {root}}, zap.NewNop())
	defer options.Source.Close()
	restarted, err := New(Config{}, options)
	check(t, err)
	if _, err := restarted.Compile(t.Context(), as("web01")); err == nil || !strings.Contains(err.Error(), "has vanished") {
		t.Errorf("got %v", err)
	}
}
