package field

import (
	"regexp"
	"strings"
)

// terminalCodes set a terminal's colours, move its cursor, or name its window or a link.
var terminalCodes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[()][0-9A-Z])`)

// lineEnds gives a line of its own to each step of a progress bar.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// PlainText drops what a program wrote for a terminal. Other control characters stay, for [Shorten] to replace.
func PlainText(text string) string {
	if strings.Contains(text, "\x1b") {
		text = terminalCodes.ReplaceAllString(text, "")
	}
	return lineEnds.Replace(text)
}
