// Package mastertest is a master that does as a test tells it, also what a
// real one never would: replay a job, forge a signature, send the wrong file.
//
//	m := mastertest.Start(t, mastertest.Options{})
//	m.Publish(m.Payload(value.MapOf("fun", "test.ping", "jid", "1", "tgt", "*")))
//	ret := m.Next("_return")
//
// It proves nobody's identity, and serves one minion.
package mastertest

import (
	"crypto/rsa"
	"crypto/tls"
	"net"
	"sync"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/value"
	"strait/internal/wire"
)

// Key returns one of a few RSA keys, each made once.
func Key(n int) *rsa.PrivateKey { return keys[n]() }

var keys = [...]func() *rsa.PrivateKey{newKey(), newKey(), newKey()}

func newKey() func() *rsa.PrivateKey {
	return sync.OnceValue(func() *rsa.PrivateKey { return must(auth.GenerateKey()) })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Options adjust a master. Its functions are called one at a time.
type Options struct {
	TLS    *tls.Config
	Key    *rsa.PrivateKey                 // nil means Key(0)
	Signer *rsa.PrivateKey                 // signs the key, if set
	Admit  func(*auth.SignIn) auth.Refusal // nil, or "", accepts
	Answer func(load *value.Map) any       // for any command but _auth and _pillar
	Pillar *value.Map
}

// A Master listens on loopback until the test ends.
type Master struct {
	*auth.Master
	Addr string

	t           *testing.T
	o           Options
	listener    net.Listener
	loads       chan *value.Map
	subscribers chan wire.Peer
	subscriber  wire.Peer
	accepting   sync.WaitGroup
	wg          sync.WaitGroup

	mu     sync.Mutex
	keys   auth.Keys
	signIn *auth.SignIn
	conns  []net.Conn
}

// Start starts a master.
func Start(t *testing.T, o Options) *Master {
	if o.Key == nil {
		o.Key = Key(0)
	}
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	m := &Master{
		Master: auth.NewMaster(o.Key), Addr: ln.Addr().String(), t: t, o: o, listener: ln,
		loads: make(chan *value.Map, 1000), subscribers: make(chan wire.Peer, 100),
	}
	m.Rotate()
	m.accepting.Go(m.accept)
	t.Cleanup(m.Stop)
	return m
}

// Rotate changes the AES keys.
func (m *Master) Rotate() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keys = auth.Keys{AES: wire.RandomKey(), Session: wire.RandomKey()}
}

// HangUp closes every connection.
func (m *Master) HangUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, conn := range m.conns {
		_ = conn.Close()
	}
	m.subscriber = nil
}

// Stop ends the master.
func (m *Master) Stop() {
	_ = m.listener.Close()
	m.accepting.Wait()
	m.HangUp()
	m.wg.Wait()
}

// Payload seals a job.
func (m *Master) Payload(load *value.Map) *value.Map {
	m.mu.Lock()
	defer m.mu.Unlock()
	return value.MapOf("enc", "aes", "load", m.keys.AES.Seal("", load))
}

// Publish sends a payload to the subscriber, waiting for one if need be.
func (m *Master) Publish(payload *value.Map) {
	m.t.Helper()
	if m.subscriber == nil {
		m.subscriber = await(m.t, m.subscribers, "a subscription")
	}
	if err := m.subscriber.Publish(wire.Marshal(payload)); err != nil {
		m.t.Fatal(err)
	}
}

// Next waits for the next request with the given command, and returns its load
// with the envelope's "version" added.
func (m *Master) Next(cmd string) *value.Map {
	m.t.Helper()
	for {
		if load := await(m.t, m.loads, cmd); load.Text("cmd") == cmd {
			return load
		}
	}
}

func await[T any](t *testing.T, from chan T, what string) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(30 * time.Second):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

func (m *Master) accept() {
	for {
		conn, err := m.listener.Accept()
		if err != nil {
			return
		}
		m.mu.Lock()
		m.conns = append(m.conns, conn)
		m.mu.Unlock()
		if m.o.TLS != nil {
			conn = tls.Server(conn, m.o.TLS)
		}
		m.wg.Go(func() { m.serve(conn) })
	}
}

func (m *Master) serve(conn net.Conn) {
	defer conn.Close()
	peer, err := wire.Accept(conn, wire.Limits{})
	for err == nil {
		var msg wire.Message
		if msg, err = peer.Receive(); err == nil && msg.Subscribes {
			m.subscribers <- peer
		} else if err == nil {
			err = peer.Reply(msg, m.answer(msg.Envelope))
		}
	}
}

func (m *Master) answer(envelope *value.Map) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	if envelope.Text("enc") == "clear" {
		return m.welcome(must(auth.ParseSignIn(envelope.Map("load"))))
	}
	key := m.keys.AES
	if envelope.Int("version") == 3 {
		key = m.keys.Session
	}
	packed, err := key.Open("", envelope.Bytes("load"))
	if err != nil {
		return "bad load"
	}
	load := must(wire.UnmarshalMap(packed))
	seen := load.Copy()
	seen.Set("version", envelope.Get("version"))
	m.loads <- seen
	if load.Text("cmd") == "_pillar" {
		return must(m.SealPillar(m.signIn.PublicKey, m.signIn.Suite, load.Text("nonce"), m.o.Pillar.Copy()))
	}
	var reply any
	if m.o.Answer != nil {
		reply = m.o.Answer(load)
	}
	return key.Seal(load.Text("nonce"), reply)
}

func (m *Master) welcome(s *auth.SignIn) *value.Map {
	if m.signIn = s; m.o.Admit != nil {
		if why := m.o.Admit(s); why != "" {
			return must(m.Refuse(s, why))
		}
	}
	w := auth.Welcome{Keys: m.keys, Voucher: must(m.Vouch(m.keys))}
	if m.o.Signer != nil {
		w.Endorsement = m.EndorseWith(m.o.Signer)
	}
	return must(m.Accept(s, w))
}
