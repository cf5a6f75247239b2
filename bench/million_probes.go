package main

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"log"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

const (
	smallMinions = 6
	// These are the pauses before each ping, before each deletion, and between the requests of a minion that waits for one.
	pingPause, deletePause, requestPause = 10 * time.Millisecond, 250 * time.Millisecond, 5 * time.Millisecond
)

// probes are minions with real sockets: the small tenant's, and those of the large tenant whose keys are deleted.
// Orders go to the first node, which also has the job.
type probes struct {
	*largeCluster
	key *rsa.PrivateKey

	pings, refusals, deletions []float64 // in milliseconds
}

func (c *largeCluster) connectProbes() *probes {
	p := &probes{largeCluster: c, key: tenantKey(c.t)}
	for i := range smallMinions {
		minion := p.minion(fmt.Sprint("small", i), c.nodes[i%len(c.nodes)].addr)
		c.t.Cleanup(minion.Close)
		answerPings(c.t, minion.Client)
	}
	operator := c.nodes[0].operator(smallTenant)
	defer operator.Close()
	ping(c.t, operator, "*", smallMinions)
	return p
}

func (p *probes) minion(id, addr string) *probeMinion {
	m, open := &probeMinion{}, channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: addr})
	m.Client = channel.New(channel.Config{
		Minion: auth.Minion{ID: id, Key: p.key},
		Dial: func(ctx context.Context, s dial.Stream, advertised int) (net.Conn, error) {
			conn, err := open(ctx, s, advertised)
			return probeConn{conn, m}, err
		},
	})
	return m
}

// A probeMinion knows when it last sent a message.
type probeMinion struct {
	*channel.Client
	lastSent atomic.Pointer[time.Time]
}

type probeConn struct {
	net.Conn
	of *probeMinion
}

func (c probeConn) Write(b []byte) (int, error) {
	c.of.lastSent.Store(new(time.Now()))
	return c.Conn.Write(b)
}

// during takes samples for as long as work runs, and at least one of each kind.
func (p *probes) during(work func()) {
	p.pings, p.refusals, p.deletions = nil, nil, nil
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var group errgroup.Group
	repeat := func(tenant string, pause time.Duration, samples *[]float64, sample func(*client.Client, int) (time.Duration, error)) {
		group.Go(func() error {
			operator := p.nodes[0].operator(tenant)
			defer operator.Close()
			for n := 0; n == 0 || ctx.Err() == nil; n++ {
				time.Sleep(pause)
				took, err := sample(operator, n)
				if err != nil {
					return fmt.Errorf("the tenant %s: %w", tenant, err)
				}
				*samples = append(*samples, per(took, time.Millisecond, 1))
			}
			return nil
		})
	}
	repeat(smallTenant, pingPause, &p.pings, timePing)
	repeat(largeTenant, deletePause, &p.refusals, p.timeRefusal)
	work()
	stop()
	must(p.t, group.Wait())
}

func timePing(operator *client.Client, n int) (time.Duration, error) {
	start := time.Now()
	err := persist(func() error { return pingOne(operator, fmt.Sprint("small", n%smallMinions)) })
	return time.Since(start), err
}

// persist tries again after an error, since a node that is behind refuses to work. That counts in the sample's time.
func persist(try func() error) (err error) {
	const tries, pause = 60, time.Second
	for range tries {
		if err = try(); err == nil {
			break
		}
		log.Printf("  a probe tries again: %v", err)
		time.Sleep(pause)
	}
	return err
}

func pingOne(operator *client.Client, id string) error {
	returned := false
	for message, err := range operator.Stream(context.Background(), "POST", "jobs", value.MapOf("tgt", id, "fun", "test.ping", "timeout", 600)) {
		if err != nil {
			return err
		}
		returned = returned || message.Get("return") == true
	}
	if !returned {
		return fmt.Errorf("%s did not answer", id)
	}
	return nil
}

// timeRefusal enrols a minion at one of the other nodes. It returns the time from asking the first node to delete its key,
// until the minion has had a request refused. It notes the time of the deletion itself too.
func (p *probes) timeRefusal(operator *client.Client, n int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), scaleTimeout)
	defer cancel()
	id := fmt.Sprint("leaver", n)
	minion := p.minion(id, p.nodes[1+n%(len(p.nodes)-1)].largeAddr)
	defer minion.Close()
	change := func(act string, state client.KeyState) error {
		var changed []client.Key
		err := persist(func() error {
			return operator.Call(ctx, "POST", "keys/"+act, []client.Key{{ID: id, State: state}}, &changed)
		})
		if err == nil && len(changed) != 1 {
			err = fmt.Errorf("cannot %s the key of %s", act, id)
		}
		return err
	}
	requestUntil := func(want error) (err error) {
		for ; ctx.Err() == nil; time.Sleep(requestPause) {
			if _, err = minion.Request(ctx, value.MapOf("cmd", "_ext_nodes")); errors.Is(err, want) {
				return nil
			}
		}
		return errors.Join(ctx.Err(), err)
	}
	if err := requestUntil(auth.Pending); err != nil {
		return 0, err
	}
	if err := change("accept", client.Pending); err != nil {
		return 0, err
	}
	if err := requestUntil(nil); err != nil {
		return 0, err
	}
	start := time.Now()
	var deleting errgroup.Group
	deleting.Go(func() error {
		err := change("delete", client.Accepted)
		if p.deletions = append(p.deletions, per(time.Since(start), time.Millisecond, 1)); err != nil {
			cancel()
		}
		return err
	})
	err := errors.Join(requestUntil(auth.Pending), deleting.Wait())
	// The minion's last message is the sign-in with which it answered the refusal.
	return minion.lastSent.Load().Sub(start), err
}
