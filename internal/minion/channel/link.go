package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxLinks bounds the requests in flight, each of which has a connection to
// itself. One connection is kept between requests.
const maxLinks = 4

// limits lets a pillar, which is not a bare box, be as large as one.
var limits = wire.Limits{Clear: wire.DefaultBoxed}

var errHungUp = errors.New("the master closed the connection")

// A pool holds the request connections.
type pool struct {
	dial    DialFunc
	timeout time.Duration
	slots   chan struct{}

	mu   sync.Mutex
	open map[*link]struct{}
	idle *link
}

// A link is one request connection. It is read all the time, which answers a
// tunnel's pings and notices a hang-up between requests.
type link struct {
	conn    net.Conn
	frames  *wire.Frames
	mid     int64
	replies chan frame
	ended   chan struct{} // closed once err is set
	err     error
}

type frame struct {
	head *value.Map
	body any
}

func (p *pool) init(dial DialFunc, timeout time.Duration) {
	p.dial, p.timeout = dial, timeout
	p.slots, p.open = make(chan struct{}, maxLinks), map[*link]struct{}{}
}

// exchange sends an envelope and returns the answer's body.
func (p *pool) exchange(ctx context.Context, envelope *value.Map) (any, error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no answer from the master in %v", p.timeout))
	defer cancel()

	p.mu.Lock()
	l := p.idle
	p.idle = nil
	p.mu.Unlock()
	if l != nil {
		// The master may close an idle connection at any moment, so failing on it is not final.
		if body, err := p.use(ctx, l, envelope); err == nil || ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return body, err
		}
	}
	conn, err := p.dial(ctx, dial.Request, 0)
	if err != nil {
		return nil, err
	}
	l = &link{conn: conn, frames: wire.NewFrames(conn, limits), replies: make(chan frame, 1), ended: make(chan struct{})}
	go l.read()
	p.mu.Lock()
	p.open[l] = struct{}{}
	p.mu.Unlock()
	return p.use(ctx, l, envelope)
}

// use makes one exchange on l, and then keeps or closes it.
func (p *pool) use(ctx context.Context, l *link, envelope *value.Map) (any, error) {
	stop := context.AfterFunc(ctx, func() { _ = l.conn.Close() })
	body, err := l.exchange(envelope)
	intact := stop()
	if err != nil && !intact {
		err = context.Cause(ctx)
	}

	p.mu.Lock()
	_, keep := p.open[l]
	if keep = keep && intact && err == nil && p.idle == nil; keep {
		p.idle = l
	} else {
		delete(p.open, l)
	}
	p.mu.Unlock()
	if !keep {
		l.close()
	}
	return body, err
}

func (p *pool) close() {
	p.mu.Lock()
	open := p.open
	p.open, p.idle = map[*link]struct{}{}, nil
	p.mu.Unlock()
	for l := range open {
		l.close()
	}
}

func (l *link) exchange(envelope *value.Map) (any, error) {
	l.mid++
	if err := l.frames.Write(value.MapOf("mid", l.mid), envelope); err != nil {
		// The reader has the better account, such as a refused client certificate.
		select {
		case <-l.ended:
			return nil, l.err
		default:
			return nil, err
		}
	}
	var reply frame
	select {
	case reply = <-l.replies:
	case <-l.ended:
		if len(l.replies) == 0 {
			return nil, l.err
		}
		reply = <-l.replies
	}
	if reply.head.Int("mid") != l.mid {
		return nil, errors.New("the answer is not to our request; is this the master's publish port?")
	}
	return reply.body, nil
}

// read runs until the connection ends.
func (l *link) read() {
	defer l.conn.Close() // after ended, so that a write which this fails finds the reason
	defer close(l.ended)
	for {
		head, body, err := l.frames.Read()
		if err != nil {
			l.err = readError(err)
			return
		}
		select {
		case l.replies <- frame{head, body}:
		default:
			l.err = errors.New("the master sent more than was asked for")
			return
		}
	}
}

func (l *link) close() {
	_ = l.conn.Close()
	<-l.ended
}

func readError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	return err
}
