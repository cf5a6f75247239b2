//go:build e2e

package console

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
)

func TestALateReturnReplacesNoAnswer(t *testing.T) {
	c := openOwn(t, "auto_accept = true\ntimeout = \"1s\"\ngather_job_timeout = \"1s\"\n", nil)
	paused := c.startAgent("paused", nil)
	c.startAgent("awake", nil)
	c.awaitPing("paused")
	c.awaitPing("awake")
	paused.Signal(syscall.SIGSTOP)
	lab.Run(t, c.command("run", "*", "test.echo", "hello")) // which gives up on the minion sooner than a job that nobody waits for
	c.goTo("acme/jobs?fun=test.echo")
	c.click("td a")
	c.see(".outcome", "paused", "No answer")
	c.see(".outcome", "awake", "Succeeded")

	// The refresh that brings the return must leave an open row, the focus and a selection as they are.
	c.tabTo("#outcome-awake", keyEnter)
	c.see(".result pre", "hello")
	c.eval(`getSelection().selectAllChildren(document.querySelector("h1"))`)
	paused.Signal(syscall.SIGCONT)
	c.see(".outcome", "paused", "Succeeded")
	c.seeNo("main", "No answer")
	const state = `[document.activeElement.id, document.activeElement.parentElement.open, getSelection().toString().trim()]`
	if got, want := c.eval(state), "outcome-awake,true,test.echo hello"; got != want {
		t.Errorf("the focus, its row and the selection are %q, want %q", got, want)
	}
}

func TestLongOutputShowsItsEndAndCanBeDownloaded(t *testing.T) {
	c := openShared(t)
	c.runJob("web01", "cmd.run", `'seq 200000; exit 3'`)
	c.see(".outcome summary", "Failed", "exit code 3")
	c.see(".result", "too long to show", "770.4 KiB are left out")
	c.see("pre.end", "199999\n200000")
	c.wantFits("job-long-output")

	c.tabTo(".callout a", keyEnter)
	var want strings.Builder
	for i := range 200000 {
		fmt.Fprintln(&want, i+1)
	}
	saved := filepath.Join(c.Downloads, c.jid()+"-web01.txt")
	lab.Eventually(t, "the whole output in "+saved, func() bool {
		got, _ := os.ReadFile(saved)
		return string(got)+"\n" == want.String()
	})
}

func TestAFailedStateShowsItsErrorsAsLines(t *testing.T) {
	c := openShared(t)
	c.needStock()
	c.write(map[string]string{"noisy.sh": `seq 100000; printf '\033[31mno space\033[0m\n\tleft on "device" \n' >&2; exit 2`})
	c.runJob("stock", "state.single", fmt.Sprintf("cmd.run name='sh %s/noisy.sh'", c.Dir))
	c.seeTexts(".block figcaption", "stderr|stdout")
	c.seeTexts(".block:first-of-type pre", "no space\n\tleft on \"device\"")
	c.see(".state", "too long to show", "100000", "retcode: 2")
	c.wantFits("job-failed-state")

	c.runJob("stock", "cmd.run", `'echo sorry; exit 42'`)
	c.see(".outcome summary", "exit code 42", "sorry")
}

func TestARunnerIsStoppedFromItsPage(t *testing.T) {
	c := openOwn(t, "auto_accept = true\n", nil)
	paused := c.startAgent("paused", nil)
	c.awaitPing("paused")
	paused.Signal(syscall.SIGSTOP)
	defer paused.Signal(syscall.SIGCONT)
	c.master("runner", "--async", "manage.up", "timeout=600")
	c.goTo("acme/jobs?fun=*manage.up")
	c.click("td a")
	c.see(".heading", "manage.up timeout=600", "On the master")
	c.seeNo("#again")
	c.tabTo("#stop", keyEnter)
	c.tabTo("dialog .primary", keyEnter)
	c.see(".progress", "It has ended")

	c.visit("audit", "Audit log")
	c.fill("#action", "job.stop"+keyEnter)
	c.see("tr", "job.stop")
	c.seeNo("td.wide code") // the job's arguments would read as the stop's
}
