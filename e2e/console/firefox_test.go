//go:build e2e

package console

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
)

func TestTheMainPathWorksInFirefox(t *testing.T) {
	shared.T = t
	c := newConsole(t, startSite(t, treeSettings, trees), startFirefox(t))
	c.log() // from now on the page keeps its errors
	c.logIn(operator)
	agent := c.startAgent("web01", map[string]any{"rack": "r07"})

	c.visit("keys", "Keys")
	c.click("#accept-web01")
	c.see("dialog", agent.Fingerprint)
	c.tabTo("dialog .primary", keyEnter)
	c.see("main", "No pending keys")
	c.awaitPing("web01")

	c.visit("minions", "Minions")
	c.fill("#tgt", "WEB rack:r07"+keyEnter)
	c.see("#run-here")
	c.see("tr", "web01", "Connected")
	c.click("td a")
	c.see(".card", "Claimed grains", "r07")

	c.runJob("web*", "test.echo", "'hello, Firefox'")
	c.see(".outcome", "web01", "Succeeded", "hello, Firefox")
	c.visit("jobs", "Jobs")
	c.see("tr", "test.echo")

	c.visit("tokens", "Join tokens")
	c.fill("#id_glob", "db*"+keyEnter)
	c.wantTokenCopied()
	c.visit("audit", "Audit log")
	c.see("tr", "job.run", "hello, Firefox")
	c.click("#logout")
	c.see("button", "Log in")
}

// startFirefox starts a headless Firefox. Debian has no geckodriver, so the tests speak Marionette to it, as that would.
func startFirefox(t *testing.T) *browser {
	t.Helper()
	addr := lab.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	profile := lab.WriteTree(t, lab.Dir(t), map[string]string{"user.js": fmt.Sprintf(`
		user_pref("marionette.port", %s);
		user_pref("network.proxy.type", 0);
		user_pref("network.dns.localDomains", %q);
		user_pref("network.dns.disabled", true);
		user_pref("network.trr.mode", 5);
		user_pref("fission.autostart", false);
		user_pref("dom.ipc.processPrelaunch.enabled", false);
	`, port, consoleHost)})
	cmd := exec.Command(lab.Program(t, "firefox-esr", "firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile)
	cmd.Env = append(os.Environ(), "HOME="+profile)
	lab.Start(t, cmd).WaitFor("Listening on port")

	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	m := &marionette{conn, bufio.NewReader(conn)}
	var greeting any
	if err := m.read(&greeting); err != nil {
		t.Fatal(err)
	}
	b := &browser{driver: m, t: t}
	b.must("POST", "/session", map[string]any{"acceptInsecureCerts": true}, nil)
	return b
}

// A marionette is a connection to Firefox. Each message is JSON, after its length and a colon.
type marionette struct {
	conn   net.Conn
	reader *bufio.Reader
}

// marionetteCommands has Marionette's names for the WebDriver commands that the main path needs.
var marionetteCommands = map[string]string{
	"/session": "NewSession", "/url": "Navigate", "/execute/sync": "ExecuteScript", "/actions": "PerformActions", "/element": "FindElement",
	"/click": "ElementClick", "/clear": "ElementClear", "/value": "ElementSendKeys",
}

var elementPath = regexp.MustCompile(`^/element/([^/]+)(/.+)$`)

func (m *marionette) call(_, path string, in, out any) error {
	var parameters map[string]any
	text, err := json.Marshal(in)
	if err == nil {
		err = json.Unmarshal(text, &parameters)
	}
	if err != nil {
		return err
	}
	if parts := elementPath.FindStringSubmatch(path); parts != nil {
		parameters["id"], path = parts[1], parts[2]
	}
	if err := m.write([]any{0, 1, "WebDriver:" + marionetteCommands[path], parameters}); err != nil {
		return err
	}
	var failure struct{ Error, Message string }
	var result struct{ Value json.RawMessage }
	if err := m.read(&[]any{nil, nil, &failure, &result}); err != nil {
		return err
	} else if failure.Error != "" {
		return fmt.Errorf("%s: %s: %.400s", path, failure.Error, failure.Message)
	} else if out == nil {
		return nil
	}
	return json.Unmarshal(result.Value, out)
}

func (m *marionette) write(message any) error {
	text, err := json.Marshal(message)
	if err == nil {
		_, err = fmt.Fprintf(m.conn, "%d:%s", len(text), text)
	}
	return err
}

func (m *marionette) read(message any) error {
	if err := m.conn.SetReadDeadline(time.Now().Add(lab.Timeout)); err != nil {
		return err
	}
	prefix, err := m.reader.ReadString(':')
	if err != nil {
		return err
	}
	size, err := strconv.Atoi(strings.TrimSuffix(prefix, ":"))
	if err != nil {
		return err
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(m.reader, text); err != nil {
		return err
	}
	return json.Unmarshal(text, message)
}

// log has the page collect its own errors, from the first call on, since Marionette gives no log.
func (m *marionette) log() (errors []string, err error) {
	const script = `
		if (!window.reported) {
			window.reported = [];
			for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
				window.addEventListener(type, (event) => window.reported.push(String(event.message ?? event.reason ?? event.violatedDirective)));
			}
		}
		return window.reported.splice(0);`
	err = m.call("POST", "/execute/sync", map[string]any{"script": script, "args": []any{}}, &errors)
	return errors, err
}
