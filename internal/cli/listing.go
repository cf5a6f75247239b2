package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"strait/internal/value"
)

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// printJSON indents v, and escapes whatever a terminal would act on.
func printJSON(w io.Writer, v any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var safe strings.Builder
	for _, r := range text.String() {
		if r != '\n' && acts(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}

// acts reports whether a terminal would do more with r than show it.
func acts(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// oneLine makes any text safe to print as part of a line, so that a minion cannot add a line or a column of its own.
func oneLine(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if acts(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// clip shortens text that only has to be recognised.
func clip(text string, runes int) string {
	if short := fmt.Sprintf("%.*s", runes, text); short != text {
		return short + "…"
	}
	return text
}

// A listing is lines of text in columns.
type listing struct {
	out     io.Writer
	text    bytes.Buffer
	columns *tabwriter.Writer
}

func newListing(out io.Writer) *listing {
	l := &listing{out: out}
	l.columns = tabwriter.NewWriter(&l.text, 0, 0, 2, ' ', 0)
	return l
}

// row adds a line. With a single cell it is a heading, and the columns below it start afresh.
func (l *listing) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if when, ok := cell.(time.Time); ok {
			cell = when.Local().Format(time.DateTime)
		}
		texts[i] = oneLine(fmt.Sprint(cell))
	}
	fmt.Fprintln(l.columns, strings.Join(texts, "\t"))
}

func (l *listing) flush() error {
	_ = l.columns.Flush() // into a buffer
	var tidy strings.Builder
	for line := range strings.Lines(l.text.String()) {
		tidy.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(l.out, tidy.String())
	return err
}

// list prints v as JSON, or else the rows that describe adds.
func list(cmd *cobra.Command, asJSON bool, v any, describe func(*listing)) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), v)
	}
	l := newListing(cmd.OutOrStdout())
	describe(l)
	return l.flush()
}

// remark tells the operator something that is not a result.
func remark(cmd *cobra.Command, format string, a ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), oneLine(fmt.Sprintf(format, a...)))
}

// literal shows a value in a form that could be typed again.
func literal(v any) string { return string(value.JSON(v)) }

// some names the first few of many.
func some(names []string, few int) string {
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// A span is a flag for a length of time: as Go writes one, in days or weeks, or in seconds.
type span time.Duration

const day = 24 * time.Hour

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if d := time.Duration(*s); d%day != 0 {
		return d.String()
	}
	return fmt.Sprintf("%dd", time.Duration(*s)/day)
}

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(text)
	for suffix, unit := range map[string]time.Duration{"": time.Second, "d": day, "w": 7 * day} {
		number, ok := strings.CutSuffix(text, suffix)
		if n, bad := strconv.ParseFloat(number, 64); ok && bad == nil && math.Abs(n) < float64(math.MaxInt64/unit) {
			d, err = time.Duration(n*float64(unit)), nil
		}
	}
	if err != nil || d <= 0 {
		return errors.New("expected a length of time such as 90s, 15m, 12h or 30d")
	}
	*s = span(d)
	return nil
}
