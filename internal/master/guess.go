package master

import (
	"net/netip"
	"sync"
	"time"

	"strait/internal/wire"
)

const (
	// guessWindow is how long a minion may take to subscribe again. Salt's default is up to 11 seconds.
	guessWindow = 2 * time.Minute
	maxOrigins  = 1 << 20
)

// guesses keep minions with libzmq 4.3.4 subscribed. Asked for its name, such a subscriber hangs up after
// wire.HandshakeTimer, and is away for seconds. So when it comes back it is not asked, if all that it shows unasked
// fits no other minion. A guess is worth what a claim is: it gets only boxes under that minion's key.
type guesses struct {
	mu       sync.Mutex
	byOrigin map[origin]*guess
}

// An origin is what a subscriber shows before it is asked for its name.
type origin struct {
	source netip.Addr
	length int
}

type guess struct {
	id     string
	shared bool      // with another minion, so there is no guessing
	until  time.Time // id is expected back
	taken  *conn     // by the last guess
}

// saw notes a minion at a connection's source. If a guess there may have been wrong, its stream ends, to be asked anew.
func (g *guesses) saw(c *conn, id string, subscribes bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	at := origin{c.source.Addr(), len(id)}
	switch known := g.byOrigin[at]; {
	case known == nil && subscribes && len(g.byOrigin) < maxOrigins:
		if g.byOrigin == nil {
			g.byOrigin = map[origin]*guess{}
		}
		g.byOrigin[at] = &guess{id: id}
	case known != nil && known.id != id:
		if known.shared = true; known.taken != nil {
			known.taken.close()
			known.taken = nil
		}
	}
}

// ended notes the end of a ZeroMQ subscription.
func (g *guesses) ended(st *stream) {
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.byOrigin[origin{st.conn.source.Addr(), len(st.minion.ID)}]
	if known == nil {
		return
	}
	if known.taken == st.conn {
		known.taken = nil
	} else if (time.Since(st.since) - wire.HandshakeTimer).Abs() < wire.HandshakeTimer/6 {
		known.until = time.Now().Add(guessWindow)
		st.tenant.jobs.ExpectRedials(time.Now())
	}
}

// Guess implements wire.Guesser.
func (c *conn) Guess(length int) string {
	if c.tenant == nil {
		return ""
	}
	t := c.tenant.awake.Load()
	if t == nil {
		return ""
	}
	g := &t.guesses
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.byOrigin[origin{c.source.Addr(), length}]
	if known == nil || known.shared || time.Now().After(known.until) {
		return ""
	}
	known.until, known.taken = time.Time{}, c
	return known.id
}
