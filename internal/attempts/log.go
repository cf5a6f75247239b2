package attempts

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"strait/internal/daemon"
	"strait/internal/refusal"
	"strait/internal/store"
)

// maxCause bounds the text of a refusal, which may quote a peer.
const maxCause = 2048

// Refusals are audited at no more than this rate. The metrics count them all.
const (
	auditsPerSecond = 20
	auditBurst      = 200
)

var audited = map[refusal.Reason]bool{
	refusal.KeyDenied: true, refusal.BadToken: true, refusal.BadCertificate: true, refusal.BadSignedGrain: true,
	refusal.BadSignature: true, refusal.FalseClaim: true, refusal.WrongID: true, refusal.Replayed: true,
	refusal.HiddenFile: true, refusal.ReservedTag: true, refusal.NotAllowed: true, refusal.UnknownCommand: true,
	refusal.OverQuota: true,
}

// A Reporter is told of a refusal that does not end a minion's request. The minion's connection is one.
type Reporter interface{ Report(error) }

// A Node is what all the logs of one master share.
type Node struct {
	Context  context.Context        // ends when the master stops
	Tasks    *sync.WaitGroup        // the master waits for these when it stops
	Refusals *prometheus.CounterVec // by tenant and reason
}

// A Log is one tenant's, or that of the connections that reach no tenant. It is safe for concurrent use.
type Log struct {
	node     *Node
	tenant   string
	rows     *store.Tenant
	throttle *daemon.Throttle
	audits   *rate.Limiter

	signedIn, refused ring
}

// NewLog returns a tenant's log. With no name and no rows, it audits nothing.
func NewLog(node *Node, tenant string, rows *store.Tenant, log *zap.Logger) *Log {
	return &Log{node: node, tenant: tenant, rows: rows, throttle: daemon.NewThrottle(log), audits: rate.NewLimiter(auditsPerSecond, auditBurst)}
}

// SignedIn remembers a sign-in that succeeded.
func (l *Log) SignedIn(a Attempt) {
	a.Time, a.Tenant = time.Now(), l.tenant
	l.signedIn.add(a)
}

// Refused counts, logs and remembers a minion's refusal. It ignores any other error.
func (l *Log) Refused(a Attempt, err error) {
	r := refusal.OfMinion(err)
	if r == nil {
		return
	}
	cause := r.Error()
	a.Cause = strings.Clone(cause[:min(len(cause), maxCause)]) // a slice would keep the whole text in memory
	a.Time, a.Tenant, a.Reason = time.Now(), l.tenant, string(r.Reason)
	a = a.redacted()
	fields := []zap.Field{zap.String("cause", a.Cause)}
	if a.Source != "" {
		fields = append(fields, zap.String("peer", a.Source))
	}
	if a.Minion != "" {
		fields = append(fields, zap.String("minion", a.Minion))
	}
	l.throttle.Warn(a.Reason, "refused", fields...)
	l.refused.add(a)
	l.node.Refusals.WithLabelValues(a.Tenant, a.Reason).Inc()
	if l.rows != nil && audited[r.Reason] && l.audits.Allow() {
		l.auditLater(store.Record{Refusal: true, Actor: a.Source, Action: "refused." + a.Reason, Subject: a.Minion, Detail: a.Cause})
	}
}

func (l *Log) auditLater(record store.Record) {
	l.node.Tasks.Go(func() {
		if err := l.rows.Update(l.node.Context, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
			l.Warn("audit", "cannot write the audit log", err)
		}
	})
}

// About returns the attempts of an id or from an address, in no order.
func (l *Log) About(who string) []Attempt {
	return append(l.signedIn.about(who), l.refused.about(who)...)
}

// Warn logs a failure of the master's own, at a limited rate for each kind, unless the master is stopping.
func (l *Log) Warn(kind, message string, err error) {
	if l.node.Context.Err() == nil {
		l.throttle.Warn(kind, message, zap.Error(err))
	}
}

// Panic logs a bug that a peer has reached, which has ended one connection or one request.
func (l *Log) Panic(cause any) {
	l.throttle.Warn("panic", "a request ended in a panic", zap.Any("cause", cause), zap.Stack("stack"))
}
