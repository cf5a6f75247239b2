//go:build e2e

package console

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

const releaseSLS = `
check <b>:
  salt.function: [{name: test.ping}, {tgt: 'web*'}]
migrate:
  salt.function: [{name: test.ping}, {tgt: 'db*'}]
restart:
  salt.function: [{name: test.ping}, {tgt: 'web*'}, {require: [{salt: migrate}]}]
{% if pillar.get("wait") %}
await:
  salt.wait_for_event: [{name: release/approved}, {id_list: [anyone]}, {timeout: 600}]
{% endif %}
`

func TestAnOrchestrationIsShownAsStepsAndStopped(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(lab.Salt(t, lab.Latest, "salt-run").Path)+":"+os.Getenv("PATH"))
	c := openOwn(t, "auto_accept = true\npython = \"sandbox\"\nfile_roots = { base = [\"salt\"] }", map[string]string{"salt/release.sls": releaseSLS})
	c.startAgent("web01", nil)
	c.awaitPing("web01")
	start := func(args ...string) {
		jid := strings.TrimSpace(c.master(append([]string{"runner", "--async", "state.orchestrate", "release"}, args...)...))
		c.goTo("acme/jobs/" + jid)
	}

	start("pillar={wait: true}")
	c.see("[role=status]", "It is running on the master.")
	c.seeTexts(".step strong", "check <b>|migrate|restart|await")
	c.seeTexts(".step .status", "Changed|Failed|Failed|Running")
	c.see(".step", "restart", "One or more requisite failed: release.migrate")
	c.click("#stop")
	c.see("dialog", "Stop this runner?")
	c.click("dialog .primary")
	c.seeTexts(".step .status", "Changed|Failed|Failed|Interrupted")
	c.see(".outcome", "the job was stopped by "+operator)
	c.seeNo("#stop")

	start()
	c.see("[role=status]", "It has ended.")
	c.see(".outcome", "No minions responded")
	c.wantFits("steps")
	c.click(".step .jobs a")
	c.see("h1", "test.ping")
	c.see(".outcome", "web01", "Succeeded")
}
