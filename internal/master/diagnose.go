package master

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"strait/auth"
	"strait/internal/store"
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
	return reason(a.Reason) == pillarFailed || reason(a.Reason) == stateTopFailed
}

// MastersFault reports whether the cause is a failure of the master's own, which may name its files and programs.
func (a Attempt) MastersFault() bool { return reason(a.Reason) == unavailable }

func (c *conn) attempt() Attempt {
	return Attempt{Source: c.source.String(), Name: c.name[:min(len(c.name), 255)], TLS: c.secure}
}

// attempts is a ring of the latest.
type attempts struct {
	mu   sync.Mutex
	ring []Attempt
	next int
}

func (l *attempts) add(a Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.ring) < keepAttempts {
		l.ring = append(l.ring, a)
		return
	}
	l.ring[l.next], l.next = a, (l.next+1)%keepAttempts
}

// about returns the attempts of an id or from an address.
func (l *attempts) about(who string) (found []Attempt) {
	address, _ := netip.ParseAddr(who)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.ring {
		if source, err := netip.ParseAddrPort(a.Source); a.Minion == who || err == nil && source.Addr() == address.Unmap() {
			found = append(found, a)
		}
	}
	return found
}

// A Diagnosis is what this node knows of a minion's, or an address's, efforts to connect.
type Diagnosis struct {
	Tenant      string         `json:"tenant"`
	State       store.KeyState `json:"state,omitempty"`
	Fingerprint string         `json:"fingerprint,omitempty"`
	Version     int            `json:"version,omitempty"`
	Attempts    []Attempt      `json:"attempts"` // oldest first
	Streams     []StreamInfo   `json:"streams"`
	Sources     []SourceFault  `json:"failing_sources,omitempty"` // of its tenant
}

// Diagnose tells of an id or an address.
func (t *Tenant) Diagnose(ctx context.Context, who string) (Diagnosis, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return Diagnosis{}, err
	}
	d := Diagnosis{Tenant: t.name, Attempts: append(t.signedIn.about(who), t.refused.about(who)...), Streams: l.streamsAbout(who)}
	d.Sources = t.SourceFaults()
	slices.SortFunc(d.Attempts, func(a, b Attempt) int { return a.Time.Compare(b.Time) })
	if m := l.roster.Lookup(who); m != nil {
		d.State, d.Fingerprint, d.Version = m.State, auth.Fingerprint(m.PublicKey), m.Version()
	}
	return d, nil
}

// Diagnose is for the host's operator. It joins what several tenants know, and the connections that reached none. The
// key that it describes is that of the first tenant to have one.
func (s *Server) Diagnose(ctx context.Context, who string, tenants ...*Tenant) (Diagnosis, error) {
	all := Diagnosis{Attempts: append([]Attempt{}, s.attempts.about(who)...), Streams: []StreamInfo{}}
	for _, t := range tenants {
		if len(tenants) > 1 && t.awake.Load() == nil { // nothing has reached it, so wake it only for a key
			if _, err := t.rows.Minion(ctx, who); errors.Is(err, store.ErrNotFound) {
				continue
			}
		}
		d, err := t.Diagnose(ctx, who)
		if err != nil {
			return Diagnosis{}, err
		}
		all.Attempts, all.Streams = append(all.Attempts, d.Attempts...), append(all.Streams, d.Streams...)
		if len(tenants) == 1 || d.State != "" || len(d.Attempts) > 0 {
			all.Sources = append(all.Sources, d.Sources...)
		}
		if len(tenants) == 1 || all.State == "" && d.State != "" {
			all.Tenant, all.State, all.Fingerprint, all.Version = d.Tenant, d.State, d.Fingerprint, d.Version
		}
	}
	slices.SortFunc(all.Attempts, func(a, b Attempt) int { return a.Time.Compare(b.Time) })
	return all, nil
}
