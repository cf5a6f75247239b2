package roster

import (
	"sync/atomic"
	"time"
)

// A Contact is what this node knows of whether a minion runs. It is safe for concurrent use. A time that is not known is
// zero.
type Contact struct {
	heard, asked, left atomic.Int64 // in microseconds
}

// Hear notes a proof that the minion runs, which answers whatever it was asked.
func (c *Contact) Hear() {
	c.heard.Store(time.Now().UnixMicro())
	c.asked.Store(0)
}

// Ask notes that the minion is being sent something that it must answer at once. It reports false if an earlier question
// is still open.
func (c *Contact) Ask() bool { return c.asked.CompareAndSwap(0, time.Now().UnixMicro()) }

// Forget withdraws the open question.
func (c *Contact) Forget() { c.asked.Store(0) }

// Leave notes the end of the minion's last stream to this node.
func (c *Contact) Leave() {
	c.left.Store(time.Now().UnixMicro())
	c.Forget()
}

// Heard returns the time of the last Hear.
func (c *Contact) Heard() time.Time { return timeOf(&c.heard) }

// Asked returns the time of the question that is open.
func (c *Contact) Asked() time.Time { return timeOf(&c.asked) }

// Left returns the time of the last Leave.
func (c *Contact) Left() time.Time { return timeOf(&c.left) }

func timeOf(micros *atomic.Int64) time.Time {
	if n := micros.Load(); n != 0 {
		return time.UnixMicro(n)
	}
	return time.Time{}
}
