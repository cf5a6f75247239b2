package sls

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"strait/internal/target"
	"strait/internal/value"
)

// readings are all the ways in which a template can learn of its input.
var readings = []string{
	"grains.get('a')", "grains.get('b')", "'a' in grains", "grains", "grains | length", "grains.get(1)", "salt['grains.get']('b:x')",
	"salt.grains.fetch('a')", "salt.pillar.fetch('a')",
	"grains.get(pillar.get('a') | string)", "pillar.get(opts.id)", "salt['pillar.get']('a', 0)", "pillar | list", "salt.config.get('a')",
	"opts.id", "opts.get('a')", "opts.grains", "opts | length", "salt.grains.filter_by({'a': 1, '1': 2}, 'a')", "salt.grains.items()",
	"salt.match.glob('a*')", "salt.match.compound('N@g')", "salt.match.grain('a:1')", "salt.match.pillar('a:a')", "salt.match.glob('b', 'b')",
	"salt.pillar.file_exists('b.txt')", "host()", "extra | default(0)", "sls", "grains.pop('a', 0)", "salt.grains.get('b', []) | string",
	"'padding ' * 70",
	"salt.slsutil.renderer(string='x: \"{{ grains.get(\"b\") is none }}\"')",
}

var templates = rapid.Custom(func(t *rapid.T) string {
	reading := rapid.SampledFrom(readings)
	text := "{% macro host() %}{% include opts.id ~ '.txt' ignore missing %}{% endmacro %}\n"
	for i := range rapid.IntRange(1, 3).Draw(t, "lines") {
		text += fmt.Sprintf("k%d: {{ [(%s) if (%s) else (%s)] | tojson }}\n", i, reading.Draw(t, "then"), reading.Draw(t, "if"), reading.Draw(t, "else"))
	}
	return text
})

// nearMisses gives maps that differ only slightly from one another.
var nearMisses = rapid.Custom(func(t *rapid.T) *value.Map {
	long := strings.Repeat("x", 200)
	values := []any{nil, int64(1), 1.0, true, "1", "a", "", long + "a", long + "b", []any{}, []any{"a", "b"}, []any{"ab"}, mapOf("{x: 1, y: 2}"), mapOf("{y: 2, x: 1}")}
	m := &value.Map{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]any{"a", "b", int64(1)}), 0, 3).Draw(t, "keys") {
		m.Set(key, rapid.SampledFrom(values).Draw(t, "value"))
	}
	return m
})

func TestRememberedEqualsFresh(t *testing.T) {
	one, two := write(t, map[string]string{"a.txt": "one"}), write(t, map[string]string{"a.txt": "two", "b.txt": "{{ grains.get('b') }}"})
	trees := []Files{base(one), base(two), base(one, two)}
	groups := []*target.Groups{nil, must(target.NewGroups(mapOf("g: a*"))), must(target.NewGroups(mapOf("g: G@b:a")))}
	inputs := rapid.Custom(func(t *rapid.T) Input {
		return Input{
			SaltEnv: "base", Files: rapid.SampledFrom(trees).Draw(t, "tree"), Groups: rapid.SampledFrom(groups).Draw(t, "groups"),
			ID: rapid.SampledFrom([]string{"a", "b", "ab"}).Draw(t, "id"), SLS: rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "sls"),
			Grains: nearMisses.Draw(t, "grains"), Pillar: nearMisses.Draw(t, "pillar"), Opts: nearMisses.Draw(t, "opts"),
			Defaults: rapid.SampledFrom([]*value.Map{nil, nil, nil, mapOf("extra: 1"), mapOf("extra: true")}).Draw(t, "defaults"),
		}
	})
	minions := rapid.SliceOfN(inputs, 300, 300).Example(1)
	var wg sync.WaitGroup
	for _, size := range []Config{{}, {HostConfig: HostConfig{CacheSize: 16 << 10}}} {
		r := renderer(size)
		for half := range 2 {
			wg.Go(func() {
				for seed := range 50 {
					compareWithFresh(t, r, templates.Example(seed), minions[half*150+seed:][:40])
				}
			})
		}
	}
	wg.Wait()
}

func compareWithFresh(t *testing.T, r *Renderer, text string, minions []Input) {
	merged := value.Merger{Lists: true}
	for _, in := range minions {
		in.Text = []byte(text)
		result, err := r.Render(t.Context(), &in)
		if want := shown(renderer(Config{}).Render(t.Context(), &in)); err != nil || shown(result, nil) != want {
			t.Errorf("%s\nfor %s\n got %s\nwant %s", text, value.Repr([]any{in.ID, in.Grains, in.Pillar, in.Opts}), shown(result, err), want)
			return
		}
		data, _ := result.Data.(*value.Map)
		merged.Add(data)
	}
}

func TestRemembersByWhatWasRead(t *testing.T) {
	for reading, want := range map[string][]bool{ // whether it is remembered for: the same minion, another web host, another OS
		"1":                        {true, true, true},
		"grains.os":                {true, true, false},
		"salt.match.glob('web*')":  {true, true, true},
		"opts.id":                  {true, false, false},
		"grains | length":          {true, false, false},
		"salt.random.seed(9, 'a')": {true, true, true},
		"salt.random.rand_int()":   {false, false, false},
		"none | strftime":          {false, false, false},
		"[1, 2] | random":          {false, false, false},
	} {
		r, in := renderer(Config{}), inputFor(t, map[string]string{"a.sls": "a: {{ " + reading + " }}"})
		in.Grains = mapOf("{id: web01, os: Debian}")
		must(r.Render(t.Context(), in))
		var got []bool
		for _, grains := range []string{"{id: web01, os: Debian}", "{id: web02, os: Debian}", "{id: web03, os: Arch}"} {
			in.Grains = mapOf(grains)
			in.ID = in.Grains.Text("id")
			got = append(got, r.cache.cachedResult(must(in.source()), in) != nil)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: remembered is %v, want %v", reading, got, want)
		}
	}
}

func TestCacheKeepsToItsSize(t *testing.T) {
	const limit = 64 << 10
	r, in := renderer(Config{HostConfig: HostConfig{CacheSize: limit}}), inputFor(t, map[string]string{"a.sls": "a: {{ opts.id }}", "b.sls": "b: 1"})
	common := *in
	common.Path = "b.sls"
	first := must(r.Render(t.Context(), &common))
	for i := range 2000 {
		in.ID = fmt.Sprint("web", i)
		must(r.Render(t.Context(), in))
		if must(r.Render(t.Context(), &common)) != first {
			t.Fatalf("a result in constant use was dropped after %d others", i)
		}
	}
	size := 0
	for _, n := range r.cache.nodes {
		size += n.size
	}
	if size != r.cache.size || size > limit || size < limit/2 {
		t.Errorf("the cache holds %d bytes and counts %d, with a limit of %d", size, r.cache.size, limit)
	}
}

func BenchmarkRender(b *testing.B) {
	in := inputFor(b, map[string]string{
		"a.sls":     "{% from 'map.jinja' import pkg %}\nweb:\n  name: {{ grains.id }}\n  pkg: {{ pkg }}\n  ports: [80, 443]\n",
		"map.jinja": "{% set pkg = salt['grains.filter_by']({'Debian': 'apache2', 'default': 'httpd'}) %}",
	})
	minions := make([]Input, 100_000)
	for i := range minions {
		minions[i] = *in
		minions[i].Grains = value.MapOf("id", fmt.Sprintf("web%d.example.com", i), "os_family", "Debian")
	}
	for _, count := range []int{1, len(minions)} {
		b.Run(fmt.Sprint("warm/minions=", count), func(b *testing.B) {
			r := renderer(Config{})
			for i := range count {
				must(r.Render(b.Context(), &minions[i]))
			}
			for i := 0; b.Loop(); i++ {
				must(r.Render(b.Context(), &minions[i%count]))
			}
			b.ReportMetric(float64(r.cache.size)/float64(count), "cached-B/minion")
		})
	}
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			must(renderer(Config{}).Render(b.Context(), &minions[0]))
		}
	})
}
