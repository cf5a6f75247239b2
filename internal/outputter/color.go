package outputter

import (
	"strings"
	"unicode"
)

// A color is the parameters of an SGR sequence.
type color string

const (
	reset       color = "0"
	red         color = "31"
	green       color = "32"
	blue        color = "34"
	magenta     color = "35"
	cyan        color = "36"
	lightGray   color = "37"
	bold        color = "1;"
	darkGray          = bold + "30"
	white             = bold + lightGray
	lightRed          = bold + red
	lightYellow       = bold + "33"
)

func (o Options) code(c color) string {
	if !o.Color {
		return ""
	}
	return "\x1b[0;" + string(c) + "m"
}

// paint returns text in a colour. The text is made safe first, so it cannot hold colours of its own.
func (o Options) paint(c color, text string) string { return o.code(c) + Safe(text) + o.code(reset) }

// Safe returns text that a terminal will only display. CRLF becomes a newline, any control character but newline and tab
// becomes "?", and what is not UTF-8 becomes U+FFFD.
func Safe(text string) string {
	return strings.Map(func(r rune) rune {
		if isControl(r) {
			return '?'
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
