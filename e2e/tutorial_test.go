//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"strait/internal/lab"
)

// tutorialStep matches a block of commands and, if the page shows it, the block of their output.
var tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// tutorialShell makes each step start in the folder, and with the exported variables, that the last one left.
const tutorialShell = `. "$SHELL_STATE"
trap '{ export -p; printf "cd %q\n" "$PWD"; } > "$SHELL_STATE.new"; mv "$SHELL_STATE.new" "$SHELL_STATE"' EXIT
`

// tutorialServers runs a step whose programs stay in the background, and passes SIGTERM on to them.
const tutorialServers = `. "$SHELL_STATE"
%s
trap 'kill $(jobs -p); wait' TERM
echo started
wait
`

// The test changes nothing in the page's commands but their ports.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	page := lab.ReadFile(t, lab.Root(t), "docs/tutorial.md")
	var ports []string
	for _, port := range []string{"3128", "8443", "14506", "24505", "24506"} {
		ports = append(ports, port, strconv.Itoa(lab.FreePort(t)))
	}
	steps := tutorialStep.FindAllStringSubmatch(strings.NewReplacer(ports...).Replace(page), -1)
	if len(steps) == 0 {
		t.Fatal("the tutorial has no commands")
	}

	env := tutorialEnv(t)
	bash := func(script string) *exec.Cmd {
		cmd := exec.Command("bash", "-ec", script)
		cmd.Env = env
		return cmd
	}
	for _, step := range steps {
		commands, want := step[1], step[2]
		switch {
		case strings.HasSuffix(commands, "&\n"):
			startTutorialServers(t, bash(fmt.Sprintf(tutorialServers, commands)))
		case want == "":
			lab.Output(t, bash(tutorialShell+commands))
		default:
			awaitOutput(t, commands, want, func() lab.Result { return lab.Run(t, bash(tutorialShell+commands)) })
		}
	}
}

// tutorialEnv returns the environment of a reader who has installed what the page asks for.
func tutorialEnv(t *testing.T) []string {
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{"state": ""})
	if err := os.Chmod(dir, 0o755); err != nil { // Squid reads its files as another user
		t.Fatal(err)
	}
	salt := lab.Salt(t, lab.Latest, "salt-minion")
	var path []string
	for _, program := range []string{lab.Build(t, "master"), lab.Build(t, "edge"), lab.Build(t, "minion"), salt.Path, lab.Program(t, "squid", "squid")} {
		path = append(path, filepath.Dir(program))
	}
	path = append(path, os.Getenv("PATH"))
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		logs, _ := filepath.Glob(filepath.Join(dir, "*", "*.log"))
		for _, log := range logs {
			t.Logf("%s:\n%s", filepath.Base(log), lab.ReadFile(t, log))
		}
	})
	return append(salt.Env, "PATH="+strings.Join(path, ":"), "TMPDIR="+dir, "SHELL_STATE="+filepath.Join(dir, "state"))
}

// startTutorialServers starts a step that leaves programs running, and waits until the shell has started them all.
func startTutorialServers(t *testing.T, cmd *exec.Cmd) {
	servers := lab.Start(t, cmd)
	servers.WaitFor("started")
	t.Cleanup(func() { servers.Stop() }) // killed, Squid would leave its shared memory behind
}

// awaitOutput repeats a step until it prints what the page shows, as a reader would while a server starts.
// An ellipsis on the page stands for any part of a line.
func awaitOutput(t *testing.T, commands, want string, run func() lab.Result) {
	t.Helper()
	shown := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$")
	var last lab.Result
	lab.Eventually(t, commands+"to print\n"+want, func() bool {
		got := run()
		matches := got.Code == 0 && shown.MatchString(got.Stdout)
		if !matches && got != last {
			t.Logf("%sexited %d, and printed:\n%s%s", commands, got.Code, got.Stdout, got.Stderr)
		}
		last = got
		return matches
	})
}
