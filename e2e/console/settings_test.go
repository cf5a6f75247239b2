//go:build e2e

package console

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"strait/internal/lab"
)

func TestSettingsAreChangedAndTheirSecretsNeverShown(t *testing.T) {
	gitServer := httptest.NewTLSServer(lab.GitRefs("hunter2"))
	defer gitServer.Close()
	remote := func(path, keys string) string {
		return fmt.Sprintf(`[{ url = "%s/%s", ssl_verify = false, user = "deploy", %s }]`, gitServer.URL, path, keys)
	}
	c := openOwn(t, fmt.Sprintf("auto_accept = true\nmax_minions = 1500\negress = [%q]\n", gitServer.Listener.Addr()), nil)
	c.visit("settings", "Settings")
	c.see("tr", "auto_accept", "Pinned by the host")
	c.seeNo("#edit-auto_accept")
	c.see(".limits", "max_minions", "1,500")

	c.tabTo("#add", keyEnter)
	c.fill("#value", `["/srv/states.git"]`)
	c.click("dialog .primary")
	c.see("dialog", "only the host can name a path")
	c.fill("#value", remote("<b>r</b>.git", `password = "hunter2"`))
	c.click("dialog .primary")
	c.see("tr", "gitfs_remotes", "<b>r</b>.git", `password = "(hidden)"`)
	c.seeNo("body", "hunter2")
	c.wantFits("settings")

	c.tabTo("#edit-gitfs_remotes", keyEnter)
	c.fill("#value", remote("other.git", `password = "(hidden)"`))
	c.click("dialog .primary")
	c.see("dialog", "give the secret again")
	c.fill("#value", remote("<b>r</b>.git", `root = "salt", password = "(hidden)"`))
	c.click("dialog .primary")
	c.see("tr", "gitfs_remotes", `root = "salt"`)

	c.click("#unset-gitfs_remotes")
	c.click("dialog .primary")
	c.seeNo("#edit-gitfs_remotes")

	c.becomeUser("watcher", `["@jobs"]`)
	c.see("#to-jobs")
	c.seeNo("#to-settings")
}
