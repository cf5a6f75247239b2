//go:build e2e && linux

package limits

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

// The sizes here are the defaults, as the manual gives them.
func TestOneMessageAtATime(t *testing.T) {
	m := startMaster(t, 1536*mib, "", "", nil)
	asks := func(want any, cmd string, fields ...any) func(*testing.T) {
		return func(t *testing.T) { m.minion(t, "web01").want(t, want, cmd, fields...) }
	}
	returns := func(want, data any) func(*testing.T) { return asks(want, "_return", "jid", "req", "return", data) }
	sends := func(opening string) func(*testing.T) {
		return func(t *testing.T) { wantCutOff(t, dial(t, "", m.addr), opening) }
	}
	signsIn := func(welcome bool, id string, padding any) func(*testing.T) {
		return func(t *testing.T) {
			n := m.stranger(t, id)
			n.Grains = value.MapOf("padding", padding)
			if err := n.signIn(); (err == nil) != welcome {
				t.Errorf("the sign-in gave %v", err)
			}
		}
	}
	offers := func(answered bool, bits int) func(*testing.T) {
		return func(t *testing.T) {
			key := minionKey().PublicKey
			key.N = new(big.Int).SetBit(key.N, bits-1, 1)
			load := value.MapOf("cmd", "_auth", "id", fmt.Sprint("bits", bits), "nonce", "n", "pub", auth.PublicText(&key))
			if _, err := m.stranger(t, "").exchange(value.MapOf("enc", "clear", "load", load, "version", 3)); (err == nil) != answered {
				t.Errorf("the sign-in gave %v", err)
			}
		}
	}
	nested := func(depth int) wire.Packed { return wire.Packed(strings.Repeat("\x91", depth) + "\xc0") }
	functions := func(n int) *value.Map {
		data := &value.Map{}
		for i := range n {
			data.Set(i, nil)
		}
		return data
	}
	none, refused := &value.Map{}, value.MapOf("_errors", []any{"Compiling the pillar was refused. The master's log has the details."})
	m.try(t,
		limit{"max_clear_frame", "too_large", signsIn(true, "web01", make([]byte, 63*kib)), sends(opening("clear") + header(0xc6, 2*gib))},
		limit{"values in the clear", "too_large", signsIn(true, "web01", emptyMaps(2000)), signsIn(false, "web01", emptyMaps(60_000))},
		limit{"an id", "bad_id", signsIn(true, strings.Repeat("a", 255), nil), signsIn(false, strings.Repeat("a", 60_000), nil)},
		limit{"a key", "bad_sign_in", offers(true, 8192), offers(false, 300_000)},
		limit{"max_boxed_frame", "too_large", returns(true, make([]byte, 64*mib-kib)), sends(opening("aes") + header(0xc6, 2*gib))},
		limit{"nesting", "bad_frame", returns(true, nested(99)), returns("bad load", nested(10*mib))},
		limit{"values", "bad_frame", returns(true, emptyMaps(3_999_900)), returns("bad load", emptyMaps(60*mib))},
		limit{
			"max_grains_size", "over_quota", asks(none, "_pillar", "grains", value.MapOf("g", make([]byte, 4*mib-kib))),
			asks(refused, "_pillar", "grains", value.MapOf("g", make([]byte, 32*mib))),
		},
		limit{
			"signed grains", "over_quota", asks(none, "_pillar", "grains", value.MapOf(auth.SignedGrain, make([]any, 64))),
			asks(refused, "_pillar", "grains", value.MapOf(auth.SignedGrain, make([]any, 100_000))),
		},
		limit{
			"max_event_size", "over_quota", asks(true, "_minion_event", "tag", "log", "data", make([]byte, mib-kib)),
			asks(false, "_minion_event", "tag", "log", "data", make([]byte, 32*mib)),
		},
		limit{"functions in the mine", "over_quota", asks(true, "_mine", "data", functions(1024)), asks(false, "_mine", "data", functions(100_000))},
		limit{
			"a minion's target", "not_allowed",
			asks(value.MapOf("web01", nil), "_mine_get", "fun", "0", "tgt_type", "compound", "tgt", strings.Repeat("x or ", mib/5-10)+"web01"),
			asks(none, "_mine_get", "fun", "0", "tgt_type", "compound", "tgt", strings.Repeat("x or ", 32*mib/5)+"web01"),
		},
		limit{
			"patterns in a minion's target", "not_allowed",
			asks(value.MapOf("web01", nil), "_mine_get", "fun", "0", "tgt_type", "compound", "tgt", strings.Repeat("E@x{1000} or ", 512)+"web01"),
			asks(none, "_mine_get", "fun", "0", "tgt_type", "compound", "tgt", strings.Repeat("E@x{1000} or ", 80_000)+"web01"),
		},
		limit{"a hello", "too_large", func(t *testing.T) {
			n := m.minion(t, "db01").on(dial(t, "", m.addr))
			_ = n.hello("padding", make([]byte, 63*kib))
			lab.Output(t, m.command(t, "run", "--async", "-t", "60", "db01", "test.ping"))
			if _, _, err := n.frames.Read(); err != nil {
				t.Errorf("no job came: %v", err)
			}
		}, func(t *testing.T) {
			n := m.minion(t, "db01").on(dial(t, "", m.addr))
			_ = n.hello("padding", emptyMaps(3_000_000))
			wantClosed(t, n.conn)
		}},
	)
}

func TestZeroMQFrames(t *testing.T) {
	m := startMaster(t, 512*mib, "", "", nil)
	request := func(length int) string { // ZMTP 2.0: a REQ socket's greeting, an empty frame, and a long one's header
		return "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x01\x03\x00\x00" + "\x01\x00" + "\x02\x00\x00\x00" + header(0, length)
	}
	m.try(t, limit{"max_boxed_frame", "too_large", func(t *testing.T) {
		conn, envelope := dial(t, "", m.addr), wire.Marshal(value.MapOf("enc", "aes", "load", make([]byte, 64*mib), "version", 3))
		must(io.WriteString(conn, request(len(envelope))))
		must(conn.Write(envelope))
		reply := make([]byte, 14+4+len("\xa8bad load")) // it is under no key, which only a whole frame can show
		if _, err := io.ReadFull(conn, reply); err != nil || !strings.HasSuffix(string(reply), "bad load") {
			t.Errorf("the reply is %q: %v", reply, err)
		}
	}, func(t *testing.T) { wantCutOff(t, dial(t, "", m.addr), request(2*gib)) }})
}

const (
	floodCap = 512 * mib
	// budgets fit a master under floodCap.
	budgets = `max_boxed_frame = "8MiB"
max_unverified_per_source = "32MiB"
max_unverified = "64MiB"
max_request_memory = "160MiB"
`
)

// flood has each of some minions return, on each of several connections at once, a load that unpacks to 30 MiB.
func (m *master) flood(t *testing.T, minions, connections int) (stored int) {
	var all []*minion
	for i := range minions {
		n := m.minion(t, fmt.Sprint("flood", i))
		for range connections {
			all = append(all, n.on(dial(t, "", m.addr)))
		}
	}
	var taken atomic.Int64
	load := emptyMaps(600_000)
	atOnce(len(all), func(i int) {
		if answer, _ := all[i].ask("_return", "jid", "req", "return", load); answer == true {
			taken.Add(1)
		}
	})
	return int(taken.Load())
}

// unfinished has each of many connections announce a box, and send all but its end, or as much as is taken in time.
func (m *master) unfinished(t *testing.T, sources, each int, timeout time.Duration) {
	frame := append([]byte(opening("aes")+header(0xc6, 8*mib)), make([]byte, 8*mib-1)...)
	var conns []net.Conn
	for i := range sources * each {
		conns = append(conns, dial(t, source(i%sources), m.addr))
	}
	atOnce(len(conns), func(i int) {
		_ = conns[i].SetWriteDeadline(time.Now().Add(timeout))
		_, _ = conns[i].Write(frame)
	})
}

// This is the control: a flood from TestFloods, under the same cap, kills a master whose budget is too large for it.
func TestTheCapBites(t *testing.T) {
	m := startMaster(t, floodCap, `max_unverified = "64GiB"`, "", nil)
	m.unfinished(t, 100, 1, lab.Timeout)
	if m.Wait(); !strings.Contains(m.Log(), "out of memory") && !strings.Contains(m.Log(), "cannot allocate memory") {
		t.Error("the master died of something else")
	}
}

func TestFloods(t *testing.T) {
	m := startMaster(t, floodCap, budgets+`frame_timeout = "12s"`, `max_event_backlog = "8MiB"
max_event_rate = "1GiB"
max_stored_bytes_per_minion = "32MiB"`, nil)
	fits := func(sources, each int) func(*testing.T) {
		return func(t *testing.T) {
			var all []*minion
			for i := range sources * each {
				all = append(all, m.minion(t, fmt.Sprint("web", i)).on(dial(t, source(i%sources), m.addr)))
			}
			atOnce(len(all), func(i int) { all[i].want(t, &value.Map{}, "_master_tops", "padding", make([]byte, 8*mib-kib)) })
		}
	}
	stalls := func(sources, each int) func(*testing.T) {
		return func(t *testing.T) {
			m.unfinished(t, sources, each, 2*time.Second)
			m.minion(t, "web01").want(t, true, "_return", "jid", "req", "return", make([]byte, mib))
		}
	}
	m.try(t,
		limit{"max_unverified_per_source", "too_slow", fits(1, 12), stalls(1, 100)},
		limit{"max_unverified", "too_slow", fits(12, 1), stalls(100, 1)},
		limit{"max_request_memory", "no_room", func(t *testing.T) {
			if stored := m.flood(t, 24, 1); stored != 24 {
				t.Errorf("of requests that only had to wait their turn, %d were stored", stored)
			}
		}, func(t *testing.T) { m.minion(t, "web01").want(t, hungUp, "_return", "return", emptyMaps(3_900_000)) }},
		limit{"one minion's heavy requests", "", func(t *testing.T) {
			if stored := m.flood(t, 1, 9); stored != 9 {
				t.Errorf("%d were stored", stored)
			}
		}, func(t *testing.T) {
			if stored := m.flood(t, 1, 31); stored != 31 {
				t.Errorf("of requests that only had to wait their turn, %d were stored", stored)
			}
		}},
		limit{"max_stored_bytes_per_minion", "over_quota", func(t *testing.T) {
			for range 8 {
				m.minion(t, "hoarder").want(t, true, "_return", "jid", "req", "return", lab.Noise(4*mib-kib))
			}
		}, func(t *testing.T) {
			n := m.minion(t, "hoarder")
			n.want(t, true, "_return", "jid", "req", "return", lab.Noise(4*mib)) // which takes it over
			for range 8 {
				n.want(t, false, "_return", "jid", "req", "return", lab.Noise(4*mib))
			}
		}},
	)

	token := m.login(t)
	raise := func(t *testing.T, events int) {
		n := m.minion(t, "noisy")
		for range events {
			n.want(t, true, "_minion_event", "tag", "log", "data", []any{emptyMaps(100_000), make([]byte, 400*kib)})
		}
	}
	m.try(t, limit{"max_event_backlog", "not_reading", func(t *testing.T) {
		events := m.listen(t, token)
		raise(t, 12)
		for heard := 0; heard < 12; {
			line, err := events.ReadString('\n')
			if err != nil {
				t.Fatalf("after %d events: %v", heard, err)
			} else if line == "tag: log\n" {
				heard++
			}
		}
	}, func(t *testing.T) {
		m.listen(t, token)
		raise(t, 120) // 700 MiB, unpacked
	}})
}

var stillWaiting = regexp.MustCompile(`strait_master_waiting\{.*\} [1-9]`)

func TestCountsAndWaits(t *testing.T) {
	m := startMaster(t, 512*mib, "frame_timeout = \"5s\"\nidle_timeout = \"5s\"",
		"max_streams = 20\nmax_event_size = \"1KiB\"\nmax_event_rate = 2\nmax_minions = 40\nmax_waiting = 8", nil)
	m.serves(t)
	subscribe := func(t *testing.T, from, to int) {
		for i := from; i < to; i++ {
			_ = m.minion(t, fmt.Sprint("web", i)).on(dial(t, "", m.addr)).hello()
		}
	}
	m.try(t,
		limit{"max_streams", "too_many_streams", func(t *testing.T) {
			subscribe(t, 0, 20)
			m.Until("have 20 streams", func() bool {
				return strings.Contains(m.metrics(t), `connected_minions{tenant="acme"} 20`)
			})
		}, func(t *testing.T) { subscribe(t, 20, 38) }},
		limit{"max_minions", "tenant_full", func(t *testing.T) { m.minion(t, "last") }, func(t *testing.T) {
			for i := range 100 {
				if err := m.stranger(t, fmt.Sprint("late", i)).signIn(); !errors.Is(err, auth.Full) {
					t.Fatalf("the sign-in gave %v", err)
				}
			}
		}},
		limit{"max_event_rate", "over_quota", func(t *testing.T) {
			m.minion(t, "last").want(t, true, "_minion_event", "tag", "log", "data", make([]byte, 900))
		}, func(t *testing.T) {
			m.minion(t, "last").want(t, false, "_minion_event", "events", make([]any, 900))
		}},
		limit{"max_waiting", "busy", func(t *testing.T) {
			atOnce(8, func(int) {
				if err := m.stranger(t, "last").signIn(); err != nil {
					t.Errorf("the sign-in gave %v", err)
				}
			})
		}, func(t *testing.T) {
			load := value.MapOf("cmd", "_auth", "id", "last", "nonce", "n", "pub", auth.PublicText(&minionKey().PublicKey))
			var crowd []*minion
			for range 500 {
				crowd = append(crowd, m.stranger(t, ""))
			}
			for _, n := range crowd {
				_ = n.frames.Write(value.MapOf("mid", 1), value.MapOf("enc", "clear", "load", load, "version", 3))
			}
			m.Until("work off the rest", func() bool { return !stillWaiting.MatchString(m.metrics(t)) })
		}},
		limit{"frame_timeout and idle_timeout", "too_slow", func(t *testing.T) {
			n := m.stranger(t, "")
			must(io.WriteString(n.conn, opening("aes")))
			time.Sleep(time.Second / 2)
			must(io.WriteString(n.conn, "\xc0"))
			if _, _, err := n.frames.Read(); err != nil {
				t.Errorf("a slow frame got no answer: %v", err)
			}
		}, func(t *testing.T) {
			slow, idle := dial(t, "", m.addr), m.minion(t, "last")
			must(io.WriteString(slow, opening("aes")))
			wantClosed(t, slow)
			wantClosed(t, idle.conn)
		}},
	)
}

func TestRenders(t *testing.T) {
	aliases := func(levels int) string {
		text := "l0: &l0 [x, x, x, x, x, x, x, x, x, x]\n"
		for i := range levels {
			text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d, ", i), 10))
		}
		return text
	}
	loops := func(outer int) string {
		return fmt.Sprintf("{%% for _ in range(%d) %%}{%% for _ in range(10000) %%}{%% endfor %%}{%% endfor %%}", outer)
	}
	templates := []struct{ name, under, over string }{
		{"render_max_steps", loops(300), loops(100_000)},
		{"render_max_bytes", "{% set s = 'x' * 60 * 2**20 %}", "{% set l = [] %}{% for _ in range(9999) %}{% do l.append('x' * 2**20) %}{% endfor %}"},
		{"range", "{% set l = range(100000) | list %}", "{% set l = range(10**12) | list %}"},
		{"integers", "{% set n = 2 ** 65000 %}", "{% set n = 2 ** (10**12) %}"},
		{"depth of calls", "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(490) }}", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"},
		{"nesting", strings.Repeat("{% if 1 %}", 99) + strings.Repeat("{% endif %}", 99), strings.Repeat("{% if 1 %}", 100_000)},
		{"tokens", "{% if 0 %}" + strings.Repeat("{{ 1 }}", 330_000) + "{% endif %}", strings.Repeat("{{ 1 }}", 5_000_000)},
		{"aliases", aliases(5), aliases(12)},
		{"values in YAML", "a: [" + strings.Repeat("1,", 200_000) + "]", "a: [{{ '1,' * 10**7 }}]"},
	}
	files := map[string]string{"pillar/top.sls": "base: {'*': [{{ grains.get('sls', '') }}]}"}
	for i, template := range templates {
		files[fmt.Sprintf("pillar/under%d.sls", i)], files[fmt.Sprintf("pillar/over%d.sls", i)] = template.under, template.over
	}
	m := startMaster(t, gib, "", `render_timeout = "1m"`, files)
	for i, template := range templates {
		m.try(t, limit{template.name, "pillar_failed", m.compiles("web01", fmt.Sprint("under", i), true), m.compiles("web01", fmt.Sprint("over", i), false)})
	}
}

func TestWhatPillarsReadFromTheHost(t *testing.T) {
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
		"hosts/tree/file": "", "hosts/huge-tree/file": "",
		"cmdb": `#!/bin/sh
			echo {}
			case $1 in output) head -c 63M /dev/zero | tr '\0' ' ' ;; huge-output) yes ;; esac`,
	})
	if err := errors.Join(os.Truncate(filepath.Join(dir, "hosts/tree/file"), 63*mib), os.Truncate(filepath.Join(dir, "hosts/huge-tree/file"), 2*gib)); err != nil {
		t.Fatal(err)
	}
	m := startMaster(t, 1536*mib, "", fmt.Sprintf(`ext_pillar = [{file_tree = {root_dir = %q}}, {cmd_json = "%s/cmdb %%s"}]
ext_pillar_timeout = "1m"`, dir, dir), nil)
	m.try(t,
		limit{"file_tree", "pillar_failed", m.compiles("tree", "", true), m.compiles("huge-tree", "", false)},
		limit{"ext_pillar_max_output", "pillar_failed", m.compiles("output", "", true), m.compiles("huge-output", "", false)},
	)
}

func (m *master) compiles(id, sls string, works bool) func(*testing.T) {
	return func(t *testing.T) {
		pillar, err := m.minion(t, id).ask("_pillar", "grains", value.MapOf("sls", sls))
		if err != nil || pillar.(*value.Map).Has("_errors") == works {
			t.Errorf("the pillar is %.200s: %v", value.Repr(pillar), err)
		}
	}
}
