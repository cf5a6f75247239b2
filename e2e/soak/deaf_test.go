//go:build e2e

package soak

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

// deafMinions adds two minions that never read. One is sent jobs, and the other asks for files. The master must drop
// both; they stay connected to the edge until the fault is healed.
func (r *run) deafMinions() fault {
	var leave func()
	return fault{
		name: "add minions that never read", sign: "minions dropped",
		strike: func() (dropped int) {
			ctx, cancel := context.WithCancel(r.ctx)
			var deaf sync.WaitGroup
			leave = func() {
				cancel()
				deaf.Wait()
			}
			drops := func(m *minion) int {
				return r.nodes[0].metric(fmt.Sprintf(`strait_master_refusals_total{reason="not_reading",tenant=%q}`, m.tenant))
			}
			// The master counts by tenant, so each has its own.
			subscriber, asker := r.minions[0], r.minions[len(r.minions)-1]
			before := [...]int{drops(subscriber), drops(asker)}
			flood, enough := context.WithCancel(ctx)
			defer enough()
			deaf.Go(func() { subscriber.subscribeDeafly(ctx, flood) })
			deaf.Go(func() { asker.askDeafly(ctx) })
			r.await("the subscriber to be dropped", func() bool { return drops(subscriber) > before[0] })
			enough()
			r.await("the asker to be dropped", func() bool { return drops(asker) > before[1] })
			return 2
		},
		heal: func() { leave() },
	}
}

const deafID = "deaf"

// deafTwin returns a client that has the minion's tenant and key, and has signed in. wrap gets each of its later connections.
func (m *minion) deafTwin(ctx context.Context, wrap func(net.Conn) net.Conn) *channel.Client {
	config, direct := m.config, m.directlyTo(0)
	signedIn := false
	config.Minion.ID, config.Version, config.Timeout = deafID, 3, time.Hour
	config.Dial = func(ctx context.Context, s dial.Stream, port int) (net.Conn, error) {
		conn, err := direct(ctx, s, port)
		if err == nil && signedIn {
			conn = wrap(conn)
		}
		return conn, err
	}
	client := channel.New(config)
	for !signedIn && ctx.Err() == nil && m.pause(retryAfter) {
		_, err := client.SignIn(ctx)
		signedIn = err == nil
	}
	client.Close()
	return client
}

// subscribeDeafly holds a stream until ctx ends, and has jobs sent to it until flood does.
func (m *minion) subscribeDeafly(ctx, flood context.Context) {
	client := m.deafTwin(ctx, func(conn net.Conn) net.Conn { return conn })
	order := value.MapOf("tgt", deafID, "fun", "test.echo", "arg", []any{strings.Repeat("x", 31<<10)}, "async", true)
	for n := 0; flood.Err() == nil && m.pause(50*time.Millisecond); n++ {
		if n%100 == 0 { // a hello that came too slowly is dropped without a word
			if stream, err := client.Subscribe(ctx); err == nil {
				context.AfterFunc(ctx, stream.Close)
			}
		}
		m.publish(0, m.tenant, "", order, true)
	}
}

func (m *minion) askDeafly(ctx context.Context) {
	client := m.deafTwin(ctx, func(conn net.Conn) net.Conn { return babbler{conn, ctx} })
	for ctx.Err() == nil && m.pause(retryAfter) {
		_, _ = client.Request(ctx, value.MapOf("cmd", "_serve_file", "saltenv", "base", "path", "page", "loc", 0)) // it cannot succeed
	}
}

// A babbler repeats its request for ever, and reads nothing.
type babbler struct {
	net.Conn
	ctx context.Context
}

func (b babbler) Write(request []byte) (int, error) {
	for {
		if _, err := b.Conn.Write(request); err != nil {
			return 0, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (b babbler) Read([]byte) (int, error) {
	<-b.ctx.Done()
	return 0, b.ctx.Err()
}
