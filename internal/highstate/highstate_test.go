package highstate

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"strait/internal/value"
	"strait/internal/yaml"
)

func TestWhatCountsAsAHighstate(t *testing.T) {
	const (
		clean   = `{'test_|-a_|-a_|-nop': {result: true, changes: {}}}`
		changed = `{'test_|-a_|-a_|-nop': {result: true, changes: {x: 1}}}`
		pending = `{'test_|-a_|-a_|-nop': {result: null, changes: {}}}`
	)
	for load, want := range map[string]Verdict{
		`fun: state.apply, return: ` + clean:                                                   Clean,
		`fun: state.apply, return: {}`:                                                         Clean, // terse
		`fun: state.apply, return: ` + changed:                                                 Changed,
		`fun: state.apply, return: ` + pending:                                                 WouldChange,
		`fun: state.apply, fun_args: [test=True], return: ` + changed:                          WouldChange,
		`fun: state.apply, fun_args: [test=False], return: ` + changed:                         Changed,
		`fun: state.apply, fun_args: [{test: true}], return: ` + changed:                       WouldChange,
		`fun: state.apply, fun_args: [{__kwarg__: true, mods: null}], return: ` + changed:      Changed,
		`fun: state.highstate, fun_args: [true], return: ` + changed:                           WouldChange,
		`fun: state.test, return: ` + changed:                                                  WouldChange,
		`fun: state.apply, return: ["Rendering SLS 'base:a' failed"]`:                          Failed,
		`fun: state.apply, return: "The minion function caused an exception"`:                  Failed,
		`fun: [test.ping, state.apply], fun_args: [[], []], return: [true, ` + clean + `]`:     Clean,
		`fun: [state.apply, test.ping], return: {test.ping: true, state.apply: ` + clean + `}`: Clean,

		`fun: [state.apply], fun_args: [[web]], return: [` + clean + `]`:                       "",
		`fun: state.apply, fun_args: [web], return: ` + clean:                                  "",
		`fun: state.apply, fun_args: [[web, db]], return: ` + clean:                            "",
		`fun: state.apply, fun_args: [mods=web], return: ` + clean:                             "",
		`fun: state.apply, fun_args: [{mods: web}], return: ` + clean:                          "",
		`fun: state.apply, fun_args: [mock=True], return: ` + clean:                            "",
		`fun: state.sls, return: ` + clean:                                                     "",
		`fun: state.apply, return: "'state.apply' is not available."`:                          "",
		`fun: state.apply, return: ['The function "state.sls" is running as PID 7']`:           "",
		`fun: state.apply, return: {name: It is disabled, result: 'False', comment: Disabled}`: "",
		`fun: state.apply`: "",
	} {
		parsed, err := yaml.Load([]byte("{" + load + "}"))
		if err != nil {
			t.Fatal(err)
		}
		if run, ok := read(parsed.(*value.Map)); ok != (want != "") || ok && run.Verdict != want {
			t.Errorf("%s gives %q and %v, want %q", load, run.Verdict, ok, want)
		}
	}
}

func TestTheFirstFailuresAreKeptAndCut(t *testing.T) {
	states := &value.Map{}
	for i := 2 * maxFailures; i > 0; i-- {
		states.Set(fmt.Sprintf("pkg_|-p%d_|-name_|-installed", i),
			value.MapOf("result", false, "comment", strings.Repeat("é", 5*maxMessage), "__run_num__", int64(i), "__sls__", "web"))
	}
	run, _ := read(value.MapOf("fun", "state.apply", "return", states))
	kept, err := unpackFailures(packFailures(run.Failures))
	if err != nil || run.Failed != 2*maxFailures || len(kept) != maxFailures {
		t.Fatalf("%d failures of %d are kept: %v", len(kept), run.Failed, err)
	}
	if first := kept[0]; first.State != (State{"web", "p1", "pkg.installed"}) || len([]rune(first.Message)) > maxMessage+1 {
		t.Errorf("the first is %.300v", first)
	}
}

func TestAMessageHasNoTerminalCodes(t *testing.T) {
	for stderr, want := range map[string]string{
		"\x1b[31mno such table\x1b[0m":         "It ran\nno such table",
		"\x1b[31mno such table\n\x1b[0m":       "It ran\nno such table",
		"10%\r20%\r\x1b[Kthe disk is full\r\n": "It ran\nthe disk is full",
		"\x1b[0m":                              "It ran",
	} {
		state := value.MapOf("comment", "It \x1b[1mran\x1b[0m", "changes", value.MapOf("stderr", stderr))
		if got := failureOf("cmd_|-a_|-a_|-run", state).Message; got != want {
			t.Errorf("%q gives %q, want %q", stderr, got, want)
		}
	}
}

func TestFailuresAreGrouped(t *testing.T) {
	pkg, service := State{"web", "nginx", "pkg.installed"}, State{"web", "a-service", "service.running"}
	all := tally{states: map[State]*stateTally{}}
	all.add("db", []Failure{{State{}, "db has no pillar"}})
	all.add("web1", []Failure{{pkg, "no disk on web1 for web10"}, {pkg, "no disk on web1 for web10"}, {service, "requisite"}})
	all.add("web2", []Failure{{pkg, "no disk on web2 for web10"}, {service, "requisite"}})
	all.add("web3", []Failure{{pkg, "404 for web3"}, {service, "requisite"}})
	want := Report{Total: 3, States: []FailingState{
		{State: pkg, Minions: 3, Messages: []Message{{"no disk on <minion> for web10", 2, []string{"web1", "web2"}}, {"404 for web3", 1, []string{"web3"}}}},
		{State: service, Minions: 3, Messages: []Message{{"requisite", 3, []string{"web1", "web2", "web3"}}}},
	}}
	if got := all.report(2); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}

	for i := range maxGroups {
		all.add(fmt.Sprint("x", i), []Failure{{pkg, fmt.Sprint("pid ", i)}})
	}
	if got := all.report(1); !got.Partial || got.States[0].Minions != maxGroups+3 || len(got.States[0].Messages) != shownMessages {
		t.Errorf("with more messages than the limit, the report is %+v", got)
	}
}
