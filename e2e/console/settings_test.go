//go:build e2e

package console

import "testing"

func TestSettingsAreChangedAndTheirSecretsNeverShown(t *testing.T) {
	c := openOwn(t, "auto_accept = true\nmax_minions = 1500\negress = ['127.0.0.1:1']\n", nil)
	c.visit("settings", "Settings")
	c.see("tr", "auto_accept", "Pinned by the host")
	c.seeNo("#edit-auto_accept")
	c.see(".limits", "max_minions", "1,500")

	c.tabTo("#add", keyEnter)
	c.fill("#value", `["/srv/states.git"]`)
	c.click("dialog .primary")
	c.see("dialog", "only the host can name a path")
	c.fill("#value", `[{ url = "https://127.0.0.1:1/<b>r</b>.git", user = "deploy", password = "hunter2" }]`)
	c.click("dialog .primary")
	c.see("tr", "gitfs_remotes", "<b>r</b>.git", `password = "(hidden)"`)
	c.seeNo("body", "hunter2")
	c.wantFits("settings")

	c.tabTo("#edit-gitfs_remotes", keyEnter)
	c.fill("#value", `[{ url = "https://127.0.0.1:1/other.git", user = "deploy", password = "(hidden)" }]`)
	c.click("dialog .primary")
	c.see("dialog", "give the secret again")
	c.fill("#value", `[{ url = "https://127.0.0.1:1/<b>r</b>.git", root = "salt", user = "deploy", password = "(hidden)" }]`)
	c.click("dialog .primary")
	c.see("tr", "gitfs_remotes", `root = "salt"`)

	c.click("#unset-gitfs_remotes")
	c.click("dialog .primary")
	c.seeNo("#edit-gitfs_remotes")

	c.becomeUser("watcher", `["@jobs"]`)
	c.see("#to-jobs")
	c.seeNo("#to-settings")
}
