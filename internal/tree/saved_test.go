package tree

import (
	"path/filepath"
	"testing"

	"strait/internal/lab"
)

func TestSSHFilesAsPeopleSaveThem(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "content"})
	host, _ := newKey(t, "")
	client, keyFile := newKey(t, "")
	address := repo.serveSSH(host, client)
	hosts := lab.ReadFile(t, knownHostsFile(t, address, host))
	for form, key := range lab.SavedPEM(lab.ReadFile(t, keyFile)) {
		t.Run(form, func(t *testing.T) {
			dir := lab.WriteTree(t, t.TempDir(), map[string]string{"key": key, "hosts": lab.SavedPEM(hosts)[form]})
			g := openRemotes(t, gitOptions(t), `gitfs_remotes = [{url = "ssh://git@%s/r.git", privkey = %q, known_hosts = %q}]`,
				address, filepath.Join(dir, "key"), filepath.Join(dir, "hosts"))
			expect(t, g, map[string]string{"base:f": "content"})
		})
	}
}
