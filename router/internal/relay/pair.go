package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"strait/internal/parking"
)

const (
	idleBuffer  = 512      // what a direction holds while it waits in a read
	burstBuffer = 32 << 10 // what it borrows when its read will not wait for long
	busyRead    = 15 << 10 // a read that promises another: about a full TLS record
)

var burstBuffers = sync.Pool{New: func() any { return new([burstBuffer]byte) }}

// A Pair is a stream outside the event loops: a client that has been greeted,
// and the backend that [Pair.Join] finds for it. A direction that reads from a
// [Parker] has a goroutine and a buffer only while it has bytes to move.
type Pair struct {
	Client   net.Conn
	Session  Session
	Timeouts *Timeouts
	Lot      *parking.Lot // where the backend's socket parks; may be nil
	Done     func()       // called last, once both connections are closed

	backend    net.Conn
	up, down   direction
	keep       func() bool                // stops watching the context
	halfClosed atomic.Pointer[time.Timer] // set once a direction has ended
	err        atomic.Pointer[error]
}

// A direction is one half of a [Pair].
type direction struct {
	pair     *Pair
	to, from net.Conn
	parker   Parker // from, unless its reads wait
	meter    *atomic.Uint64
	read     uint64
}

// Join dials a backend, sends it first, of which the client wrote the last read
// bytes, and relays until the stream or ctx ends. It may return before that.
func (p *Pair) Join(ctx context.Context, first []byte, read int) {
	backend, err := p.dial(ctx)
	if backend == nil {
		p.end(err)
		return
	}
	meter := p.Session.Connected()
	p.backend = backend
	p.up = direction{pair: p, to: backend, from: p.Client, meter: &meter.In}
	p.down = direction{pair: p, to: p.Client, from: backend, meter: &meter.Out}
	p.up.parker, _ = p.Client.(Parker)
	p.down.parker, _ = backend.(Parker)
	p.up.count(read)
	p.keep = context.AfterFunc(ctx, func() { p.abort(ErrStopped) })

	if !p.down.park() {
		go p.down.flow()
	}
	if p.up.write(first) {
		p.up.flow()
	} else {
		p.endDirection()
	}
}

// dial returns neither a connection nor an error if there is no backend to try.
func (p *Pair) dial(ctx context.Context) (net.Conn, error) {
	var failed error
	for ctx.Err() == nil {
		target, ok := p.Session.Dial(failed)
		if !ok {
			return nil, failed
		}
		conn, err := dialParker(ctx, target, p.Timeouts, p.Lot)
		if err == nil {
			return conn, nil
		}
		failed = err
	}
	return nil, ErrStopped
}

// flow carries bytes until the direction parks or ends.
func (d *direction) flow() {
	var small []byte
	for busy := false; ; {
		var n int
		var open bool
		var err error
		if busy || d.parker != nil {
			burst, _ := burstBuffers.Get().(*[burstBuffer]byte)
			n, open, err = d.move(burst[:])
			burstBuffers.Put(burst)
		} else {
			if small == nil {
				small = make([]byte, idleBuffer)
			}
			n, open, err = d.move(small)
		}
		busy = n == idleBuffer || n >= busyRead
		switch {
		case !open:
			d.pair.endDirection()
			return
		case err == nil:
		case !errors.Is(err, ErrIdle):
			d.passOn(err)
			d.pair.endDirection()
			return
		case d.park():
			return
		}
	}
}

// move passes one read on. It reports whether d.to still takes bytes.
func (d *direction) move(buffer []byte) (n int, open bool, readErr error) {
	n, readErr = d.from.Read(buffer)
	d.count(n)
	return n, d.write(buffer[:n]), readErr
}

func (d *direction) count(n int) {
	if n == 0 {
		return
	}
	d.read += uint64(n)
	d.meter.Add(uint64(n))
	if timer := d.pair.halfClosed.Load(); timer != nil {
		timer.Reset(d.pair.Timeouts.HalfClose)
	}
}

// write leaves the other direction alone if it fails, since what the dead side
// sent may still be delivered.
func (d *direction) write(data []byte) bool {
	if len(data) == 0 {
		return true
	}
	_, err := d.to.Write(data)
	_ = d.pair.cause(err)
	return err == nil
}

// park reports whether flow will be called when there is more to read.
func (d *direction) park() bool {
	if d.parker != nil && d.parker.Park(func() { go d.flow() }) {
		return true
	}
	d.parker = nil
	return false
}

// passOn tells d.to that the other side has finished, or failed.
func (d *direction) passOn(readErr error) {
	half, ok := d.to.(interface{ CloseWrite() error })
	switch {
	case !errors.Is(readErr, io.EOF):
		d.pair.abort(readErr)
	case ok:
		_ = half.CloseWrite() // if it is dead, the other direction finds out
	default:
		_ = d.to.Close()
	}
}

// endDirection starts the wait for the other direction, or else ends the stream.
func (p *Pair) endDirection() {
	timer := time.AfterFunc(p.Timeouts.HalfClose, func() { p.abort(ErrHalfClosed) })
	if p.halfClosed.CompareAndSwap(nil, timer) {
		return
	}
	timer.Stop()
	p.halfClosed.Load().Stop()
	p.keep()
	_ = p.backend.Close()
	p.end(p.cause(nil))
}

// end tells the session first, so that a client who sees the stream end finds
// its place free.
func (p *Pair) end(err error) {
	p.Session.End(p.up.read, p.down.read, err)
	_ = p.Client.Close()
	p.Done()
}

// cause keeps the first error that it is given, and returns it.
func (p *Pair) cause(err error) error {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		first := err // so that a call without one allocates nothing
		p.err.CompareAndSwap(nil, &first)
	}
	if first := p.err.Load(); first != nil {
		return *first
	}
	return nil
}

func (p *Pair) abort(err error) {
	_ = p.cause(err)
	_ = p.backend.Close()
	_ = p.Client.Close()
}
