package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// shortestWait and longestWait are how long a stock minion waits for the answer to one try of a request.
	shortestWait, longestWait = 5 * time.Second, time.Minute
	// requestTries is how often it tries.
	requestTries = 3
	// acknowledgeAfter is how long a report may hold up a ZeroMQ minion's others. It is well under shortestWait.
	acknowledgeAfter = 2 * time.Second
	// answerTimeout is longer than the master works on any request.
	answerTimeout = 70 * time.Second
	// streamLinger is how long a stream is kept for its client's next request. An idle one costs the master memory.
	streamLinger = time.Second
	// maxRefusals is how often the master may hang up on one request before its client is hung up on.
	maxRefusals = 3
	// smallRequest is a size that no master is taken to refuse for good.
	smallRequest = 1 << 20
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

	acknowledged atomic.Bool // by the relay, so the minion will not try it again
}

func (q *request) boxed() bool { return q.envelope.Text("enc") == "aes" }

// seemsTooLarge reports whether the master will never take a request. A master that is only busy hangs up too.
func (q *request) seemsTooLarge() bool { return q.refusals >= maxRefusals && q.size() > smallRequest }

func (q *request) delay() wire.Delay {
	switch age := time.Since(q.arrived); {
	case q.acknowledged.Load() && age < requestTries*longestWait: // the minion itself would be trying still
		return wire.Held
	case q.abandoned || q.acknowledged.Load():
		return wire.Abandoned
	case q.sent || age > longestWait:
		return wire.Repeated
	case q.held || age > shortestWait:
		return wire.Held
	}
	return wire.Prompt
}

// A requester is a client that sends requests. The master gets them one at a time.
type requester struct {
	relay  *Relay
	client *client
	peer   wire.Peer
	way    requestStream

	// These are of the last request that was started.
	last   *request
	done   chan struct{}
	giveUp context.CancelFunc
}

// carryRequests takes a client's requests to the master until the client leaves. A request goes to the outbox if the
// client leaves or goes on to another before the answer has come.
func (r *Relay) carryRequests(ctx context.Context, c *client, peer wire.Peer, first wire.Message) error {
	from := &requester{relay: r, client: c, peer: peer, way: requestStream{relay: r}}
	defer from.way.close()
	defer from.finish(0)
	for message := first; ; {
		if message.Envelope != nil { // else it is ZeroMQ's greeting
			from.take(ctx, message)
		}
		var err error
		if message, err = peer.Receive(); err != nil {
			return err
		}
	}
}

// take starts a request, or puts it behind those that wait.
//
// On ZeroMQ, a daemon's returns and events queue for one socket, and in Salt 3007.0 they time out in that queue unsent.
// So the relay must keep that socket free, and acknowledges a report itself if the master is slow to. An empty answer
// needs no key. It would pass for a missing file too, but Salt asks for nothing on a socket that has carried a report.
func (from *requester) take(ctx context.Context, message wire.Message) {
	r := from.relay
	q := &request{envelope: message.Envelope, arrived: time.Now(), held: !r.outbox.empty()}
	if load := q.envelope.Map("load"); load.Text("cmd") == "_auth" {
		r.minion.Store(new(load.Text("id")))
	}
	var once sync.Once
	reply := func(answer any) (err error) {
		once.Do(func() { err = from.peer.Reply(message, answer) })
		return err
	}
	acknowledge := func() {
		q.acknowledged.Store(true)
		_ = reply(nil) // the next Receive fails too
	}
	isReport := q.boxed() && wire.IsZeroMQ(from.peer) && from.way.reported.Load()
	if isReport && (q.held || from.isAhead()) {
		acknowledge()
		r.keep(q)
		return
	}
	from.finish(shortestWait)
	ctx, giveUp := context.WithCancel(ctx)
	done := make(chan struct{})
	from.last, from.done, from.giveUp = q, done, giveUp
	go func() {
		defer close(done)
		if isReport {
			defer time.AfterFunc(acknowledgeAfter, acknowledge).Stop()
		}
		answer, err := from.way.persist(ctx, q)
		if err == nil {
			err = reply(answer)
		} else if q.boxed() && !q.seemsTooLarge() {
			r.keep(q)
		}
		if err != nil && ctx.Err() == nil {
			_ = from.client.Close()
		}
	}()
}

// isAhead reports whether the relay has acknowledged a request that the master has yet to answer.
func (from *requester) isAhead() bool {
	select {
	case <-from.done:
		return false
	default:
		return from.last.acknowledged.Load()
	}
}

// finish waits until the last request is answered or has reached an age, and then gives it up.
func (from *requester) finish(age time.Duration) {
	if from.last == nil {
		return
	}
	select {
	case <-from.done:
	case <-time.After(age - time.Since(from.last.arrived)):
	}
	from.giveUp()
	<-from.done
}

// A requestStream is a stream to the master that is opened when it is needed. It carries one request at a time, in Salt's
// tcp transport whatever the minion speaks, which saves the round trips of ZeroMQ's greeting.
type requestStream struct {
	relay  *Relay
	stream *dial.Shared // nil while there is none
	frames *wire.Frames
	linger *time.Timer // closes the stream between requests

	reported atomic.Bool // the master has said that a request was a return or an event
}

// persist sends a request until it is answered. It gives up when ctx ends, or when trying again cannot help.
func (s *requestStream) persist(ctx context.Context, q *request) (any, error) {
	var retry backoff
	for {
		answer, err := s.exchange(ctx, q)
		if err == nil || errors.Is(err, errNotStrait) || q.refusals == maxRefusals {
			return answer, err
		}
		if !errors.Is(err, errUnreachable) && !retry.pause(ctx) {
			return nil, err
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
	head, answer, err := s.frames.Read()
	if wire.AnswersReport(head) {
		s.reported.Store(true)
		s.stream.Release() // as the master has, so the next request opens another
	}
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
