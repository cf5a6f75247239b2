//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"strait/internal/lab"
)

// WebDriver's codes for keys.
const (
	keyEnter = "\ue007"
	keyTab   = "\ue004"
)

// A browser is a headless Chromium, driven through the WebDriver protocol.
type browser struct {
	t   *testing.T
	url string // of the session
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	addr := lab.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	lab.Start(t, exec.Command(lab.Program(t, "chromedriver", "chromium-driver"), "--port="+port)).WaitListening(addr)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,900", "--user-data-dir=" + lab.Dir(t),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	b := &browser{t, "http://" + addr + "/session"}
	var session struct{ SessionID string }
	b.must("POST", "", map[string]any{"capabilities": map[string]any{"alwaysMatch": map[string]any{
		"goog:chromeOptions": map[string]any{"binary": lab.Program(t, "chromium", "chromium"), "args": args},
		"goog:loggingPrefs":  map[string]any{"browser": "ALL"},
	}}}, &session)
	b.url += "/" + session.SessionID
	t.Cleanup(func() { b.must("DELETE", "", struct{}{}, nil) })
	return b
}

func (b *browser) call(method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, b.url+path, bytes.NewReader(body)) //nolint:noctx // it also runs after the test's context ends
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %.400s", method, path, answer.Value)
	} else if out == nil {
		return nil
	}
	return json.Unmarshal(answer.Value, out)
}

func (b *browser) must(method, path string, in, out any) {
	b.t.Helper()
	if err := b.call(method, path, in, out); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.must("POST", "/url", map[string]string{"url": url}, nil)
}

// eval returns the value of a JavaScript expression, as text. It waits for a promise.
func (b *browser) eval(expression string, args ...any) (text string) {
	b.t.Helper()
	script := "return Promise.resolve(" + expression + ").then(String)"
	b.must("POST", "/execute/sync", map[string]any{"script": script, "args": append([]any{}, args...)}, &text)
	return text
}

// until tries something until it works, since a page is drawn and redrawn as answers arrive.
func (b *browser) until(what string, try func() error) {
	b.t.Helper()
	deadline := time.Now().Add(lab.Timeout)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			b.t.Fatalf("cannot %s: %v\nThe page says:\n%s\n%q", what, err, b.eval("document.body.innerText"), b.log())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// act sends a command to the first element that a selector finds.
func (b *browser) act(selector, command string, in any) {
	b.t.Helper()
	b.until(command+" "+selector, func() error {
		var found map[string]string
		if err := b.call("POST", "/element", map[string]string{"using": "css selector", "value": selector}, &found); err != nil {
			return err
		}
		return b.call("POST", "/element/"+found["element-6066-11e4-a52e-4f735466cecf"]+"/"+command, in, nil)
	})
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.act(selector, "click", struct{}{})
}

func (b *browser) fill(selector, keys string) {
	b.t.Helper()
	b.act(selector, "clear", struct{}{})
	b.press(selector, keys)
}

func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.act(selector, "value", map[string]string{"text": keys})
}

// see waits until one of the elements that a selector finds shows all the texts.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	const shown = "[...document.querySelectorAll(arguments[0])].some((e) => arguments[1].every((text) => e.innerText.includes(text)))"
	b.until(fmt.Sprintf("see %q", texts), func() error {
		if b.eval(shown, selector, append([]string{}, texts...)) != "true" {
			return fmt.Errorf("no %s has that", selector)
		}
		return nil
	})
}

// texts returns the text of each element that a selector finds, joined by "|".
func (b *browser) texts(selector string) string {
	b.t.Helper()
	return b.eval(`[...document.querySelectorAll(arguments[0])].map((e) => e.textContent).join("|")`, selector)
}

// log returns the errors since the last call: exceptions and breaches of policy, but not the status of a request.
func (b *browser) log() (errors []string) {
	b.t.Helper()
	var entries []struct{ Level, Source, Message string }
	b.must("POST", "/se/log", map[string]string{"type": "browser"}, &entries)
	for _, entry := range entries {
		if entry.Level == "SEVERE" && entry.Source != "network" {
			errors = append(errors, entry.Message)
		}
	}
	return errors
}
