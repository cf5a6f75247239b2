package gateway

import (
	"cmp"
	"time"

	"strait/internal/fleet/roster"
	"strait/internal/jobs"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

// A relay sends again whatever got no answer, for up to [wire.MaxOutage], and cannot see what a box holds. This file
// decides what becomes of such a request. A return is stored once, even under a key that has since expired. Nothing else
// is done twice, or later than it could be without a relay.

// lateNotice makes a minion that still waits send its request afresh, with no sign-in. See failureNotice.
const lateNotice = "(held up by an outage; ask anew)"

func (r *request) isReturn() bool { return r.load.Text("cmd") == "_return" }

// openExpired opens a box from a relay under a key that its minion may have had when an outage began. With no match,
// the key is nil.
func openExpired(t *tenant.Handle, envelope *value.Map, version int) (*roster.Member, []byte, *wire.Key) {
	note, relayed := wire.RelayNoteOf(envelope)
	box := envelope.Bytes("load")
	probe := wire.NewProbe(box)
	if !relayed || probe == nil {
		return nil, nil, nil
	}
	m := t.Fleet.Roster.Lookup(cmp.Or(envelope.Text("id"), note.Minion))
	for keys := range m.Expired(t.Clock(), wire.MaxOutage) {
		key := keys.Session
		if version < 3 {
			key = keys.AES
		}
		if !probe.Fits(key) {
			continue
		}
		if packed, err := key.Open("", box); err == nil {
			return m, packed, key
		}
	}
	return nil, nil, nil
}

// refuseLate returns the answer to a request that was held up and must not be served, or else nil.
func refuseLate(cmd command, r *request) any {
	if r.delay == wire.Prompt || r.isReturn() {
		return nil
	}
	changes := cmd.kind == reportKind || cmd.kind == actionKind
	if serve := r.delay == wire.Held || r.delay == wire.Repeated && !changes; serve && checkAge(r) == nil {
		return nil
	}
	if cmd.kind == pillarKind { // whose answer is no box, and so has no nonce
		return signInAgain
	}
	return r.conn.boxer.Seal(r.key, lateNotice, false)
}

// isLateReturn reports whether a request is a return that was held up, or is under an expired key. Such a box may be
// old, so the master learns nothing from it about its minion's certificate or algorithms.
func (r *request) isLateReturn() bool { return r.isReturn() && (r.delay != wire.Prompt || r.expired) }

// maxAge returns how old a request may be, or zero for any age.
func (r *request) maxAge() time.Duration {
	ttl := time.Duration(r.tenant.Config.RequestTTL)
	if ttl > 0 && r.isLateReturn() {
		return ttl + wire.MaxOutage
	}
	return ttl
}

// once has a request carried out unless it has been. A minion gives each try a new nonce, and a relay keeps them all, so a
// late return is also known by its jid or, if it has none, by its content.
func once(r *request, do func() (any, error)) (any, error) {
	if !r.isReturn() {
		return r.minion.Once(r.tenant.Clock(), r.load.Text("nonce"), r.load.Int("ts"), do)
	}
	jid := r.load.Text("jid")
	report := roster.Report{Nonce: r.load.Text("nonce"), Sent: r.load.Int("ts"), Content: []byte(jid), Late: r.isLateReturn()}
	if _, err := jobs.Serial(jid); err != nil {
		content := jobs.ResultOf(r.minion.ID, r.load)
		content.Delete("_stamp")
		report.Content = wire.Marshal(content)
	} else if report.Late {
		report.Sent = 0 // the store takes one return for each job and minion, however old a repeat is
	}
	return r.minion.ReportOnce(r.tenant.Clock(), report, do)
}
