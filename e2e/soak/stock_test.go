//go:build e2e

package soak

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
)

const (
	stockID        = "stock"
	highstateEvery = 8 * time.Second
	stuckAfter     = time.Minute
)

// stockKinds has the stock minion of each tenant.
var stockKinds = []lab.MinionOptions{{Release: lab.Latest, Transport: "tcp"}, {Release: "3006.30", Transport: "zeromq"}}

// A stockMinion is Salt's own, behind a relay. It is given one highstate after another, and acts on whatever it is told.
type stockMinion struct {
	*run
	name
	*lab.Minion
	onTCP  bool
	latest atomic.Pointer[value.Map] // the outcome of a highstate
}

func (r *run) startStockMinion(tenant, ca string, o lab.MinionOptions) {
	m := &stockMinion{run: r, name: name{tenant, stockID}, onTCP: o.Transport == "tcp"}
	relay := r.startRelay(m.name, ca)
	o.ID, o.Master = stockID, relay.Addr
	o.Config = map[string]any{
		"publish_port": relay.PublishPort, "request_channel_timeout": 5, "log_level": "warning", "return_retry_tries": returnTries,
		"return_retry_timer": max(1, int(returnTimer().Seconds())/2), "return_retry_timer_max": int(returnTimer().Seconds()),
	}
	m.Minion = lab.StartMinion(r.t, o)
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("the latest highstate of %s: %.2000s", m.name, value.JSON(m.latest.Load()))
		}
	})
	r.stock = append(r.stock, m)
	r.workers.Go(m.applyHighstates)
}

func (m *stockMinion) applyHighstates() {
	for turn := 0; m.pause(highstateEvery); turn++ {
		if m.resting.Load() {
			continue
		}
		begun, order := time.Now(), value.MapOf("fun", "state.apply", "tgt", stockID, "timeout", 10, "gather_job_timeout", 15)
		m.follow(turn, m.tenant, order, func(message *value.Map) bool {
			if message.Has("state") {
				m.latest.Store(message)
			}
			if message.Text("state") == "returned" {
				m.ledger.owe(m.name, message.Text("jid"), message.Get("return"))
				m.checkHighstate(message.Map("return"), begun)
			}
			return true
		})
	}
}

// checkHighstate allows a run to fail, but not to delete a file that every release has, or to take a default for a secret.
func (m *stockMinion) checkHighstate(states *value.Map, begun time.Time) {
	succeeded := states.Len() > 0
	for id := range states.All() {
		succeeded = succeeded && states.Map(id).Get("result") == true
		if removed := value.Repr(states.Map(id).Map("changes").Get("removed")); removed != "None" && strings.Count(removed, "/app/") != strings.Count(removed, "/app/only-in-") {
			m.t.Errorf("%s has removed %s", m.name, removed)
		}
	}
	if secret, err := os.ReadFile(filepath.Join(m.Dir, "secret")); err == nil && string(secret) != m.secret("pillar")+"\n" {
		m.t.Errorf("%s has written the secret %q", m.name, secret)
	}
	if !succeeded {
		m.ledger.add(failedHighstate)
		return
	}
	for _, file := range appFiles(releases[0]) {
		if _, err := os.Stat(filepath.Join(m.Dir, "app", file)); err != nil && slices.Contains(appFiles(releases[1]), file) {
			m.t.Errorf("%s, after a good highstate: %v", m.name, err)
		}
	}
	m.ledger.succeed(applied, m.name, begun)
}

// awaitHighstates waits until each stock minion has had a good one anew. That takes too long to do after every fault.
//
// On tcp, Salt's daemon races with itself when its connections break twice in quick succession, and may then send no
// more returns. So one that is stuck is restarted, as its operator would, and the report counts how often.
func (r *run) awaitHighstates() {
	now := time.Now()
	for _, m := range r.stock {
		done := func() bool { return r.ledger.last(applied, m.name).After(now) }
		if m.onTCP && len(r.tally) > 0 {
			r.await(m.String()+" to recover, or be stuck", func() bool { return done() || time.Since(now) > stuckAfter })
			if !done() {
				r.ledger.add(restarted)
				m.Kill()
				m.Start()
			}
		}
		r.await(m.String()+" to apply a highstate", done)
	}
}
