package pillar

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestATopFileCannotChangeATrustedGrain(t *testing.T) {
	f := setup(t, "", map[string]string{
		"top.sls": "{% do grains.update(grains.get('extra', {})) %}{% do grains.pop(grains.get('drop'), none) %}" +
			"base: {'G@roles:db': [db], 'G@tier:web': [web], 'not G@roles:guest': [staff]}",
		"db.sls": "password: hunter2", "web.sls": "front: true", "staff.sls": "staff: true",
	})
	claiming := func(grains ...any) Request {
		req := as("web01", append(grains, "roles", "guest")...)
		req.Reserved = func(grain string) bool { return strings.EqualFold(grain, "roles") }
		return req
	}
	f.gives(claiming("extra", value.MapOf("tier", "web", "roles", "guest")), "{'front': True}")
	for _, req := range []Request{claiming("extra", value.MapOf("roles", "db")), claiming("extra", value.MapOf("Roles", "db")), claiming("drop", "roles")} {
		result, err := f.compile(req)
		if err == nil || !strings.Contains(err.Error(), "top.sls: the top file changes the trusted grain") || result.Answer.Len() > 0 {
			t.Errorf("%s gets %v, and the error %v", req.Minion.Grains, result.Answer, err)
		}
	}
}

// As in Salt, all the targets are decided before any sls is rendered.
func TestAGrainThatAnSLSWritesReachesNoTarget(t *testing.T) {
	f := setup(t, "", map[string]string{
		"top.sls": "base: {'*': [a], 'G@tier:web': [b]}", "a.sls": "{% do grains.update({'tier': 'web'}) %}a: 1", "b.sls": "b: 1",
	})
	f.gives(as("web01"), "{'a': 1}")
}

func liveHeap() int {
	var stats runtime.MemStats
	for range 3 { // pools and cleanups take more than one
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestALargeTopIsNotKeptForEachMinion(t *testing.T) {
	const minions, limit = 40, 4 << 20
	for _, c := range []struct {
		name, own string
		most      int
	}{
		{"each minion has its own", "grains.id", 256 << 10},
		{"each pair of minions has its own", "grains.pair", limit * 5 / 4},
	} {
		text := "base:\n  '{{ " + c.own + " }}': [a]\n  '*': [a]\n"
		for i := range 500 {
			text += fmt.Sprintf("  'host%d* and G@os:Debian': [a]\n", i)
		}
		f := setup(t, fmt.Sprint("render_cache_size = ", limit), map[string]string{"top.sls": text, "a.sls": "a: 1"})
		f.gives(as("first", "pair", "none"), "{'a': 1}")
		before, counted := liveHeap(), f.opts.Renderer.Size()
		for i := range minions {
			f.gives(as(fmt.Sprint("web", i), "pair", fmt.Sprint("pair", i/2)), "{'a': 1}")
		}
		held, counted := liveHeap()-before, f.opts.Renderer.Size()-counted
		t.Logf("%s: %d bytes are held, and %d counted", c.name, held, counted)
		if held > c.most || held > counted*5/4+128<<10 {
			t.Errorf("%s: %d minions leave %d bytes in use, of which the cache counts %d", c.name, minions, held, counted)
		}
		runtime.KeepAlive(f)
	}
}
