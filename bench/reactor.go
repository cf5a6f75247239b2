package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
)

const (
	reactionsPerTurn = 40
	reactionTag      = "bench/react"
	reactorFile      = "reactor/echo.sls"
	reactorText      = `{% if data['data']['text'] %}
echo:
  local.test.echo:
    - tgt: {{ data['id'] }}
    - args:
      - text: {{ data['data']['text'] }}
{% endif %}
`
)

// reactorBench has masters of its own, since a reactor makes all of salt-master's other work dearer too.
func reactorBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 20, "how many minions connect")
	alone := flags.Bool("alone", false, "leave salt-master out, and so the ratio: for tuning")
	return func(t lab.T) {
		site := &site{files: map[string]string{reactorFile: reactorText}, reacts: true}
		for range minionKeys {
			site.keys = append(site.keys, tenantKey(t))
		}
		fleets := []*fleet{{t: t, site: site, master: site.startStrait(t, "Strait", lab.Build(t, "master"))}}
		results := scoreboard{table: table{{"Work", "Strait"}}}
		if !*alone {
			fleets = append(fleets, &fleet{t: t, site: site, master: site.startSalt(t, lab.Latest)})
			results.table[0] = append(results.table[0], "salt-master", "Times cheaper", "Target")
		}
		for _, f := range fleets {
			f.grow(max(*minions, 1))
			f.awaitAll()
			f.awaitReactor()
		}
		results.add("a reaction", "ms", masterRow{turn: (*fleet).react}.measure(fleets), 20)
		results.finish(t)
	}
}

// awaitReactor raises events until one starts a job, since Salt's reactor loses those that come while it starts.
func (f *fleet) awaitReactor() {
	m := f.minions[0]
	for try := 0; ; try++ {
		if try == 20 {
			f.t.Fatalf("%s: no event starts a job", f.master.name)
		}
		text := fmt.Sprint("try ", try)
		must(f.t, m.raise(context.Background(), text))
		if m.awaitEcho(text, 10*time.Second) {
			return
		}
	}
}

func (m *simulated) raise(ctx context.Context, text string) error {
	_, err := m.Request(ctx, value.MapOf("cmd", "_minion_event", "tag", reactionTag, "data", value.MapOf("text", text)))
	return err
}

// awaitEcho reports whether the minion answers a job for a text in time.
func (m *simulated) awaitEcho(text string, timeout time.Duration) bool {
	for deadline := time.After(timeout); ; {
		select {
		case echoed := <-m.echoed:
			if echoed == text {
				return true
			}
		case <-deadline:
			return false
		}
	}
}

// react has each minion raise one event after another, and wait until it has answered the job that the last one started.
func (f *fleet) react(turn int) int {
	each := max(f.master.repeats*reactionsPerTurn/len(f.minions), 1)
	f.each(len(f.minions), func(ctx context.Context, i int) error {
		m := f.minions[i]
		for n := range each {
			text := fmt.Sprintf("event %d of turn %d", n, turn)
			if err := m.raise(ctx, text); err != nil {
				return err
			}
			if !m.awaitEcho(text, lab.Timeout) {
				return fmt.Errorf("%s got no job for %q", m.ID, text)
			}
		}
		return nil
	})
	return each * len(f.minions)
}

// echo answers the job of a reaction.
func (m *simulated) echo(ctx context.Context, job *value.Map) {
	keywords, _ := job.List("arg")[0].(*value.Map)
	_, _ = m.Request(ctx, value.MapOf("cmd", "_return", "success", true, "return", keywords.Get("text"), "retcode", 0,
		"jid", job.Get("jid"), "fun", "test.echo", "fun_args", job.Get("arg"), "user", job.Get("user")))
	select {
	case m.echoed <- keywords.Text("text"):
	case <-ctx.Done():
	}
}
