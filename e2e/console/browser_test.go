//go:build e2e

package console

import (
	"fmt"
	"time"

	"strait/internal/lab"
)

// WebDriver's codes for keys.
const (
	keyTab     = "\ue004"
	keyEnter   = "\ue007"
	keyControl = "\ue009" // it stays down for the rest of a press
	keyEscape  = "\ue00c"
)

// pageTimeout bounds each wait for a page.
const pageTimeout = 45 * time.Second

// A browser does what a user would. Its methods wait until the page lets them, and fail the test if it never does.
type browser struct {
	driver
	t         lab.T
	Downloads string // the folder for what the user saves
}

// A driver controls one make of browser.
type driver interface {
	// call sends a command of the WebDriver protocol, by its path within the session.
	call(method, path string, in, out any) error
	// log returns the errors since the last call: exceptions and breaches of policy, but not the status of a request.
	log() ([]string, error)
}

func (b *browser) must(method, path string, in, out any) {
	b.t.Helper()
	if err := b.call(method, path, in, out); err != nil {
		b.t.Fatalf("%v", err)
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.must("POST", "/url", map[string]string{"url": url}, nil)
}

func (b *browser) back() {
	b.t.Helper()
	b.must("POST", "/back", struct{}{}, nil)
}

func (b *browser) reload() {
	b.t.Helper()
	b.must("POST", "/refresh", struct{}{}, nil)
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
	deadline, pause := time.Now().Add(pageTimeout), 25*time.Millisecond
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			b.t.Fatalf("cannot %s: %v\nThe page says:\n%s\n%q", what, err, b.eval("document.body.innerText"), b.log())
		}
		time.Sleep(pause)
		pause = min(2*pause, 400*time.Millisecond)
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

// keys presses keys, wherever the focus is.
func (b *browser) keys(keys string) {
	b.t.Helper()
	var actions []map[string]string
	for _, key := range keys {
		actions = append(actions, map[string]string{"type": "keyDown", "value": string(key)}, map[string]string{"type": "keyUp", "value": string(key)})
	}
	b.must("POST", "/actions", map[string]any{"actions": []any{map[string]any{"type": "key", "id": "keyboard", "actions": actions}}}, nil)
}

// tabTo presses Tab until the focus is on an element that a selector finds, and then presses keys there.
func (b *browser) tabTo(selector, keys string) {
	b.t.Helper()
	b.see(selector)
	const maxTabs = 300
	for tabs := 0; b.eval("document.activeElement.matches(arguments[0])", selector) != "true"; tabs++ {
		if tabs == maxTabs {
			b.t.Fatalf("Tab does not reach %s", selector)
		}
		b.keys(keyTab)
	}
	if keys != "" {
		b.keys(keys)
	}
}

// await waits until a JavaScript expression is true. what completes "cannot".
func (b *browser) await(what, expression string, args ...any) {
	b.t.Helper()
	b.until(what, func() error {
		if got := b.eval(expression, args...); got != "true" {
			return fmt.Errorf("the condition is %s", got)
		}
		return nil
	})
}

const shown = "[...document.querySelectorAll(arguments[0])].some((e) => arguments[1].every((text) => e.innerText.includes(text)))"

// see waits until one of the elements that a selector finds shows all the texts.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("see %s with %q", selector, texts), shown, selector, append([]string{}, texts...))
}

// seeNo waits until none of the elements that a selector finds shows all the texts.
func (b *browser) seeNo(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("be rid of %s with %q", selector, texts), "!"+shown, selector, append([]string{}, texts...))
}

// seeTexts waits until [browser.texts] gives want.
func (b *browser) seeTexts(selector, want string) {
	b.t.Helper()
	b.until(fmt.Sprintf("see %s as %q", selector, want), func() error {
		if got := b.texts(selector); got != want {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

// value returns what a field holds.
func (b *browser) value(selector string) string {
	b.t.Helper()
	b.see(selector)
	return b.eval("document.querySelector(arguments[0]).value", selector)
}

// texts returns the text of each element that a selector finds, joined by "|".
func (b *browser) texts(selector string) string {
	b.t.Helper()
	return b.eval(`[...document.querySelectorAll(arguments[0])].map((e) => e.textContent).join("|")`, selector)
}

// log returns the errors that the browser has reported since the last call.
func (b *browser) log() []string {
	b.t.Helper()
	errors, err := b.driver.log()
	if err != nil {
		b.t.Fatalf("%v", err)
	}
	return errors
}
