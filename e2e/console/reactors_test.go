//go:build e2e

package console

import "testing"

func TestReactorsAndSchedulesShowTheirLastRunsAndErrors(t *testing.T) {
	c := openOwn(t, `file_roots = { base = ["salt"] }
auto_accept = true
reactor = [{ "salt/minion/*/start" = ["salt://reactor/start.sls"] }, { "deploy/*" = ["salt://reactor/deploy.sls"] }]
schedule.presence = { function = "manage.present", hours = 1 }
schedule.nightly = { function = "fileserver.update", cron = "0 3 * * *", timezone = "Europe/Berlin" }
`, map[string]string{
		"salt/reactor/start.sls":  "ping:\n  local.test.ping:\n    - tgt: {{ data['id'] }}\n",
		"salt/reactor/deploy.sls": "deploy:\n  local.test.ping:\n    - tgt: {{ data['host'] }}\n",
	})
	c.visit("reactors", "Reactors")
	c.see("tr", "start.sls", "salt/minion/*/start", "Never")
	c.see("tr", "presence", "every 1h0m0s", "succeeded", "1 run")
	c.see("tr", "nightly", "cron 0 3 * * * (Europe/Berlin)", "next in", "Never")

	c.startAgent("web01", nil)
	c.master("runner", "--tenant", "acme", "event.send", "deploy/app", "{host: <b>web09</b>}")
	c.see("tr", "start.sls", "succeeded")
	c.see("tr", "deploy.sls", "1 error", "no minion matches the glob target <b>web09</b>", "deploy/app")
	c.wantFits("reactors")
	c.click("tr a")
	c.see("main", "test.ping", "web01")

	c.becomeUser("watcher", `["@jobs"]`)
	c.see("#to-jobs")
	c.seeNo("#to-reactors")
}
