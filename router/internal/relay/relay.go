// Package relay accepts TCP connections and carries each to the backend that
// its [Session] picks.
//
//	engine, err := relay.New(options)
//	err = engine.Add("public", listener)
//	engine.Start()
//	defer engine.Close()
//
// It decides nothing and parses nothing. There are two engines with one
// behaviour: event loops, on Linux, where an idle stream is two sockets and a
// small record; and a plain one, with goroutines, for every other system.
// [Carry] and [Pair] lend the plain one to streams that are not bare sockets.
package relay

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"strait/internal/parking"
)

// acceptPause is how long a listener rests after a failed accept. Out of
// descriptors it stays readable, and trying again at once would spin.
const acceptPause = 100 * time.Millisecond

// Why the relay ended a stream, besides the errors of its sockets.
var (
	ErrGreetTimeout = errors.New("the client was too slow to say where it is going")
	ErrHalfClosed   = errors.New("half closed and silent for too long")
	ErrStopped      = errors.New("the edge is stopping")
)

// Options configure an engine.
type Options struct {
	// Accept is given each new connection, with the key of its listener. It
	// returns nil to have it closed. It must not block.
	Accept func(port string, peer, local netip.AddrPort) Session
	// AcceptFailed hears why a listener is about to rest.
	AcceptFailed func(error)
	// Timeouts returns the timeouts now in force.
	Timeouts func() *Timeouts
	// Loops is the number of event loops.
	Loops int
	// Lot is where the connections park that the loops give to their sessions.
	Lot *parking.Lot
}

// Timeouts bound each wait but one: a stream that is open both ways may be
// idle for ever.
type Timeouts struct {
	Greet     time.Duration // from accept to the last call of Greet
	Dial      time.Duration // for each backend tried
	HalfClose time.Duration // without a byte, once one direction has ended
	KeepAlive time.Duration // of silence before the first TCP probe
}

// keepAlive finds a dead peer within twice t.KeepAlive.
func (t *Timeouts) keepAlive() net.KeepAliveConfig {
	const probes = 4
	return net.KeepAliveConfig{
		Enable:   true,
		Idle:     max(t.KeepAlive, time.Second),
		Interval: max(t.KeepAlive/probes, time.Second),
		Count:    probes,
	}
}

// An Engine owns listeners and the streams that come from them.
type Engine interface {
	// Add takes over l, also when it fails. Sessions know it by key.
	Add(key string, l *net.TCPListener) error
	// Remove closes a listener and leaves its streams alone.
	Remove(key string)
	// Start begins to accept and to relay.
	Start()
	// Close ends every listener and stream, and waits for that.
	Close()
}

// A Session makes the decisions about one stream. Its methods are called one
// at a time and must not block. The last call is either Take or End.
type Session interface {
	// Greet is given all that the client has sent, first when that is nothing
	// and again whenever it grows, until it answers with something but Wait.
	// It must not keep received.
	Greet(received []byte) Step
	// Take is given the client's connection, and what Greet did not skip.
	Take(conn net.Conn, received []byte)
	// Dial names a backend to try, or gives up. After the first call, failed
	// says what went wrong with the one before.
	Dial(failed error) (Target, bool)
	// Connected says that the last backend answered, and asks where to count.
	Connected() *Meter
	// End reports the bytes read from the client and from the backend, and
	// the error, if the stream did not end by the will of both or of Greet.
	End(in, out uint64, err error)
}

// An Action is what becomes of a client that is being greeted.
type Action uint8

// The actions.
const (
	Wait    Action = iota // read more
	Refuse                // send the client Step.Send, and close
	Forward               // dial, then send the backend Step.Send and the rest
	Take                  // give the connection to the session
)

// A Step is the answer of [Session.Greet].
type Step struct {
	Action Action
	Skip   int // how many of the received bytes go no further
	Send   []byte
}

// A Target is a backend, and the address to call it from, if that matters.
type Target struct {
	Addr   netip.AddrPort
	Source netip.Addr
}

// A Meter adds up the bytes of many streams as they flow.
type Meter struct {
	In  atomic.Uint64 // from clients
	Out atomic.Uint64 // from backends
}

// Unmap returns the address of a TCP socket, with IPv4 in its short form.
func Unmap(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
