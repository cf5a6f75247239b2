//go:build e2e

package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"strait/internal/lab"
)

// sharedChromium returns the suite's headless Chromium, with one tab and no cookies.
func sharedChromium(t *testing.T) *browser {
	t.Helper()
	if shared.chromium == nil {
		shared.chromium = startChromium(shared)
	}
	b := shared.chromium
	b.devTools("Network.clearBrowserCookies", nil)
	b.setWidth(widest)
	return b
}

func startChromium(t lab.T) *browser {
	t.Helper()
	addr := lab.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	lab.Start(t, exec.Command(lab.Program(t, "chromedriver", "chromium-driver"), "--port="+port)).WaitListening(addr)
	downloads := lab.Dir(t)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--user-data-dir=" + lab.Dir(t),
		"--host-resolver-rules=MAP " + consoleHost + " 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1400,1000",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	b := &browser{t: t, driver: chromedriver("http://" + addr), Downloads: downloads}
	var session struct{ SessionID string }
	b.must("POST", "/session", map[string]any{"capabilities": map[string]any{"alwaysMatch": map[string]any{
		"acceptInsecureCerts": true, // each site has a CA of its own
		"goog:loggingPrefs":   map[string]any{"browser": "ALL"},
		"goog:chromeOptions": map[string]any{
			"binary": lab.Program(t, "chromium", "chromium"), "args": args,
			"prefs": map[string]any{"download.default_directory": downloads},
		},
	}}}, &session)
	b.driver = chromedriver("http://" + addr + "/session/" + session.SessionID)
	t.Cleanup(func() { b.must("DELETE", "", struct{}{}, nil) })
	return b
}

// A chromedriver is the URL of a session.
type chromedriver string

func (url chromedriver) call(method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, string(url)+path, bytes.NewReader(body)) //nolint:noctx // it also runs after the test's context ends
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

func (url chromedriver) log() (errors []string, err error) {
	var entries []struct{ Level, Source, Message string }
	err = url.call("POST", "/se/log", map[string]string{"type": "browser"}, &entries)
	for _, entry := range entries {
		// Any page, and any download, without TLS gets these.
		unheeded := strings.Contains(entry.Message, "Cross-Origin-Opener-Policy header has been ignored") ||
			strings.Contains(entry.Message, "was loaded over an insecure connection")
		if entry.Level == "SEVERE" && entry.Source != "network" && !unheeded {
			errors = append(errors, entry.Message)
		}
	}
	return errors, err
}

// devTools sends a command of the Chrome DevTools Protocol.
func (b *browser) devTools(command string, parameters map[string]any) {
	b.t.Helper()
	if parameters == nil {
		parameters = map[string]any{}
	}
	b.must("POST", "/goog/cdp/execute", map[string]any{"cmd": command, "params": parameters}, nil)
}

// inNewTab runs f in a second tab, closes that, and returns to the first.
func (b *browser) inNewTab(f func()) {
	b.t.Helper()
	var first string
	var second struct{ Handle string }
	b.must("GET", "/window", struct{}{}, &first)
	b.must("POST", "/window/new", map[string]string{"type": "tab"}, &second)
	b.must("POST", "/window", map[string]string{"handle": second.Handle}, nil)
	defer b.must("POST", "/window", map[string]string{"handle": first}, nil)
	defer b.must("DELETE", "/window", struct{}{}, nil)
	f()
}
