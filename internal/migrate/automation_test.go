package migrate

import (
	"strings"
	"testing"
)

func TestReactorsAndTheScheduleAreCarried(t *testing.T) {
	t.Parallel()
	s := newSite(t, `reactor:
  - 'salt/minion/*/start': ROOT/reactor/start.sls
  - not a rule
schedule:
  splay: 30
  fetch: {function: fileserver.update, minutes: 5, jid_include: True}
  present: {function: manage.present, job_kwargs: {show_ip: True}, when: [Monday 5:00pm], splay: 1}
`, map[string]string{"reactor/start.sls": "a:\n  local.state.apply:\n    - tgt: {{ data['id'] }}\n"})
	s.run("has an entry that is not one tag")
	config := s.open().Config()
	if files := config.Reactor.Files("salt/minion/web01/start"); len(files) != 1 || files[0] != s.root+"/reactor/start.sls" {
		t.Errorf("a start has the files %q", files)
	}
	if jobs := config.Schedule; len(jobs) != 2 || jobs[0].Timing != "every 5m0s" || jobs[1].Kwargs.Get("show_ip") != true {
		t.Errorf("the schedule is carried as %s", s.text())
	}
	if text := s.text(); !strings.Contains(text, "splay = 30") || strings.Contains(text, "python") {
		t.Errorf("the configuration is %s", text)
	}
}

func TestAutomationThatWouldFailIsABlocker(t *testing.T) {
	t.Parallel()
	s := newSite(t, `reactor: ROOT/reactors.yaml
schedule: {bounded: {function: manage.up, hours: 1, until: '2030-01-01'}}
`, map[string]string{"reactors.yaml": "- a: [ROOT/caller.sls]", "caller.sls": "a: {caller.test.ping: []}"})
	said := reasons(s.wantBlocked("schedule.bounded", "automation").Blockers)
	if !strings.Contains(said, `unknown key "until"`) || !strings.Contains(said, "minion's own reactor") {
		t.Error(said)
	}
}

func TestAutomationThatNeedsPythonTurnsItOn(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{
		"schedule: {a: {function: state.orchestrate, days: 1}}", "event_return: rawfile_json", "reactor: [a: ROOT/py.sls]", "reactor: [a: ROOT/orch.sls]",
	} {
		s := newSite(t, settings, map[string]string{"py.sls": "#!py\n", "orch.sls": "a: runner.state.orchestrate"})
		if _, err := Import(t.Context(), s.Options); err != nil {
			t.Fatalf("%s: %v", settings, err)
		}
		s.wantLines(`python = "host"`)
	}
}
