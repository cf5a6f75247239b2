package pillar

import (
	"errors"
	"fmt"
	"testing"

	"strait/internal/sls"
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
