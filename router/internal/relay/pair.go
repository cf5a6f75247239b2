package relay

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	idleBuffer  = 512      // what each direction of a plain stream always holds
	burstBuffer = 32 << 10 // what it borrows when the small one comes back full
	busyRead    = 15 << 10 // a read that promises another: about a full TLS record
)

var burstBuffers = sync.Pool{New: func() any { return new([burstBuffer]byte) }}

// A pair is the two connections of a plain stream.
type pair struct {
	client, backend net.Conn
	halfClose       time.Duration
	halfClosed      atomic.Pointer[time.Timer] // set once a direction has ended
	err             atomic.Pointer[error]
}

// copy carries one direction to its end, and returns how much it read.
func (p *pair) copy(to, from net.Conn, first []byte, meter *atomic.Uint64) (total uint64) {
	defer p.endDirection()
	var burst *[burstBuffer]byte
	small, busy := make([]byte, idleBuffer), false
	for data, readErr := first, error(nil); ; {
		if len(data) > 0 {
			if _, err := to.Write(data); err != nil {
				_ = p.cause(err) // what the dead side sent may still be delivered
				return total
			}
		}
		if readErr != nil {
			p.passOn(to, readErr)
			return total
		}
		if burst != nil {
			burstBuffers.Put(burst)
		}
		buffer := small
		if burst = nil; busy {
			burst, _ = burstBuffers.Get().(*[burstBuffer]byte)
			buffer = burst[:]
		}
		var n int
		n, readErr = from.Read(buffer)
		data, busy = buffer[:n], n == idleBuffer || n >= busyRead
		total += uint64(n)
		meter.Add(uint64(n))
		if timer := p.halfClosed.Load(); timer != nil {
			timer.Reset(p.halfClose)
		}
	}
}

// passOn tells to that the other side has finished, or failed.
func (p *pair) passOn(to net.Conn, readErr error) {
	half, ok := to.(interface{ CloseWrite() error })
	switch {
	case !errors.Is(readErr, io.EOF):
		p.abort(readErr)
	case ok:
		_ = half.CloseWrite() // if to is dead, the other direction finds out
	default:
		_ = to.Close()
	}
}

func (p *pair) endDirection() {
	timer := time.AfterFunc(p.halfClose, func() { p.abort(ErrHalfClosed) })
	if !p.halfClosed.CompareAndSwap(nil, timer) {
		timer.Stop()
	}
}

// cause keeps the first error that it is given, and returns it.
func (p *pair) cause(err error) error {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		p.err.CompareAndSwap(nil, &err)
	}
	if first := p.err.Load(); first != nil {
		return *first
	}
	return nil
}

func (p *pair) abort(err error) {
	_ = p.cause(err)
	_ = p.backend.Close()
	_ = p.client.Close()
}
