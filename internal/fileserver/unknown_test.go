package fileserver

import (
	"os"
	"testing"

	"strait/internal/lab"
)

func TestALinkOutOfTheRootsIsNeverAbsent(t *testing.T) {
	m := minion("web01")
	x := start(t, roots+"file_ignore_glob = ['venv']", map[string]string{
		"private/f": "secret", "base/app/f": "f", "base/app/key": "-> ../../private/f", "base/app/none": "-> nothing",
		"base/site/more": "-> ../../private", "prod/venv": "-> ../private", "prod/p": "p",
	})
	equal(t, x.lists(m, "base", "app"), "app/f app/key app/none|app||app/none")
	equal(t, x.lists(m, "prod", ""), "p|||")
	x.expect(m, "base", map[string]string{"app/f": "f", "app/none": absent})
	for _, got := range []string{
		x.get(m, "base", "app/key"), x.get(m, "base", "site/more/f"), x.get(m, "base", "site/more/nothing"),
		x.lists(m, "base", ""), x.lists(m, "base", "site/"), x.lists(m, "base", "site/more/sub"),
	} {
		fails(t, got, "outside the roots")
	}
}

func TestADownloadFailsIfItCannotKeepItsVersionOrItsRight(t *testing.T) {
	m := minion("web01")
	x := start(t, roots+"file_buffer_size = 4", map[string]string{"policy.yaml": "{}", "base/f": "old old old", "base/g": "old old old"})
	x.downloads.bytes = maxCopyBytes
	for _, path := range []string{"f", "g"} {
		_, err := x.Read(t.Context(), m, "base", path, 0)
		must(t, err)
	}
	next := func(path string) string {
		if _, err := x.Read(t.Context(), m, "base", path, 4); err != nil {
			return "failed: " + err.Error()
		}
		return "served"
	}
	must(t, os.WriteFile(x.dir+"/base/f", []byte("NEW NEW NEW"), 0o644))
	fails(t, next("f"), "changed while it was being read")
	equal(t, x.get(minion("web02"), "base", "f"), "NEW NEW NEW")
	fails(t, next("f"), "changed while it was being read")

	x.write(map[string]string{"policy.yaml": "files: [{path: g, allow: []}, {path: '**', allow: '*'}]"})
	lab.Eventually(t, "the rule", func() bool { return x.get(minion("web02"), "base", "g") == absent })
	fails(t, next("g"), "has been hidden")
}
