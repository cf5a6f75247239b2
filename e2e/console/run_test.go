//go:build e2e

package console

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"strait/internal/lab"
)

// wantForm fails unless the Run form holds a target, a function and arguments.
func (c *console) wantForm(target, fun, args string) {
	c.t.Helper()
	c.see("h1", "Run a job")
	if got, want := [3]string{c.value("#tgt"), c.value("#fun"), c.value("#args")}, [3]string{target, fun, args}; got != want {
		c.t.Errorf("the form has %q, want %q", got, want)
	}
}

// paste puts text into a field at once, as typing it would take long, or press Enter.
func (c *console) paste(selector, text string) {
	c.t.Helper()
	c.click(selector)
	c.devTools("Input.insertText", map[string]any{"text": text})
}

// jid returns the id of the job whose page is shown.
func (c *console) jid() string {
	c.t.Helper()
	c.see(".progress")
	return c.eval(`location.hash.match(/\d{20}/)[0]`)
}

func TestADryRunIsRepeatedDryAndLeadsToTheRealRun(t *testing.T) {
	c := openShared(t)
	c.needStock()
	made := filepath.Join(lab.Dir(t), "made")
	c.write(map[string]string{"salt/mixed.sls": made + ":\n  file.managed:\n    - contents: hello\n"})
	lab.Eventually(t, "the new state file", func() bool { return strings.Contains(c.master("runner", "fileserver.file_list"), "mixed.sls") })

	// All of this is by keyboard.
	c.tabTo("#to-run", keyEnter)
	c.tabTo("#tgt", "stock")
	c.tabTo("#fun", "state.low")
	c.see("#dry:disabled")
	c.keys(strings.Repeat("\ue003", len("low")) + "apply")
	c.tabTo("#args", "mixed")
	c.tabTo("#dry", " ")
	c.wantForm("stock", "state.apply", "mixed test=True")
	c.see(".chips", "stock")
	c.wantFits("run")
	c.see("#start", "Start dry run")
	c.tabTo("#start", keyEnter)
	c.see(".heading", "state.apply mixed test=True", "Dry run")
	c.see(".outcome", "1 would change")
	c.wantFits("job-dry-run")

	c.tabTo("#again", keyEnter)
	c.wantForm("stock", "state.apply", "mixed test=True")
	c.see("#dry:checked")
	c.keys(keyEnter)
	c.see(".outcome", "1 would change")
	if _, err := os.Stat(made); err == nil {
		t.Fatal("a dry run has made the file")
	}

	c.tabTo("#real", keyEnter)
	c.wantForm("stock", "state.apply", "mixed")
	c.fill("#tgt", "stock or web01")
	c.eval(`document.querySelector("#tgt_type").value = "compound"`)
	c.tabTo("#start", keyEnter)
	c.see("dialog", "The dry run has no result from 1 of these minions")
	c.keys(keyEscape)
	c.fill("#tgt", "stock"+keyEnter)
	c.see(".outcome", "1 changed")
	c.seeNo(".heading", "Dry run")
	if got := lab.ReadFile(t, made); got != "hello\n" {
		t.Errorf("the real run wrote %q", got)
	}
}

func TestRunSaysWhetherTestTrueMakesADryRun(t *testing.T) {
	c := openShared(t)
	c.goTo("acme/run?tgt=web01&fun=state.apply&args=" + url.QueryEscape(`'a test=True' test=yes  b`))
	c.see("#dry:checked")
	c.click("#dry")
	c.wantForm("web01", "state.apply", `'a test=True'  b`)
	c.see("#start", "Run job")
	c.click("#dry")
	c.fill("#fun", "state.low")
	c.see("main", "state.low may ignore test=True")
	c.see("#start", "Run job")
}

func TestAJobIsShownAndRepeatedExactly(t *testing.T) {
	c := openShared(t)
	args := `'two  words' "it's" '"007"' 7 'line one` + "\n" + `line two' ` + strings.Repeat("long", 100) + ` map='{a: [1, b]}'`
	c.visit("run", "Run a job")
	c.fill("#tgt", "web01")
	c.fill("#fun", "test.arg_repr")
	c.paste("#args", args)
	c.click("#start")
	c.seeTexts(".arguments", args)
	c.wantFits("job-long-arguments")
	first := c.jid()

	c.click("#again")
	c.wantForm("web01", "test.arg_repr", args)
	c.await("see all of the arguments", `((box) => box.scrollHeight <= box.clientHeight)(document.querySelector("#args"))`)
	c.click("#start")
	stored := func(jid string) string {
		shown := c.master("runner", "jobs.list_job", jid, "--out=yaml")
		_, arguments, _ := strings.Cut(shown, "Arguments:")
		arguments, _, _ = strings.Cut(arguments, "\nFunction:")
		return arguments
	}
	if second := c.jid(); second == first || stored(second) != stored(first) || !strings.Contains(stored(first), "'007'") {
		t.Errorf("the job %s has %s, and its repeat %s has %s", first, stored(first), second, stored(second))
	}
}

func TestAListTargetKeepsEveryID(t *testing.T) {
	c := openShared(t)
	c.visit("run", "Run a job")
	c.fill("#tgt", "web01, web02")
	c.see("main", "choose List")
	c.press("#tgt_type", "List")
	c.seeTexts(".chips li", "web01|web02")
	c.press("#tgt", " wbe03")
	c.see("main", "wbe03 is left out: it has no accepted key")
	c.fill("#fun", "test.ping"+keyEnter)
	c.see("dialog", "2 minions", "wbe03 is left out")
	c.tabTo("dialog .primary", keyEnter)
	c.see(".progress", "2 of 2 minions returned")
}

func TestRunRemembersWhatWasTyped(t *testing.T) {
	c := openShared(t)
	c.becomeUser("typist", "[test.*]")
	c.runJob("web01", "test.echo", "'some words'")
	c.back()
	c.wantForm("web01", "test.echo", "'some words'")
	c.fill("#args", "more")
	c.reload()
	c.wantForm("web01", "test.echo", "more")

	expire := func() {
		c.devTools("Network.clearBrowserCookies", nil)
		c.click("#start")
	}
	expire()
	c.logIn("typist")
	c.wantForm("web01", "test.echo", "more")
	expire()
	c.logIn(operator)
	c.wantForm("", "", "")
}

// throughLossyProxy opens the console through a proxy. While lose is set, the proxy passes on each request to run a job, and
// hangs up instead of replying.
func (c *console) throughLossyProxy(lose *atomic.Bool) {
	scheme, _, _ := strings.Cut(c.URL, ":")
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: scheme, Host: c.nodes[0].APIAddr})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{ServerName: consoleHost, InsecureSkipVerify: true}} // the site has a CA of its own
	proxy.ModifyResponse = func(r *http.Response) error {
		if lose.Load() && r.Request.Method == http.MethodPost && strings.HasSuffix(r.Request.URL.Path, "/reports") {
			return http.ErrAbortHandler
		}
		return nil
	}
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewUnstartedServer(proxy)
	if scheme == "https" {
		server.StartTLS()
	} else {
		server.Start()
	}
	c.t.Cleanup(server.Close)
	c.URL = urlAt(scheme, server.Listener.Addr().String())
	c.goTo("acme/run")
}

func TestALostReplyIsReportedAndRunsTheJobOnce(t *testing.T) {
	c := openShared(t)
	var lose atomic.Bool
	lose.Store(true)
	c.throughLossyProxy(&lose)
	runs := filepath.Join(lab.Dir(t), "runs")
	c.fill("#tgt", "web01")
	c.fill("#fun", "cmd.run")
	c.fill("#args", fmt.Sprintf("'echo ran >> %s'", runs)+keyEnter)
	c.see("[role=alert]", "the job may have started")
	c.wantFits("run-lost-reply")

	lose.Store(false)
	c.click("#start")
	c.see(".outcome", "Succeeded")
	if got := lab.ReadFile(t, runs); got != "ran\n" {
		t.Errorf("the command has written %q", got)
	}
}

func TestABatchShowsItsProgressAndStops(t *testing.T) {
	c := openOwn(t, "auto_accept = true\n", nil)
	const minions = 11 // more than Run starts without asking
	for i := range minions {
		c.startAgent(fmt.Sprintf("web%02d", i), nil)
	}
	for i := range minions {
		c.awaitPing(fmt.Sprintf("web%02d", i))
	}
	// The first three runs end at once, and the rest when the test lets them.
	c.write(map[string]string{"step.sh": `cd "$(dirname "$0")"; echo >> runs
		mkdir 1 || mkdir 2 || mkdir 3 || until test -e gate; do sleep 0.1; done`})

	c.visit("run", "Run a job")
	c.tabTo("#tgt", "web*")
	c.tabTo("#fun", "cmd.run")
	c.tabTo("#args", fmt.Sprintf("'sh %s/step.sh 2>/dev/null'", c.Dir))
	c.tabTo("#batch", "2"+keyEnter)
	c.see("dialog", "11 minions", "acme", "web*", "step.sh")
	c.wantFits("run-confirmation")
	c.tabTo("dialog .primary", keyEnter)

	c.see(".progress", "3 of 11 minions returned", "2 at a time")
	c.see(`[role=progressbar][aria-valuenow="3"][aria-valuemax="11"]`)
	c.await("see the queue", `[...document.querySelectorAll(".outcome .status")].filter((e) => e.textContent === "Queued").length === 6`)
	c.wantFits("job-batch")
	c.tabTo("#stop", keyEnter)
	c.see("dialog", "Stop this batch?")
	c.wantFits("job-stop")
	c.tabTo("dialog .primary", keyEnter)
	c.see(".progress", "The batch is stopping", "stopped by")
	c.write(map[string]string{"gate": ""})
	c.see(".progress", "5 of 11 minions returned", "The batch has stopped")
	c.see("#show-cancelled", "Not run", "6")
	c.seeNo("#stop")
	if runs := len(lab.ReadFile(t, filepath.Join(c.Dir, "runs"))); runs != 5 {
		t.Errorf("the command ran %d times, want 5", runs)
	}

	c.click("#again")
	if size := c.value("#batch"); size != "2" {
		t.Errorf("the repeat has the batch size %q", size)
	}
	c.fill("#args", "'sleep 600'"+keyEnter)
	c.click("dialog .primary")
	c.see(".outcome", "web01", "Waiting")
	c.click("#stop")
	c.click("#kill")
	c.click("dialog .primary")
	c.see(".progress", "The batch has stopped")
	c.click("#outcome-web01")
	c.see(".outcome", "web01", "No answer", "the job was killed")
}
