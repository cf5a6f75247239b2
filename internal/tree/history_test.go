package tree

import (
	"os"
	"testing"
)

func TestVanishedRootIsRemembered(t *testing.T) {
	dir, notes := write(t, t.TempDir(), map[string]string{"salt/f": "here"}), t.TempDir()
	start := func() *Source {
		s := watchDirs(t, dir, map[string][]string{"base": {"salt", "never"}})
		s.Remember(notes)
		return s
	}
	await(t, start(), "base", "f", "here")
	must(t, os.Rename(dir+"/salt", dir+"/away"))
	s := start()
	await(t, s, "base", "f", "salt has vanished")
	must(t, os.Rename(dir+"/away", dir+"/salt"))
	await(t, s, "base", "f", "here")
}
