package roster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// ticketLifetime is how long a ticket outlives the keys that it was made with. It covers an outage of an hour.
const ticketLifetime = 2 * time.Hour

// A ticket is an epoch, an HMAC under the member's session key of that epoch, and the id.
const ticketHeader = 8 + sha256.Size

// Ticket returns what lets a relay continue the member's subscription on any node. Its bearer gets boxes under the
// member's key, as the bearer of a hello does, and can ask for nothing.
func (m *Member) Ticket(keys *Keys) []byte {
	mac := hmac.New(sha256.New, keys.Session.Text())
	mac.Write([]byte("strait subscription ticket"))
	return append(mac.Sum(binary.BigEndian.AppendUint64(nil, uint64(keys.Epoch))), m.ID...)
}

// Redeem returns the member whose ticket this is, or nil if it is nobody's, has expired, or the member's key is gone.
func (r *Roster) Redeem(ticket []byte, c Clock) *Member {
	if len(ticket) <= ticketHeader {
		return nil
	}
	m, epoch := r.Lookup(string(ticket[ticketHeader:])), int64(binary.BigEndian.Uint64(ticket))
	// The next epoch is allowed, since another node's clock may be ahead.
	if !m.Accepted() || epoch < m.Epoch(Clock{c.Now.Add(-ticketLifetime), c.Period}) || epoch > m.Epoch(c)+1 {
		return nil
	}
	keys := m.Keys(c)
	if keys.Epoch != epoch {
		keys = m.derive(c, epoch)
	}
	if !hmac.Equal(ticket, m.Ticket(keys)) {
		return nil
	}
	return m
}
