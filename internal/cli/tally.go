package cli

import (
	"fmt"
	"io"
	"strings"

	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/value"
)

// A tally counts the outcomes of a job, for --summary and --progress.
type tally struct {
	names                 bool // keep the ids of those that did not succeed
	expected, seen, drawn int
	offline, lost, failed tallied
}

type tallied struct {
	count int
	ids   []string
}

// add counts an outcome, and reports whether it is anything but a success.
func (t *tally) add(outcome *value.Map) bool {
	t.seen++
	var among *tallied
	switch {
	case outcome.Text("state") == string(client.Offline):
		among = &t.offline
	case !returned(outcome):
		among = &t.lost
	case jobs.Retcode(outcome) != 0:
		among = &t.failed
	default:
		return false
	}
	if among.count++; t.names {
		among.ids = append(among.ids, outcome.Text("id"))
	}
	return true
}

func (t *tally) summary() string {
	const rule = "-------------------------------------------"
	silent := t.offline.count + t.lost.count
	lines := []string{
		"\n", rule, "Summary", rule,
		fmt.Sprint("# of minions targeted: ", t.seen),
		fmt.Sprint("# of minions returned: ", t.seen-silent),
		fmt.Sprint("# of minions that did not return: ", silent),
		fmt.Sprint("# of minions with errors: ", t.failed.count),
	}
	name := func(title string, some tallied) {
		if len(some.ids) > 0 {
			lines = append(lines, title+strings.Join(some.ids, " "))
		}
	}
	name("Minions not connected: ", t.offline)
	name("Minions not responding: ", t.lost)
	name("Minions with failures: ", t.failed)
	return strings.Join(append(lines, rule), "\n")
}

// drawProgress redraws the bar when it has moved by a percent. What is not a terminal gets only the last.
func (t *tally) drawProgress(w io.Writer) {
	percent, last := 100*t.seen/max(1, t.expected), t.seen >= t.expected
	if !last && (percent == t.drawn && t.seen > 1 || !isTerminal(w)) {
		return
	}
	t.drawn = percent
	start, end := "", ""
	if isTerminal(w) {
		start = "\r"
	}
	if last {
		end = "\n"
	}
	fmt.Fprintf(w, "%s%s Returns: [%d/%d]%s", start, progressBar(percent), t.seen, t.expected, end)
}

func progressBar(percent int) string {
	const width = 50
	return fmt.Sprintf("%3d%% |%-*s|", percent, width, strings.Repeat("#", min(percent, 100)*width/100))
}
