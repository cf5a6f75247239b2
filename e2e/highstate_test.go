//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

func (s *strait) runner(args ...string) *value.Map {
	s.t.Helper()
	return parseMap(s.t, s.must(append([]string{"runner", "--out=json"}, args...)...), "")
}

// wantHighstate waits for a verdict, since a return is acknowledged, and so recorded, after its job has got it.
func (s *strait) wantHighstate(verdict string, dryRun bool) (last *value.Map) {
	s.t.Helper()
	s.Until(fmt.Sprintf("have the verdict %s, with dry_run %v", verdict, dryRun), func() bool {
		last = s.runner("highstate.last").Map("web01")
		return last.Text("verdict") == verdict && last.Get("dry_run") == dryRun
	})
	return last
}

func TestHighstatesOfStockMinions(t *testing.T) {
	t.Parallel()
	for release, transport := range map[string]string{lab.Oldest: "zeromq", lab.Latest: "tcp"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			motd := fmt.Sprintf("motd:\n  file.managed: [name: %s, contents: hello]\n", filepath.Join(lab.Dir(t), "motd"))
			master := startStrait(t, `[tenant.acme]
default = true
auto_accept = true
presence_interval = "20s"
presence_timeout = "5s"
file_roots = { base = ["salt"] }
`, map[string]string{"salt/top.sls": "base: {'*': [app]}\n", "salt/app.sls": motd, "salt/other.sls": "other: test.fail_without_changes\n"})
			minion := lab.StartMinion(t, lab.MinionOptions{Release: release, ID: "web01", Master: master.Addr, Transport: transport})
			master.awaitPing("acme", "web01")

			master.job("acme", "web01", "state.apply", "other")
			wantValue(t, "the counts after a state file", master.runner("highstate.counts"), `{"failed": 0, "would_change": 0, "changed": 0, "clean": 0, "never_run": 1}`)
			master.job("acme", "web01", "state.apply", "test=True")
			master.wantHighstate("would_change", true)
			master.job("acme", "web01", "state.highstate")
			master.wantHighstate("changed", false)
			minion.Call("state.apply", "test=True")
			master.wantHighstate("clean", true)

			master.write(map[string]string{"salt/app.sls": motd + "{{ no_such_name }}\n"})
			master.must("runner", "fileserver.clear_cache")
			master.job("acme", "web01", "state.apply")
			failure := master.wantHighstate("failed", false).Map("first_failure")
			if failure.Has("state") || !strings.Contains(failure.Text("message"), "'no_such_name' is undefined") {
				t.Errorf("the failure of a file that does not render is %v", failure)
			}

			master.write(map[string]string{"salt/app.sls": motd +
				"check:\n  cmd.run: [name: 'echo no disk on {{ grains.id }} >&2; exit 3']\nafter:\n  test.nop: [require: [cmd: check]]\n"})
			master.must("runner", "fileserver.clear_cache")
			master.job("acme", "web01", "schedule.add", "hourly", "function=state.apply", "seconds=3600", "job_kwargs={queue: false}", "persist=False")
			master.job("acme", "web01", "schedule.run_job", "hourly")
			master.Until("hear of the scheduled highstate", func() bool { return master.runner("highstate.last").Map("web01").Int("failed") == 2 })
			first := master.runner("highstate.failing").List("states")[0].(*value.Map)
			message := first.List("messages")[0].(*value.Map).Text("message")
			if first.Text("state") != "check" || first.Text("sls") != "app" || first.Text("function") != "cmd.run" || !strings.HasSuffix(message, "\nno disk on web01") {
				t.Errorf("the first state that fails is %v", first)
			}
			wantFrozenMinionFound(master, minion)
		})
	}
}

// wantFrozenMinionFound freezes a minion that is connected, and wakes it again.
func wantFrozenMinionFound(master *strait, minion *lab.Minion) {
	master.t.Helper()
	says := func(verdict string) func() bool {
		return func() bool { return strings.HasPrefix(master.must("diagnose", minion.ID), verdict+": ") }
	}
	master.Until("find it connected", says("connected"))
	minion.SignalAll(syscall.SIGSTOP)
	master.Until("find it absent, though nobody asks it", func() bool { return strings.Contains(master.must("runner", "manage.not_present"), minion.ID) })
	if text := master.must("diagnose", minion.ID); !strings.HasPrefix(text, "not responding: ") || !strings.Contains(text, "\nnext step: ") || !strings.Contains(text, "\nlast seen ") {
		master.t.Errorf("the diagnosis of a frozen minion is:\n%s", text)
	}
	minion.SignalAll(syscall.SIGCONT)
	master.Until("find it connected again", says("connected"))
	minion.Kill()
	master.Until("find it gone", says("disconnected"))
}
