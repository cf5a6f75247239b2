//go:build e2e

package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
)

func TestTreesShowTheirSourcesAndRollBackByKeyboard(t *testing.T) {
	gitServer := httptest.NewServer(http.NotFoundHandler())
	defer gitServer.Close()
	c := openOwn(t, fmt.Sprintf("file_roots = { base = [\"salt\"] }\next_pillar = [{ git = [%q] }]\n", gitServer.URL+"/secrets.git"), map[string]string{
		"salt/motd": "from the folder\n", "tree/salt/motd": "one\n",
	})
	c.visit("trees", "Trees")
	c.see("tr", "salt", "States", "served")
	c.see("tr", "secrets.git", "failing", "repository not found")
	c.see("main", "Nothing has been pushed")

	push := func(message string) {
		c.write(map[string]string{"tree/salt/motd": message})
		c.master("tree", "push", "--tenant", "acme", "--force", "-m", message, filepath.Join(c.Dir, "tree"))
	}
	push("Add <b>the</b> motd")
	push("Break the motd")
	c.reload()
	c.see("tr", "push 2", "States, pillar and policy", "served")
	c.see("tr", "Add <b>the</b> motd", "1 file", "Roll back")
	c.wantFits("trees")

	c.tabTo("#serve-1", keyEnter)
	c.see("dialog", "Serve push 1 again?")
	c.keys(keyEnter) // on Cancel
	c.seeNo("dialog")
	c.see("tr", "push 2", "served")
	c.tabTo("#serve-1", keyEnter)
	c.tabTo("dialog .primary", keyEnter)
	c.see("tr", "push 1", "served")
	c.see("tr", "Break the motd", "Serve again")

	c.becomeUser("watcher", `["@jobs"]`)
	c.see("#to-jobs")
	c.seeNo("#to-trees")
	c.becomeUser("deployer", `["@tree"]`)
	c.visit("trees", "Trees")
	c.see("tr", "secrets.git", "check the URL")
	c.seeNo("main", c.Dir)
}
