package outputter

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"strait/internal/value"
)

func randomReturn(random *rand.Rand, depth int) any {
	scalars := []any{
		nil, true, int64(7), 0.5, "", "ok", "two\nlines\r\n \n", "\x1b[31mred", "next\u0085line", "é", []byte("\xff"),
		strings.Repeat("many words ", random.IntN(20)), strings.Repeat("x", 55+random.IntN(20)), []byte(strings.Repeat("b", random.IntN(70))),
	}
	switch kind := random.IntN(5); {
	case depth > 0 && kind == 0:
		list := make([]any, random.IntN(4))
		for i := range list {
			list[i] = randomReturn(random, depth-1)
		}
		return list
	case depth > 0 && kind == 1:
		m := &value.Map{}
		for range random.IntN(4) {
			m.Set([]any{"a", "data", "result", int64(2)}[random.IntN(4)], randomReturn(random, depth-1))
		}
		return m
	case depth > 0 && kind == 2:
		return value.MapOf("file_|-motd_|-/etc/motd_|-managed", value.MapOf("result", random.IntN(2) == 0, "name", "/etc/motd",
			"comment", "Done", "changes", randomReturn(random, depth-1), "__run_num__", 0))
	}
	return scalars[random.IntN(len(scalars))]
}

// randomJob returns the same returns twice: in memory, and with some deferred.
func randomJob(random *rand.Rand) (whole, deferred *value.Map) {
	whole = value.MapOf("long", strings.Repeat("x", 80))
	ids := []string{"web2", "web10", "db", "é", "data", "return", "retcode", "salt_master", "local"}
	for range random.IntN(5) {
		whole.Set(ids[random.IntN(len(ids))], randomReturn(random, 3))
	}
	deferred = whole.Copy()
	for id, v := range whole.All() {
		if id == "long" || random.IntN(4) > 0 {
			deferred.Set(id, value.Deferred(func() (any, error) { return v, nil }))
		}
	}
	for range random.IntN(3) {
		key, other := []string{"Result", "z"}[random.IntN(2)], randomReturn(random, 1)
		whole, deferred = value.MapOf("jid", other, key, whole), value.MapOf("jid", other, key, deferred)
	}
	return whole, deferred
}

func wantTheSame(t *testing.T, whole, deferred *value.Map, o Options) {
	t.Helper()
	for _, name := range append(Names(), "unknown") {
		var want, got strings.Builder
		if err := errors.Join(Write(&want, name, whole, o), Write(&got, name, deferred, o)); err != nil || got.String() != want.String() {
			t.Fatalf("%s of %.500s with %+v: %v\n%.2000s\nwant\n%.2000s", name, whole, o, err, &got, &want)
		}
	}
}

func TestDeferredDataIsShownAsIfItWereInMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		whole, deferred := randomJob(random)
		wantTheSame(t, whole, deferred, Options{
			Color: random.IntN(2) == 0, Failed: random.IntN(2) == 0, StateOutput: StateOutputs[random.IntN(len(StateOutputs))],
			Indent: []*int{nil, new(-1), new(0), new(3)}[random.IntN(4)],
		})
	}
}

func TestDeferredDataThatIsTooDeepIsOneLine(t *testing.T) {
	var deep any = strings.Repeat("\n", 100_000)
	for range 90 {
		deep = []any{deep}
	}
	wantTheSame(t, value.MapOf("web", deep), value.MapOf("web", value.Deferred(func() (any, error) { return deep, nil })), Options{})
}

func TestALoadThatFailsFailsTheWrite(t *testing.T) {
	gone := errors.New("gone")
	for _, name := range []string{"nested", "json", "yaml", "raw", "txt", "pprint", "highstate", "no_return", "key"} {
		for goodLoads := range 2 {
			data := value.MapOf("a", 1, "b", value.Deferred(func() (any, error) {
				if goodLoads--; goodLoads < 0 {
					return nil, fmt.Errorf("loading: %w", gone)
				}
				return true, nil
			}))
			if err := Write(&strings.Builder{}, name, data, Options{}); !errors.Is(err, gone) {
				t.Errorf("%s gave %v", name, err)
			}
		}
	}
}
