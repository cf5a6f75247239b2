//go:build e2e

package console

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// The widths are those of a phone, a small window and a desktop. A test starts at the widest.
const widest = 1400

var widths = []int{320, 800, widest}

func (b *browser) setWidth(width int) { b.setSize(width, 900) }

func (b *browser) setSize(width, height int) {
	b.t.Helper()
	b.devTools("Emulation.setDeviceMetricsOverride", map[string]any{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

// atEachWidth runs f once at each width, and ends at the widest.
func (b *browser) atEachWidth(f func(width int)) {
	b.t.Helper()
	for _, width := range widths {
		b.setWidth(width)
		f(width)
	}
}

// misfits lists what sticks out of the window sideways. A row of links in a nav may scroll.
const misfits = `(() => {
	const width = document.documentElement.clientWidth;
	const found = [...document.querySelectorAll("html, dialog[open]")]
		.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.localName + " is " + e.scrollWidth + " px wide");
	for (const control of document.querySelectorAll("a[href], button, input, select, textarea, summary")) {
		const box = control.getBoundingClientRect();
		const scrolls = control.closest("nav") && getComputedStyle(control.closest("nav")).overflowX === "auto";
		if (control.checkVisibility() && !scrolls && (box.left < 0 || box.right > width + 1 || box.width < 4)) {
			found.push(control.outerHTML.slice(0, 100) + " spans " + Math.round(box.left) + " to " + Math.round(box.right));
		}
	}
	return found.join("; ");
})()`

// wantFits fails unless, at each width, the page needs no sideways scrolling and has every control on screen. name is
// for messages and screenshots.
func (c *console) wantFits(name string) {
	c.t.Helper()
	c.atEachWidth(func(width int) {
		if found := c.eval(misfits); found != "" {
			c.t.Errorf("%s does not fit %d px: %s", name, width, found)
		}
		c.screenshot(name, width)
	})
}

// screenshot saves the whole page as NAME-WIDTH.png, if STRAIT_SCREENSHOTS names a folder.
func (c *console) screenshot(name string, width int) {
	c.t.Helper()
	dir := os.Getenv("STRAIT_SCREENSHOTS")
	if dir == "" {
		return
	}
	height, _ := strconv.Atoi(c.eval("document.documentElement.scrollHeight"))
	c.setSize(width, min(height, 2400))
	defer c.setWidth(width)
	var png []byte // JSON has it in base64
	c.must("GET", "/screenshot", struct{}{}, &png)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		c.t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), png, 0o644); err != nil {
		c.t.Fatal(err)
	}
}
