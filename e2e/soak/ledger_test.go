//go:build e2e

package soak

import (
	"crypto/sha256"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// An event is something that the ledger counts.
type event string

const (
	published    event = "jobs published"
	ran          event = "jobs run"
	acknowledged event = "returns acknowledged"
	answered     event = "returns shown to the operator"
	served       event = "rounds of pillar and files"
	applied      event = "highstates applied by stock minions"
	large        event = "returns of a highstate's size"
	verified     event = "returns found in the store"

	unpublished event = "jobs refused for a full disk"
	repeated    event = "returns sent again"
	slept       event = "sleeps begun"
	woken       event = "sleeps returned"
	broken      event = "streams broken"
	failed      event = "requests failed"

	failedHighstate event = "highstates that failed, and did no harm"
	restarted       event = "stock minions restarted"
)

// The ledger has what was asked and promised, and fails the test as soon as anything contradicts it.
type ledger struct {
	t *testing.T

	mu     sync.Mutex
	counts map[event]int
	latest map[happening]time.Time
	meant  map[string][]name // by a job's token
	runs   map[deed]bool
	owed   map[deed]digest // the returns that the master has answered for; the deeds have jids
	open   int             // jobs and returns under way
}

type happening struct {
	event
	name
}

// A deed is one minion's part in one job.
type deed struct {
	name
	job string
}

// A digest stands for a return, which may be large.
type digest [sha256.Size]byte

func digestOf(result any) digest { return sha256.Sum256(value.JSON(result)) }

func newLedger(t *testing.T) *ledger {
	return &ledger{
		t: t, counts: map[event]int{}, latest: map[happening]time.Time{}, meant: map[string][]name{},
		runs: map[deed]bool{}, owed: map[deed]digest{},
	}
}

func (l *ledger) add(e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[e]++
}

func (l *ledger) count(e event) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[e]
}

// succeed notes that something which was begun at a time has worked for a minion.
func (l *ledger) succeed(e event, who name, begun time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[e]++
	if h := (happening{e, who}); begun.After(l.latest[h]) {
		l.latest[h] = begun
	}
}

func (l *ledger) last(e event, who name) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest[happening{e, who}]
}

// begin notes work that is under way until end is called.
func (l *ledger) begin() (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open--
	}
}

func (l *ledger) settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open == 0
}

// intend notes whom the job with a token is for.
func (l *ledger) intend(token, tenant string, ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.meant[token] = append(l.meant[token], name{tenant, id})
	}
}

// run notes that a minion has run the job with a token.
func (l *ledger) run(who name, token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.meant[token], who) {
		l.t.Errorf("%s got the job %q, which was for %v", who, token, l.meant[token])
	}
	if l.runs[deed{who, token}] {
		l.t.Errorf("%s ran the job %q twice", who, token)
	}
	l.runs[deed{who, token}] = true
	l.counts[ran]++
}

// owe notes that the master must keep a return from now on.
func (l *ledger) owe(who name, jid string, result any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed[deed{who, jid}] = digestOf(result)
}

// checkStore looks for every such return in the database that the master has left behind.
func (l *ledger) checkStore(address, keyFile string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rows, err := store.Open(l.t.Context(), address, zap.NewNop())
	if err != nil {
		l.t.Fatal(err)
	}
	defer rows.Close()
	if err := rows.UseKeyFile(l.t.Context(), keyFile); err != nil {
		l.t.Fatal(err)
	}
	for d, want := range l.owed {
		var stored *value.Map
		serial, err := jobs.Serial(d.job)
		if err == nil {
			stored, err = rows.Tenant(d.tenant).Result(l.t.Context(), serial, d.id)
		}
		if got := stored.Get("return"); digestOf(got) != want {
			l.t.Fatalf("the return of %s for the job %s was acknowledged, and is stored otherwise: %.200s (%v)", d.name, d.job, value.JSON(got), err)
		}
		l.counts[verified]++
	}
}
