package attempts

import (
	"regexp"
	"strings"
	"time"

	"strait/internal/daemon"
	"strait/internal/refusal"
	"strait/internal/store"
)

// subscribeWithin is how long after its sign-in a minion without a stream is taken to be trying for one.
const subscribeWithin = 2 * time.Minute

// Facts are what the master knows about whether a minion can answer.
type Facts struct {
	ID       string
	Key      store.KeyState // empty if the id has none
	Denied   time.Time      // when another key was first offered for the id, if one was
	Attempts []Attempt      // oldest first

	Subscribed bool      // it has a stream
	Silent     bool      // it has a stream, and does not respond
	Unproven   bool      // it has a ZeroMQ subscription that has not answered its challenge
	LastSeen   time.Time // when it last proved that it runs
	Left       time.Time // when its last stream ended
}

// A Verdict says whether a minion can answer, why not, and what to do about it. It quotes nothing that a peer has said.
type Verdict struct {
	Code    string `json:"code"`
	Summary string `json:"summary"`
	Next    string `json:"next,omitempty"` // the step to take
}

// Judge returns the verdict on a minion.
func Judge(f Facts) Verdict {
	v := judge(f)
	id := "ID"
	if plainID.MatchString(f.ID) {
		id = f.ID
	}
	v.Next = strings.NewReplacer(`"master `, `"`+daemon.Command("master "), `"minion `, `"`+daemon.Command("minion "), "<id>", id).Replace(v.Next)
	return v
}

// plainID matches an id that is safe to paste into a shell.
var plainID = regexp.MustCompile(`^\w[\w.-]*$`)

const (
	compareFingerprint = `fingerprint with what "salt-call --local key.finger" prints on the machine, or "minion doctor" for an agent.`
	checkMachine       = `On the machine, check that the minion's service runs and can reach the master: read its log, or run "minion doctor".`
)

func judge(f Facts) Verdict {
	refused, signedIn := f.lastRefusal(), f.lastSignIn()
	switch {
	case f.Key == store.Rejected:
		return Verdict{"key_rejected", "Its key is rejected.",
			`Compare its ` + compareFingerprint + ` If it should have access, run "master key --include-rejected -a <id>".`}
	case f.Key == store.Pending:
		return Verdict{"key_pending", "Its key waits to be accepted.", `Compare its ` + compareFingerprint + ` If they match, run "master key -a <id>".`}
	case f.Subscribed && !f.Silent:
		return judgeConnected(f)
	case f.lastDenial().After(f.LastSeen):
		return Verdict{"key_changed", "Its key has changed: it signs in with another key than the accepted one, and is denied. " +
			"The machine may have been reinstalled, or another may have taken its id.",
			`Compare the denied ` + compareFingerprint + ` If they match, replace the key with "master key --include-denied -a <id>", and restart the minion.`}
	case f.Silent:
		return Verdict{"not_responding", "Its connection is open, but it does not answer a ping. The process is frozen or overloaded, or the network has dropped the connection.",
			"On the machine, check the load and whether the minion's process is stopped. Then restart the minion's service."}
	case refused.Time.After(f.LastSeen) && refused.Time.After(signedIn.Time):
		return judgeRefusal(refusal.Reason(refused.Reason))
	case f.Key == "":
		return Verdict{"unknown", "It has no key here, and no recent attempt of its has reached this node.",
			`Check the id and the tenant. ` + checkMachine}
	case f.Unproven:
		return Verdict{"unproven", "It has subscribed by ZeroMQ, but has not answered the job that proves who it is, so it gets no jobs.",
			"Wait a minute. If that does not help, restart the minion's service, or give it transport: tcp."}
	case time.Since(signedIn.Time) < subscribeWithin && signedIn.Time.After(f.Left):
		return Verdict{"not_subscribed", "It has signed in, but has not subscribed to jobs.",
			`If this lasts, check that the machine can reach the publish port that "master diagnose <id>" shows, and read the minion's log.`}
	case f.LastSeen.IsZero():
		return Verdict{"never_seen", "Its key is accepted, but the master has no record of hearing from it.", checkMachine}
	}
	return Verdict{"disconnected", "It is not connected. The machine is down, the minion's service is stopped, or the network is cut.", checkMachine}
}

func judgeConnected(f Facts) Verdict {
	const recently = 15 * time.Minute
	v := Verdict{Code: "connected", Summary: "It is connected, and responds."}
	switch {
	case time.Since(f.last(func(r refusal.Reason) bool { return r == refusal.Reconnecting }).Time) < recently:
		return Verdict{"reconnecting", "It is connected, but keeps losing its subscription, so it may miss jobs.",
			`Read the likely cause under reconnecting in "master diagnose <id>".`}
	case time.Since(f.lastDenial()) < recently:
		v.Summary += " Another key was offered for its id, and denied."
		v.Next = "Find the machine that uses the same id, and give it one of its own."
	}
	return v
}

// blocking has the refusals that keep a minion from connecting, each with its remedy.
var blocking = map[refusal.Reason]string{
	refusal.TLSRequired:    "Connect it through the relay or the agent, since the tenant requires TLS.",
	refusal.CertRequired:   "Give its relay or agent a client certificate, since the tenant requires one.",
	refusal.OldVersion:     "Upgrade the minion. If it was downgraded, delete its key and accept it again.",
	refusal.TenantFull:     "Delete keys that are no longer needed, or raise max_minions or max_pending_keys.",
	refusal.BadID:          "Give the minion an id that is valid.",
	refusal.BadSignIn:      "Check the minion's key, and its encryption_algorithm and signing_algorithm.",
	refusal.TooManyStreams: "Raise max_streams, or find what opens so many connections with its key.",
	refusal.Unavailable:    "Read the master's log, since the fault is the master's own.",
}

func judgeRefusal(reason refusal.Reason) Verdict {
	return Verdict{"refused", "The master refused its last attempt to connect, as " + string(reason) + ".", blocking[reason]}
}

// last returns the newest attempt with one of some reasons, or the zero attempt.
func (f Facts) last(wanted func(refusal.Reason) bool) (found Attempt) {
	for _, a := range f.Attempts {
		if wanted(refusal.Reason(a.Reason)) {
			found = a
		}
	}
	return found
}

func (f Facts) lastRefusal() Attempt {
	return f.last(func(r refusal.Reason) bool { return blocking[r] != "" })
}

func (f Facts) lastSignIn() Attempt { return f.last(func(r refusal.Reason) bool { return r == "" }) }

// lastDenial returns when another key was last offered for the id. It is zero once that key has been deleted or accepted.
func (f Facts) lastDenial() time.Time {
	again := f.last(func(r refusal.Reason) bool { return r == refusal.KeyDenied }).Time
	if !f.Denied.IsZero() && again.After(f.Denied) {
		return again
	}
	return f.Denied
}
