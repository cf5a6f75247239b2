package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	fairLimit = 3 // times the idle master's 99th percentile
	// Each phase takes this many samples of each kind, with a pause before every one.
	fairSamples = 250
	fairPause   = 5 * time.Millisecond

	floodSignIns = 64 // connections

	// runawayTemplate keeps allocating until it meets the limit of a render. A render that fails is not remembered.
	runawayTemplate = "{% for i in range(10000) %}{% for j in range(10000) %}{% set x = [i, j] %}{% endfor %}{% endfor %}"
)

// hostNoisy times a quiet tenant's ping and pillar, on an idle master and on one that another tenant floods, in turns.
func hostNoisy(t lab.T, rounds, renderers int) (missed []string) {
	ctx, h, noisyAddr := context.Background(), newHost(t), lab.FreeAddr(t)
	tables := fmt.Sprintf("[tenant.quiet]\n%s[tenant.noisy]\nlisten = [%q]\nauto_accept = true\n%s", h.plant("quiet"), noisyAddr, h.plant("noisy"))
	lab.WriteTree(t, h.dir, map[string]string{"noisy/pillar/common.sls": runawayTemplate})
	h.start(tables)
	minion, operator := h.join("quiet", tenantKey(t)), h.operator("quiet")
	t.Cleanup(minion.Close)
	t.Cleanup(operator.Close)
	answerPings(t, minion)

	probes := []struct {
		name string
		ask  func()
	}{
		{"ping", func() {
			returned := false
			for message, err := range operator.Stream(ctx, "POST", "jobs", value.MapOf("tgt", "web01", "fun", "test.ping")) {
				must(t, err)
				returned = returned || message.Get("return") == true
			}
			if !returned {
				t.Fatalf("a ping got no return")
			}
		}},
		{"pillar", func() {
			pillar, err := minion.Pillar(ctx, value.MapOf("grains", &value.Map{}))
			if err != nil || pillar.Text("tenant") != "quiet" {
				t.Fatalf("the pillar is %v: %v", pillar, err)
			}
		}},
	}
	sample := func(times map[string][]float64, n int) {
		for range n {
			for _, probe := range probes {
				time.Sleep(fairPause)
				start := time.Now()
				probe.ask()
				times[probe.name] = append(times[probe.name], per(time.Since(start), time.Millisecond, 1))
			}
		}
	}
	noisy := func() (u tenant.Usage) {
		must(t, operator.Call(ctx, "GET", "/v1/tenants/noisy/usage", nil, &u))
		return u
	}

	self, err := os.Executable()
	must(t, err)
	idle, flooded := map[string][]float64{}, map[string][]float64{}
	var busy, cpu time.Duration
	sample(map[string][]float64{}, 20)
	for range rounds {
		sample(idle, fairSamples)
		before := noisy()
		// The flood would come from other machines, so it must not take the master's cores.
		flood := lab.Start(t, exec.Command("nice", "-n", "19", self, "tenants", "-flood", noisyAddr, "-renderers", fmt.Sprint(renderers)))
		flood.Until("flood", func() bool {
			now := noisy()
			return now.Minions > before.Minions+floodSignIns && (renderers == 0 || now.Renders > before.Renders)
		})
		start := time.Now()
		cpu += cost(t, h.Pid(), func() { sample(flooded, fairSamples) }).cpu
		busy += time.Since(start)
		if flood.Exited() {
			t.Fatalf("the flood ended early: %s", flood.Log())
		}
		flood.Kill()
		lab.Eventually(t, "the master to be idle again", func() bool {
			const look = 500 * time.Millisecond
			return cost(t, h.Pid(), func() { time.Sleep(look) }).cpu < look/50
		})
	}

	results := table{{"quiet tenant, ms", "idle median", "flooded median", "idle p99", "flooded p99", "times", "target"}}
	for _, probe := range probes {
		calm, storm := idle[probe.name], flooded[probe.name]
		ratio := tail(storm) / tail(calm)
		results.add(probe.name, figure(median(calm)), figure(median(storm)), figure(tail(calm)), figure(tail(storm)), figure(ratio), fmt.Sprint(fairLimit))
		if ratio > fairLimit {
			missed = append(missed, "fair: "+probe.name)
		}
	}
	results.print(os.Stdout)
	u := noisy()
	fmt.Printf("The noisy tenant made %d requests, enrolled %d minions and rendered %d files in %.1f s.\n"+
		"Flooded, the master used %s cores.\n\n", u.Requests, u.Minions, u.Renders, u.RenderSeconds, figure(per(cpu, busy, 1)))
	return missed
}

// tail returns the 99th percentile.
func tail(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*99/100]
}

// answerPings returns true for every job, until the test ends.
func answerPings(t lab.T, minion *channel.Client) {
	ctx, stop := context.WithCancel(context.Background())
	publishes, err := minion.Subscribe(ctx)
	must(t, err)
	var answering sync.WaitGroup
	t.Cleanup(func() { stop(); answering.Wait() })
	answering.Go(func() {
		for job, err := publishes.Next(ctx); err == nil; job, err = publishes.Next(ctx) {
			// The ping reports a return that is missing.
			_, _ = minion.Request(ctx, value.MapOf("cmd", "_return", "jid", job.Get("jid"), "fun", job.Get("fun"), "return", true, "retcode", 0))
		}
	})
}

// floodTenant signs in under new ids and asks for pillars, as fast as the master takes them, until it is killed.
func floodTenant(t lab.T, addr string, renderers int) {
	ctx, key, failed := context.Background(), tenantKey(t), make(chan error)
	for i := range renderers {
		minion := channel.New(channel.Config{
			Minion: auth.Minion{ID: fmt.Sprint("render", os.Getpid(), "-", i), Key: key},
			Dial:   channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: addr}),
		})
		_, err := minion.SignIn(ctx)
		must(t, err)
		defer minion.Close()
		go func() {
			time.Sleep(time.Second) // for the others to sign in
			for {
				if pillar, err := minion.Pillar(ctx, value.MapOf("grains", &value.Map{})); err != nil || !pillar.Has("_errors") {
					failed <- fmt.Errorf("the runaway template gave %v: %w", pillar, err)
				}
			}
		}()
	}
	for i := range floodSignIns {
		go func() {
			failed <- floodSignIn(addr, auth.Minion{ID: fmt.Sprint("flood", os.Getpid(), "-", i), Key: key})
		}()
	}
	must(t, <-failed)
}

// floodSignIn opens no reply, which would cost it as much as the master.
func floodSignIn(addr string, minion auth.Minion) error {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	var load *value.Map
	_, _ = minion.SignIn(func(first *value.Map) (*value.Map, error) {
		load = first
		return nil, errors.ErrUnsupported
	})
	frames := wire.NewFrames(conn, wire.Limits{})
	for n := 0; ; n++ {
		load.Set("id", fmt.Sprint(minion.ID, "-", n))
		err := errors.Join(conn.SetDeadline(time.Now().Add(5*time.Second)), // as a stock minion waits
			frames.Write(value.MapOf("mid", n), value.MapOf("enc", "clear", "load", load, "version", 3)))
		if err != nil {
			return err
		}
		if _, _, err := frames.Read(); errors.Is(err, os.ErrDeadlineExceeded) {
			frames = wire.NewFrames(conn, wire.Limits{})
		} else if err != nil {
			return err
		}
	}
}
