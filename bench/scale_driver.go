package main

import (
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"strait/auth"
	"strait/internal/fleet/challenge"
	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// allSubscribed is what a driver prints whenever that has become true.
	allSubscribed = "all have subscribed\n"
	// shuffleTime is the longest that a minion of a shuffled plan takes to run a job.
	shuffleTime = time.Second
)

// A scalePlan is what one driver simulates.
type scalePlan struct {
	Edge                  string
	MasterKey             string
	MinionKey             []byte
	Connecting, Answering int  // minions at a time
	Relays                bool // each minion is behind a relay
	Shuffled              bool // minions do not answer in the order of their jobs
	Minions               []*scaleMinion
}

// A driver keeps one small goroutine for each minion that has a stream. A few others do all the rest.
type driver struct {
	scalePlan
	masterKey   *rsa.PublicKey
	minionKey   *rsa.PrivateKey
	token       []byte // of every request
	signInToken []byte
	subscribed  atomic.Int64

	arrivals chan *scaleMinion
	returns  chan func()
	wrong    chan error // an answer that no load excuses
}

// driveMinions runs a plan until it is killed. SIGUSR1 starts the storm.
func driveMinions(t lab.T, file string) {
	d := &driver{wrong: make(chan error)}
	must(t, json.Unmarshal([]byte(lab.ReadFile(t, file)), &d.scalePlan))
	d.readKeys(t)
	storm := make(chan os.Signal, 1)
	signal.Notify(storm, syscall.SIGUSR1)

	d.arrivals, d.returns = make(chan *scaleMinion, len(d.Minions)), make(chan func(), len(d.Minions))
	for _, m := range d.Minions {
		d.arrivals <- m
	}
	for range min(d.Connecting, len(d.Minions)) {
		go func() {
			for m := range d.arrivals {
				d.connect(m)
			}
		}()
	}
	for range d.Answering {
		go func() {
			for send := range d.returns {
				send()
			}
		}()
	}
	for {
		select {
		case err := <-d.wrong:
			must(t, err)
		case <-storm:
			for _, m := range d.Minions {
				if m.Storms {
					m.rushing.Store(true)
					m.stream.Load().close()
				}
			}
		}
	}
}

func (d *driver) readKeys(t lab.T) {
	var err error
	d.masterKey, err = auth.ParsePublicKey([]byte(d.MasterKey))
	must(t, err)
	d.minionKey, err = auth.ParsePrivateKey(d.MinionKey)
	must(t, err)
	d.token, err = (&auth.Minion{Key: d.minionKey}).Token()
	must(t, err)
	d.signInToken, err = sealSignInToken(d.masterKey)
	must(t, err)
	for _, m := range d.Minions {
		m.keys.AES, err = wire.ParseKey(m.AES)
		must(t, err)
		m.keys.Session, err = wire.ParseKey(m.Session)
		must(t, err)
	}
}

func (d *driver) connect(m *scaleMinion) {
	stream, err := d.subscribe(m)
	if err != nil {
		d.connectAfter(m, d.pauseAfterFailure(m))
		return
	}
	m.rushing.Store(false)
	m.stream.Store(stream)
	if d.subscribed.Add(1) == int64(len(d.Minions)) {
		fmt.Print(allSubscribed)
	}
	go func() {
		d.listen(m, stream)
		d.subscribed.Add(-1)
		d.connectAfter(m, m.lose(stream))
	}()
}

func (d *driver) connectAfter(m *scaleMinion, pause time.Duration) {
	time.AfterFunc(pause, func() {
		if m.rushing.Load() {
			d.connect(m)
		} else {
			d.arrivals <- m
		}
	})
}

// listen returns when the stream ends.
func (d *driver) listen(m *scaleMinion, stream *tlsLink) {
	for {
		_, body, err := stream.Read()
		if err != nil {
			return
		}
		packed, _ := body.([]byte)
		queue := func() { d.returns <- func() { d.answer(m, packed) } }
		if d.Shuffled {
			time.AfterFunc(rand.N(shuffleTime), queue)
		} else {
			queue()
		}
	}
}

func (d *driver) answer(m *scaleMinion, packed []byte) {
	payload, _ := wire.UnmarshalMap(packed)
	if payload.Text("enc") == "none" { // the end of a heartbeat
		return
	}
	packed, err := m.keys.AES.Open("", payload.Bytes("load"))
	job, _ := wire.UnmarshalMap(packed)
	isPing := job.Text("fun") == "test.ping" || challenge.IsPing(job.Text("jid")) // the master's own, to a quiet minion
	if err != nil || !isPing || !value.Equal(job.Get("tgt"), []any{m.ID}) {
		d.wrong <- errors.Join(fmt.Errorf("%s was sent %v", m.ID, job), err)
	}
	result := value.MapOf("cmd", "_return", "jid", job.Get("jid"), "fun", job.Get("fun"), "fun_args", []any{}, "return", true, "retcode", 0, "success", true)
	const tries = 3                                                          // as a stock minion makes
	for try := 0; try < tries || slices.Contains(probeIDs[:], m.ID); try++ { // a probe's failures count in its time
		if err = d.report(m, result); err == nil || challenge.IsPing(job.Text("jid")) { // which may come just before a restart
			return
		}
		log.Printf("%s: %v", m.ID, err)
	}
	d.wrong <- fmt.Errorf("%s cannot return: %w", m.ID, err)
}
