package main

import (
	"bytes"
	crand "crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"strait/auth"
	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// These are a stock minion's times.
	signInWait, requestWait, stockPause = 5 * time.Second, time.Minute, time.Second

	// checkOneIn is how rarely a minion decrypts the keys in its sign-in, which costs as much as the master's part.
	checkOneIn = 100
)

// A release says what a stock minion on tcp does when it has lost its subscription, as seen on the wire.
type release string

const (
	salt3008 release = "3008.6"  // subscribes, and raises two start events
	salt3006 release = "3006.30" // signs in first, on a connection that it then closes
	saltOld  release = "3006.4"  // signs in too, and raises one event; it sends envelope version 2, which does not name it
)

// A scaleMinion starts with its keys, as one that was running before the master would.
type scaleMinion struct {
	ID           string
	Source       netip.Addr
	Release      release
	AES, Session []byte
	Keeps        bool // its request connection stays open
	Storms       bool // it takes part in the storm

	rack int // a grain

	keys    auth.Keys
	noticed bool // it has lost a subscription, and no relay has hidden that
	stream  atomic.Pointer[tlsLink]
	kept    atomic.Pointer[tlsLink]
	rushing atomic.Bool // it is in the storm, so it signs in whatever its release, and waits for no other
	relay   scaleRelay
}

func (m *scaleMinion) version() int {
	if m.Release == saltOld {
		return 2
	}
	return 3
}

func (d *driver) subscribe(m *scaleMinion) (*tlsLink, error) {
	if m.noticed && (m.Release != salt3008 || m.rushing.Load()) {
		link, err := d.dial(m, dial.Request)
		if err != nil {
			return nil, err
		}
		err = d.signIn(m, link)
		if link.close(); err != nil {
			return nil, err
		}
	}
	stream, err := d.dial(m, dial.Publish)
	if err != nil {
		return nil, err
	}
	hello := m.keys.AES.Seal("", value.MapOf("id", m.ID, "tok", d.token))
	if err := stream.Write(nil, value.MapOf("enc", "aes", "load", hello, "version", m.version())); err != nil {
		stream.close()
		return nil, err
	}
	if m.noticed || m.Keeps && !stream.shared() { // the second opens the connection that a running minion has
		d.raiseStartEvents(m)
	}
	return stream, nil
}

func (d *driver) raiseStartEvents(m *scaleMinion) {
	event := func(tag string) *value.Map {
		return value.MapOf("cmd", "_minion_event", "tag", tag, "pretag", nil, "data", "Minion "+m.ID+" started at "+time.Now().Format(time.ANSIC))
	}
	events := []*value.Map{event("salt/minion/" + m.ID + "/start")}
	if m.Release != saltOld {
		events = append(events, event("minion_start"))
	}
	if err := d.report(m, events...); err != nil {
		log.Printf("%s: %v", m.ID, err) // a stock minion goes on too
	}
}

// lose follows the end of a subscription, and returns how long the next one waits.
func (m *scaleMinion) lose(stream *tlsLink) time.Duration {
	defer stream.close()
	if link := m.kept.Swap(nil); link != nil {
		link.close()
	}
	if stream.shared() {
		return m.relay.lose(stream)
	}
	m.noticed, m.relay.pause = true, 0
	return rand.N(stockPause) // it dials at once, is refused, and tries every second
}

func (d *driver) pauseAfterFailure(m *scaleMinion) time.Duration {
	if d.Relays {
		return m.relay.nextPause()
	}
	return stockPause
}

// sealSignInToken returns what a stock minion that knows its master has it decrypt at each sign-in.
func sealSignInToken(master *rsa.PublicKey) ([]byte, error) {
	return rsa.EncryptOAEP(sha1.New(), crand.Reader, master, []byte(auth.NewNonce()), nil)
}

var errChecked = errors.New("the reply is the master's")

// signIn checks that the reply is the master's, and to this sign-in. Now and then it checks the keys in it too.
func (d *driver) signIn(m *scaleMinion, link *tlsLink) error {
	var failed error
	minion := auth.Minion{ID: m.ID, Key: d.minionKey, MasterKey: d.masterKey}
	session, err := minion.SignIn(func(load *value.Map) (*value.Map, error) {
		load.Set("token", d.signInToken)
		var body any
		if body, failed = link.exchange(value.MapOf("enc", "clear", "load", load, "version", m.version()), signInWait); failed != nil {
			return nil, failed
		}
		reply, _ := body.(*value.Map)
		answer, _ := wire.UnmarshalMap(reply.Bytes("load"))
		if rand.N(checkOneIn) > 0 && answer.Has("aes") && answer.Has("token") && answer.Text("nonce") == load.Text("nonce") &&
			minion.Suite.Verify(d.masterKey, reply.Bytes("load"), reply.Bytes("sig")) {
			return nil, errChecked
		}
		return reply, nil
	})
	switch {
	case failed != nil || errors.Is(err, errChecked):
	case err != nil:
		d.wrong <- fmt.Errorf("%s signs in: %w", m.ID, err)
	case !bytes.Equal(session.Keys.AES.Text(), m.AES) || !bytes.Equal(session.Keys.Session.Text(), m.Session):
		d.wrong <- fmt.Errorf("%s was given other keys", m.ID)
	}
	return failed
}

// report sends returns or events, one after another.
func (d *driver) report(m *scaleMinion, loads ...*value.Map) (err error) {
	link := m.kept.Swap(nil)
	for _, load := range loads {
		if link == nil || link.shared() { // a relay's stream ends with a report
			if link, err = d.dial(m, dial.Request); err != nil {
				return err
			}
		}
		if err = d.request(m, link, load); err != nil {
			break
		}
	}
	if err != nil || !m.Keeps || link.shared() || !m.kept.CompareAndSwap(nil, link) {
		link.close()
	}
	return err
}

func (d *driver) request(m *scaleMinion, link *tlsLink, load *value.Map) error {
	key, nonce, envelope := m.keys.AES, auth.NewNonce(), value.MapOf("enc", "aes", "version", m.version())
	if m.version() == 3 {
		key = m.keys.Session
		envelope.Set("id", m.ID)
	}
	if link.shared() {
		wire.RelayNote{Minion: m.ID}.AddTo(envelope)
	}
	load.Update(value.MapOf("id", m.ID, "nonce", nonce, "tok", d.token, "ts", time.Now().Unix()))
	envelope.Set("load", key.Seal("", load))
	body, err := link.exchange(envelope, requestWait)
	if body == "bad load" { // the search for its key was cut short
		if err = d.signIn(m, link); err == nil {
			body, err = link.exchange(envelope, requestWait)
		}
	}
	if box, _ := body.([]byte); err == nil {
		_, err = key.Open(nonce, box)
	}
	return err
}
