package tenant

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"strait/auth"
	"strait/internal/attempts"
	"strait/internal/fleet"
	"strait/internal/store"
)

// pingAfter is how long a minion must have been quiet for Verdict to ping it, so that a page that refreshes costs it little.
const pingAfter = 20 * time.Second

// A Diagnosis is what this node knows of one id's, or one address's, efforts to connect.
type Diagnosis struct {
	Tenant            string             `json:"tenant"`
	Verdict           attempts.Verdict   `json:"verdict,omitzero"` // an address has none
	LastSeen          time.Time          `json:"last_seen,omitzero"`
	State             store.KeyState     `json:"state,omitempty"`
	Fingerprint       string             `json:"fingerprint,omitempty"`
	DeniedFingerprint string             `json:"denied_fingerprint,omitempty"`
	Version           int                `json:"version,omitempty"`
	Attempts          []attempts.Attempt `json:"attempts"` // oldest first
	Streams           []fleet.StreamInfo `json:"streams"`
	Sources           []SourceFault      `json:"failing_sources,omitempty"` // of its tenant
}

// Diagnose tells of an id or an address. It pings a minion that has a stream, and waits a few seconds for the answer.
func (t *Tenant) Diagnose(ctx context.Context, who string) (Diagnosis, error) {
	return t.diagnose(ctx, who, 0, true)
}

// Verdict is Diagnose for a page that asks again and again. It never waits for the minion.
func (t *Tenant) Verdict(ctx context.Context, id string) (Diagnosis, error) {
	return t.diagnose(ctx, id, pingAfter, false)
}

func (t *Tenant) diagnose(ctx context.Context, who string, quiet time.Duration, wait bool) (Diagnosis, error) {
	a, err := t.Activate(ctx)
	if err != nil {
		return Diagnosis{}, err
	}
	d, m := Diagnosis{Tenant: t.name, Sources: t.Setup().SourceFaults()}, a.fleet.Roster.Lookup(who)
	if m != nil {
		d.State, d.Fingerprint, d.Version = m.State, auth.Fingerprint(m.PublicKey), m.Version()
	}
	var live fleet.Liveness
	if m.Accepted() {
		if live, err = a.Handle().Fleet.Examine(ctx, m, quiet, wait); err != nil {
			return Diagnosis{}, err
		}
	}
	denied, err := t.rows.DeniedKey(ctx, who)
	if err == nil {
		d.DeniedFingerprint = auth.Fingerprint(denied.PublicKey)
	} else if !errors.Is(err, store.ErrNotFound) {
		return Diagnosis{}, err
	}
	d.LastSeen, d.Attempts, d.Streams = live.LastSeen, t.Log.About(who), a.fleet.StreamsAbout(who)
	sortAttempts(d.Attempts)
	if _, err := netip.ParseAddr(who); err != nil || m != nil {
		d.Verdict = attempts.Judge(attempts.Facts{
			ID: who, Key: d.State, Denied: denied.Changed, Attempts: d.Attempts,
			Subscribed: live.Subscribed, Silent: live.Silent, LastSeen: live.LastSeen, Left: live.Left,
			Unproven: slices.ContainsFunc(d.Streams, func(s fleet.StreamInfo) bool { return !s.Proven }),
		})
	}
	return d, nil
}

func sortAttempts(list []attempts.Attempt) {
	slices.SortFunc(list, func(a, b attempts.Attempt) int { return a.Time.Compare(b.Time) })
}

// Diagnose is for the host's operator. It joins what several tenants know, and the connections that reached none. The
// key that it describes, and the verdict, are those of the first tenant to have a key.
func (reg *Registry) Diagnose(ctx context.Context, who string, tenants ...*Tenant) (Diagnosis, error) {
	var all Diagnosis
	tried, streams := append([]attempts.Attempt{}, reg.Unrouted.About(who)...), []fleet.StreamInfo{}
	var sources []SourceFault
	for _, t := range tenants {
		if len(tenants) > 1 && t.active.Load() == nil { // nothing has reached it, so load it only for a key
			if _, err := t.rows.Minion(ctx, who); errors.Is(err, store.ErrNotFound) {
				continue
			}
		}
		d, err := t.Diagnose(ctx, who)
		if err != nil {
			return Diagnosis{}, err
		}
		tried, streams = append(tried, d.Attempts...), append(streams, d.Streams...)
		if len(tenants) == 1 || d.State != "" || len(d.Attempts) > 0 {
			sources = append(sources, d.Sources...)
		}
		if len(tenants) == 1 || all.State == "" && d.State != "" {
			all = d
		}
	}
	sortAttempts(tried)
	all.Attempts, all.Streams, all.Sources = tried, streams, sources
	if _, err := netip.ParseAddr(who); err != nil && all.State == "" {
		all.Verdict = attempts.Judge(attempts.Facts{ID: who, Attempts: tried})
	}
	return all, nil
}
