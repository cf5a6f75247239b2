package main

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"strait/auth"
	"strait/internal/alpn"
	"strait/internal/fleet/challenge"
	"strait/internal/lab"
	"strait/internal/minion/dial"
	"strait/internal/mux"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// allSubscribed is what a driver prints whenever that has become true.
	allSubscribed = "all have subscribed\n"

	// These are the times of our own minion, but for a sign-in's, which is a stock minion's.
	dialWait, signInWait, requestWait = 10 * time.Second, 5 * time.Second, time.Minute
	firstPause, longestPause          = time.Second, 30 * time.Second

	// checkOneIn is how rarely a minion decrypts the keys in its sign-in, which costs as much as the master's part.
	checkOneIn = 100
)

// A scalePlan is what one driver simulates.
type scalePlan struct {
	Edge                  string
	MasterKey             string
	MinionKey             []byte
	Connecting, Answering int  // minions at a time
	Relays                bool // each minion holds one connection, as a relay does
	Minions               []*scaleMinion
}

// A scaleMinion starts with its keys, as one that was running before the master would.
type scaleMinion struct {
	ID           string
	Source       netip.Addr
	Version      int // of its envelopes
	AES, Session []byte
	Keeps        bool // its request connection stays open
	Storms       bool // it takes part in the storm

	rack int // a grain

	keys    auth.Keys
	pause   time.Duration // the last one before connecting, or 0 before the first connection
	stream  atomic.Pointer[tlsLink]
	kept    atomic.Pointer[tlsLink]
	session atomic.Pointer[mux.Session] // of a relay
	rushing atomic.Bool                 // it is in the storm, and waits for no other
}

// A driver keeps one small goroutine for each minion that has a stream. A few others do all the rest.
type driver struct {
	scalePlan
	masterKey  *rsa.PublicKey
	minionKey  *rsa.PrivateKey
	token      []byte
	subscribed atomic.Int64

	arrivals chan *scaleMinion
	returns  chan func()
	wrong    chan error // an answer that no load excuses
}

// driveMinions runs a plan until it is killed. SIGUSR1 starts the storm.
func driveMinions(t lab.T, file string) {
	d := &driver{wrong: make(chan error)}
	err := json.Unmarshal([]byte(lab.ReadFile(t, file)), &d.scalePlan)
	must(t, err)
	d.masterKey, err = auth.ParsePublicKey([]byte(d.MasterKey))
	must(t, err)
	d.minionKey, err = auth.ParsePrivateKey(d.MinionKey)
	must(t, err)
	d.token, err = (&auth.Minion{Key: d.minionKey}).Token()
	must(t, err)
	storm := make(chan os.Signal, 1)
	signal.Notify(storm, syscall.SIGUSR1)

	d.arrivals, d.returns = make(chan *scaleMinion, len(d.Minions)), make(chan func(), len(d.Minions))
	for _, m := range d.Minions {
		m.keys.AES, err = wire.ParseKey(m.AES)
		must(t, err)
		m.keys.Session, err = wire.ParseKey(m.Session)
		must(t, err)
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

func (d *driver) connect(m *scaleMinion) {
	stream, err := d.subscribe(m)
	if err != nil {
		d.retry(m)
		return
	}
	m.rushing.Store(false)
	m.stream.Store(stream)
	if d.subscribed.Add(1) == int64(len(d.Minions)) {
		fmt.Print(allSubscribed)
	}
	go func() {
		d.listen(m, stream)
		stream.close()
		d.subscribed.Add(-1)
		m.pause = 0
		d.retry(m)
	}()
}

// retry has a minion connect after a pause that doubles, cut by a random part of up to half.
func (d *driver) retry(m *scaleMinion) {
	m.pause = min(max(2*m.pause, firstPause), longestPause)
	time.AfterFunc(m.pause-rand.N(m.pause/2), func() {
		if m.rushing.Load() {
			d.connect(m)
		} else {
			d.arrivals <- m
		}
	})
}

// subscribe signs in first, unless this is the minion's first attempt.
func (d *driver) subscribe(m *scaleMinion) (*tlsLink, error) {
	if m.pause > 0 {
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
	if err := stream.Write(nil, value.MapOf("enc", "aes", "load", hello, "version", m.Version)); err != nil {
		stream.close()
		return nil, err
	}
	return stream, nil
}

var errChecked = errors.New("the reply is the master's")

// signIn checks that the reply is the master's, and to this sign-in. Now and then it checks the keys in it too.
func (d *driver) signIn(m *scaleMinion, link *tlsLink) error {
	var failed error
	minion := auth.Minion{ID: m.ID, Key: d.minionKey, MasterKey: d.masterKey}
	session, err := minion.SignIn(func(load *value.Map) (*value.Map, error) {
		var body any
		if body, failed = link.exchange(value.MapOf("enc", "clear", "load", load, "version", m.Version), signInWait); failed != nil {
			return nil, failed
		}
		reply, _ := body.(*value.Map)
		answer, _ := wire.UnmarshalMap(reply.Bytes("load"))
		if rand.N(checkOneIn) > 0 && answer.Has("aes") && answer.Text("nonce") == load.Text("nonce") &&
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

// listen returns when the stream ends.
func (d *driver) listen(m *scaleMinion, stream *tlsLink) {
	for {
		_, body, err := stream.Read()
		if err != nil {
			return
		}
		packed, _ := body.([]byte)
		d.returns <- func() { d.answer(m, packed) }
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
	const tries = 3                                                          // as a stock minion makes
	for try := 0; try < tries || slices.Contains(probeIDs[:], m.ID); try++ { // a probe's failures count in its time
		if err = d.sendReturn(m, job); err == nil {
			return
		}
		log.Printf("%s: %v", m.ID, err)
	}
	d.wrong <- fmt.Errorf("%s cannot return: %w", m.ID, err)
}

func (d *driver) sendReturn(m *scaleMinion, job *value.Map) (err error) {
	link := m.kept.Swap(nil)
	if link == nil {
		if link, err = d.dial(m, dial.Request); err != nil {
			return err
		}
	}
	defer func() {
		if m.Keeps && err == nil {
			m.kept.Store(link)
		} else {
			link.close()
		}
	}()
	key, nonce, envelope := m.keys.AES, auth.NewNonce(), value.MapOf("enc", "aes", "version", m.Version)
	if m.Version == 3 {
		key = m.keys.Session
		envelope.Set("id", m.ID)
	}
	envelope.Set("load", key.Seal("", value.MapOf("cmd", "_return", "id", m.ID, "jid", job.Get("jid"), "fun", job.Get("fun"),
		"fun_args", []any{}, "return", true, "retcode", 0, "success", true, "nonce", nonce, "tok", d.token, "ts", time.Now().Unix())))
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

// A tlsLink is one connection through the edge, or one stream of a relay's.
type tlsLink struct {
	*wire.Frames
	conn net.Conn
}

func (d *driver) dial(m *scaleMinion, kind dial.Stream) (*tlsLink, error) {
	var conn net.Conn
	var err error
	if d.Relays {
		conn, err = d.openStream(m, kind)
	} else { // X25519 alone spares the simulated side's CPU
		conn, err = d.dialTLS(m, []string{string(kind), alpn.Heartbeat}, tls.X25519)
	}
	if err != nil {
		return nil, err
	}
	return &tlsLink{wire.NewFrames(conn, wire.Limits{}), conn}, nil
}

// openStream connects with a relay's full hello, since the master's buffers grow to fit that.
func (d *driver) openStream(m *scaleMinion, kind dial.Stream) (net.Conn, error) {
	session := m.session.Load()
	if session == nil || session.Err() != nil {
		conn, err := d.dialTLS(m, []string{string(kind), alpn.Heartbeat, alpn.Mux})
		if err != nil {
			return nil, err
		}
		session = mux.Client(conn, requestWait)
		m.session.Store(session)
	}
	if kind == dial.Publish {
		return session.Open(mux.Publish, nil)
	}
	return session.Open(mux.Request, nil)
}

func (d *driver) dialTLS(m *scaleMinion, protocols []string, curves ...tls.CurveID) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialWait)
	defer cancel()
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: m.Source.AsSlice()}, KeepAlive: -1, Control: choosePortLater},
		// A sign-in shows that the master is the right one.
		Config: &tls.Config{ServerName: serverName, NextProtos: protocols, InsecureSkipVerify: true, CurvePreferences: curves},
	}
	return dialer.DialContext(ctx, "tcp", d.Edge)
}

// choosePortLater keeps a socket with a source address from reserving a port that no other program could then use.
func choosePortLater(_, _ string, raw syscall.RawConn) (err error) {
	failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) })
	return errors.Join(failed, err)
}

func (l *tlsLink) exchange(envelope *value.Map, wait time.Duration) (any, error) {
	if err := errors.Join(l.conn.SetDeadline(time.Now().Add(wait)), l.Write(value.MapOf("mid", 1), envelope)); err != nil {
		return nil, err
	}
	_, body, err := l.Read()
	return body, err
}

func (l *tlsLink) close() { _ = l.conn.Close() }
