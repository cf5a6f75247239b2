package target

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestTheTermsOfATargetShareOneBudget(t *testing.T) {
	long := strings.Repeat("a", 4<<20)
	m := Minion{ID: strings.Repeat("a", 60) + "!", Grains: value.MapOf("long", long, "ipv4", slices.Repeat([]any{"10.0.0.1"}, 100_000))}
	anyOf := func(n int, term string) string { return strings.Repeat(term+" or ", n-1) + term }
	for modest, costly := range map[string]string{
		"G@long:*??b":           "G@long:*" + strings.Repeat("?", 16_000) + "b",
		"G@long:" + long[:9000]: "P@long:" + strings.Repeat(".*", 8000) + "b",
		anyOf(9, "S@1.1.1.1"):   anyOf(80_000, "S@1.1.1.1"),
		anyOf(9, "G@ipv4:x"):    anyOf(4000, "G@ipv4:x"),
		anyOf(500, `E@(?=a)b`):  anyOf(500, `E@(?=a)(a|aa)+\1$`),
	} {
		if matched, err := mustCompile(t, "compound", modest).Decide(m); matched || err != nil {
			t.Errorf("%.30s: %v, %v", modest, matched, err)
		}
		if matched, err := mustCompile(t, "compound", costly).Decide(m); matched || !errors.Is(err, errTooMuchData) {
			t.Errorf("%.30s: %v, %v", costly, matched, err)
		}
	}
}

func TestASpentBudgetReadsNoMore(t *testing.T) {
	m := Minion{Grains: value.MapOf("long", strings.Repeat("A", 4<<20))}
	for _, term := range []string{"G@long:b", "G@long:" + strings.Repeat("?", 100)} {
		target := mustCompile(t, "compound", strings.Repeat(term+" or ", 999)+term)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := target.Decide(m)
		runtime.ReadMemStats(&after)
		if read := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooMuchData) || read > 2*maxSteps*bytesPerStep {
			t.Errorf("%.12s: %d MiB were put in lower case, and the error is %v", term, read>>20, err)
		}
	}
}
