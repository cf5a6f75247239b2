package relay

import (
	"context"
	"errors"
	"io"
	"time"

	"go.uber.org/zap"

	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// shortestWait and longestWait are how long a stock minion waits for the answer to one try of a request.
	shortestWait, longestWait = 5 * time.Second, time.Minute
	// answerTimeout is longer than the master works on any request.
	answerTimeout = 70 * time.Second
	// streamLinger is how long a stream is kept for its client's next request. An idle one costs the master memory.
	streamLinger = time.Second
	// maxRefusals is how often the master may hang up on one request, as it does on one that is too large.
	maxRefusals = 3
)

var errTryLater = errors.New("the master cannot store a return now")

// A request is an envelope on its way to the master.
type request struct {
	envelope  *value.Map
	arrived   time.Time
	held      bool // it, or an earlier try of it, met an outage
	sent      bool
	abandoned bool // by the minion
	refusals  int
}

func (q *request) boxed() bool { return q.envelope.Text("enc") == "aes" }

func (q *request) delay() wire.Delay {
	switch age := time.Since(q.arrived); {
	case q.abandoned:
		return wire.Abandoned
	case q.sent || age > longestWait:
		return wire.Repeated
	case q.held || age > shortestWait:
		return wire.Held
	}
	return wire.Prompt
}

// carryRequests takes a client's requests to the master, one at a time, until the client leaves. A request goes to the
// outbox if the client leaves or goes on to another before the answer has come.
func (r *Relay) carryRequests(ctx context.Context, c *client, peer wire.Peer, first wire.Message) error {
	way := &requestStream{relay: r}
	defer way.close()
	finish := func(time.Duration) {}
	defer func() { finish(0) }()
	for message := first; ; {
		if message.Envelope != nil { // else it is ZeroMQ's greeting
			finish(shortestWait)
			finish = r.startRequest(ctx, c, way, message.Envelope, replyTo(peer, message))
		}
		var err error
		if message, err = peer.Receive(); err != nil {
			return err
		}
	}
}

func replyTo(peer wire.Peer, to wire.Message) func(any) error {
	to.Envelope = nil
	return func(answer any) error { return peer.Reply(to, answer) }
}

// startRequest returns a function that waits until the request is answered or has reached an age, and then gives it up.
func (r *Relay) startRequest(ctx context.Context, c *client, way *requestStream, envelope *value.Map, reply func(any) error) (finish func(age time.Duration)) {
	if load := envelope.Map("load"); load.Text("cmd") == "_auth" {
		r.minion.Store(new(load.Text("id")))
	}
	arrived, done := time.Now(), make(chan struct{})
	ctx, giveUp := context.WithCancel(ctx)
	go func() {
		defer close(done)
		q := &request{envelope: envelope, arrived: arrived, held: !r.outbox.empty()}
		answer, err := way.persist(ctx, q)
		if err == nil {
			err = reply(answer)
		} else if q.boxed() && q.refusals < maxRefusals {
			r.keep(q)
		}
		if err != nil && ctx.Err() == nil {
			_ = c.Close()
		}
	}()
	return func(age time.Duration) {
		select {
		case <-done:
		case <-time.After(age - time.Since(arrived)):
		}
		giveUp()
		<-done
	}
}

// A requestStream is a stream to the master that is opened when it is needed. It carries one request at a time, in Salt's
// tcp transport whatever the minion speaks, which saves the round trips of ZeroMQ's greeting.
type requestStream struct {
	relay  *Relay
	stream *dial.Shared // nil while there is none
	frames *wire.Frames
	linger *time.Timer // closes the stream between requests
}

// persist sends a request until it is answered. It gives up when ctx ends, or when trying again cannot help.
func (s *requestStream) persist(ctx context.Context, q *request) (any, error) {
	var retry backoff
	for {
		answer, err := s.exchange(ctx, q)
		if err == nil || errors.Is(err, errNotStrait) || q.refusals == maxRefusals || !retry.pause(ctx) {
			return answer, err
		}
		q.held = true
	}
}

// exchange sends a request once.
func (s *requestStream) exchange(ctx context.Context, q *request) (any, error) {
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	stream := s.stream
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	if q.boxed() {
		wire.RelayNote{Minion: *s.relay.minion.Load(), Delay: q.delay()}.AddTo(q.envelope)
	}
	q.sent = true
	answer, err := s.roundTrip(q.envelope)
	if err == nil && answer == wire.TryLater {
		err = errTryLater
	}
	if err == nil {
		s.linger = time.AfterFunc(streamLinger, func() { _ = stream.Close() })
		return answer, nil
	}
	if ctx.Err() == nil && stream.HungUp() && !stream.Interrupted() {
		q.refusals++
		s.relay.throttle.Warn("hung up", "the master hung up on a request; its log says why", zap.Int("bytes", q.size()))
	}
	s.close()
	return nil, err
}

func (s *requestStream) open(ctx context.Context) (err error) {
	if s.stream != nil && s.linger.Stop() && !s.stream.HungUp() && !s.stream.Interrupted() {
		return nil
	}
	s.close()
	if s.stream, err = s.relay.openToMaster(ctx, dial.Request, nil); err == nil {
		s.frames = wire.NewFrames(s.stream, fromMaster)
	}
	return err
}

func (s *requestStream) roundTrip(envelope *value.Map) (answer any, err error) {
	if err := s.frames.Write(value.MapOf("mid", 1), envelope); err != nil {
		return nil, err
	}
	// Only the start of the answer has a deadline. The connection's pings cover the rest.
	if err := errors.Join(s.stream.SetReadDeadline(time.Now().Add(answerTimeout)), s.frames.Await()); err != nil {
		return nil, err
	}
	if err := s.stream.SetReadDeadline(time.Time{}); err != nil {
		return nil, err
	}
	_, answer, err = s.frames.Read()
	return answer, err
}

func (s *requestStream) close() {
	if s.stream != nil {
		_ = s.stream.Close()
		s.frames.Rest()
	}
	s.stream, s.frames = nil, nil
}

// endedByPeer reports whether a read failed because the other end closed the connection.
func endedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
