package cli

import (
	"strings"
	"testing"
)

func TestATablesDifferenceShowsNoSecret(t *testing.T) {
	lines, err := tableDifference(`
pillar_roots = { base = ["a"], prod = ["b"] }
gitfs_remotes = ["https://deploy:hunter2@git.test/a.git", { url = "https://git.test/b.git?key=hunter2", password = "hunter2" }]
`, `
pillar_roots = { prod = ["b"], base = ["a"] }
[[gitfs_remotes]]
url = "git@git.test:c.git"
passphrase = "hunter2"
`)
	const want = `- gitfs_remotes = ["https://(hidden)@git.test/a.git", {"password" = (hidden), "url" = "https://git.test/b.git?(hidden)"}]
+ gitfs_remotes = [{"passphrase" = (hidden), "url" = "git@git.test:c.git"}]
- pillar_roots (order) = ["base", "prod"]
+ pillar_roots (order) = ["prod", "base"]`
	if got := strings.Join(lines, "\n"); got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
}
