package gateway

import (
	"crypto/tls"
	"errors"
	"os"
	"time"

	"strait/internal/parking"
	"strait/internal/wire"
)

// linger is how long a goroutine stays with a silent connection. In a state run the next request comes sooner.
const linger = 50 * time.Millisecond

// errParked ends a part of a connection's life. Another goroutine may have begun the next, so the connection is no
// longer this one's to touch.
var errParked = errors.New("parked")

// A spot is where a connection or a stream waits without a goroutine. Its methods are those of parking.Spot.
type spot interface {
	Park() bool
	Wake()
}

// serve runs the next part. Whatever ends the connection ends this one alone.
func (c *conn) serve() {
	parked := false
	defer func() {
		if cause := recover(); cause != nil {
			c.gateway.registry.Unrouted.Panic(cause)
		}
		if !parked {
			c.end()
		}
	}()
	err := c.next()
	if parked = errors.Is(err, errParked); !parked {
		c.Report(err)
	}
}

func (c *conn) end() {
	defer c.gateway.registry.Tasks.Done()
	if c.cleanup != nil {
		c.cleanup()
	}
	if c.idle != nil {
		c.idle.Stop()
	}
	if c.counted {
		c.reserved.release()
		c.leaveSession()
		c.tenant.Activity.Connections.Add(-1)
	}
	c.rest() // a stopped timer may keep the conn for a while
	c.Close()
	c.gateway.conns.remove(c)
}

// await calls read. If that finds nothing soon, it parks the connection, and c.next is run when there is more.
func (c *conn) await(read func() error) error {
	secure, _ := c.stream.(*tls.Conn)
	if secure != nil {
		parking.LendBuffer(secure)
	}
	if c.done || c.carrier != nil { // a stream parks for less than a timer would cost
		c.done = false
		c.readWithin(0) // which still finds what is in our buffers, or in those of TLS
	} else {
		c.readWithin(linger)
	}
	if err := read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if c.answered { // and not merely woken by a part of a TLS record, which earns no more time
		c.answered = false
		c.idle.Reset(time.Duration(c.limits.IdleTimeout))
	}
	c.rest()
	if secure != nil {
		parking.ReleaseBuffers(secure)
	}
	if c.spot.Park() {
		return errParked
	}
	_ = c.raw.SetReadDeadline(time.Time{}) // if it is closed, the read says so
	return read()
}

// rest frees what only a request needs.
func (c *conn) rest() {
	c.boxer = wire.Boxer{}
	if c.peer != nil {
		c.peer.Rest()
	}
}
