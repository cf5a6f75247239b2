// Package attempts keeps track of what minions have tried on one node. It counts, logs, remembers and audits refusals,
// and remembers sign-ins, for "master diagnose".
//
//	log := attempts.NewLog(node, "acme", rows, logger)
//	log.Refused(attempts.Attempt{Minion: id}, err)
//	recent := log.About(id)
package attempts

import (
	"net/netip"
	"sync"
	"time"

	"strait/internal/redact"
	"strait/internal/refusal"
)

// keepAttempts is how many sign-ins a tenant remembers, and how many refusals.
const keepAttempts = 2048

// An Attempt is a sign-in, or anything that was refused. What the peer said of itself is unproven.
type Attempt struct {
	Time        time.Time `json:"time"`
	Source      string    `json:"source,omitempty"`
	Name        string    `json:"name,omitempty"` // from SNI or the PROXY header
	TLS         bool      `json:"tls"`
	Tenant      string    `json:"tenant,omitempty"`
	Minion      string    `json:"minion,omitempty"`
	Version     int       `json:"version,omitempty"` // of the envelope
	Fingerprint string    `json:"fingerprint,omitempty"`
	PublishPort int       `json:"publish_port,omitempty"` // that it was told to subscribe on
	Reason      string    `json:"reason,omitempty"`       // empty if it succeeded
	Cause       string    `json:"cause,omitempty"`
}

// MayQuotePillar reports whether the cause is a failure in compiling the minion's pillar, or a top file that reads it.
func (a Attempt) MayQuotePillar() bool {
	return refusal.Reason(a.Reason) == refusal.PillarFailed || refusal.Reason(a.Reason) == refusal.StateTopFailed
}

// MastersFault reports whether the cause is a failure of the master's own, which may name its files and programs.
func (a Attempt) MastersFault() bool { return refusal.Reason(a.Reason) == refusal.Unavailable }

// redacted returns the attempt without any token or signed grain in what the peer said.
func (a Attempt) redacted() Attempt {
	a.Name, a.Minion, a.Cause = redact.Text(a.Name), redact.Text(a.Minion), redact.Text(a.Cause)
	return a
}

// A ring holds the latest attempts.
type ring struct {
	mu    sync.Mutex
	items []Attempt
	next  int
}

func (l *ring) add(a Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.items) < keepAttempts {
		l.items = append(l.items, a)
		return
	}
	l.items[l.next], l.next = a, (l.next+1)%keepAttempts
}

// about returns the attempts of an id or from an address.
func (l *ring) about(who string) (found []Attempt) {
	address, _ := netip.ParseAddr(who)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.items {
		if source, err := netip.ParseAddrPort(a.Source); a.Minion == who || err == nil && source.Addr() == address.Unmap() {
			found = append(found, a)
		}
	}
	return found
}
