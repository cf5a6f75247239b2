package target

import (
	"runtime"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestPatternsHaveALimitAndIDsHaveNone(t *testing.T) {
	for term, fitting := range map[string]int{
		"web*": 256, "E@a": 16, `E@(?i)[\u0100-\u0d00]`: 4, `E@[\u0100-\u0d00]`: 16, "G@os:x": 204, "P@os:x": 8, "I@a:b:c": 113,
	} {
		for n, fits := range map[int]bool{fitting: true, fitting + 1: false} {
			expr := strings.Repeat(term+" or L@a,b or ", n) + strings.Repeat("c", 2000)
			if _, err := Compile("compound", expr, Options{MaxPatterns: 1024, Lenient: true}); (err == nil) != fits {
				t.Errorf("%d of %s: %v", n, term, err)
			}
		}
	}
	if _, err := Compile("pcre", strings.Repeat("a", defaultMaxPatterns+1), Options{}); err == nil {
		t.Error("there is no limit by default")
	}
}

func TestATargetHoldsAboutWhatItSays(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the engines' pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	grains := value.MapOf("a", "é") // which is left to the other engine
	for range 20 {
		grains = value.MapOf("a", grains)
	}
	many := func(text string) string { return strings.Repeat(text, 300) }
	for _, expr := range []string{
		"E@" + many("a{1000}"), "E@" + many("((a{9}){9}){9}"), "E@" + many("()"), many("E@a{64} or ") + "b", many("E@a{1000} or ") + "b",
		many("?"), many("a or ") + "b", many("G@a:b or ") + "b", "P@" + strings.Repeat("a:", 20) + many("ab"),
	} {
		before := heap()
		compiled := mustCompile(t, "compound", expr)
		compiled.Match(Minion{ID: "é", Grains: grains})
		if held := heap() - before; held > 2*compiled.Size() {
			t.Errorf("%.30s holds %d bytes, and says %d", expr, held, compiled.Size())
		}
	}
}
