package master

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/redact"
	"strait/internal/store"
)

// A reason names a kind of refusal, in the log, in metrics and for tests.
type reason string

// Anyone can cause these, so they are never stored.
const (
	tooManyConnections reason = "too_many_connections"
	badProxyHeader     reason = "bad_proxy_header"
	tlsRequired        reason = "tls_required"
	certRequired       reason = "client_cert_required"
	badHandshake       reason = "bad_handshake"
	unknownTenant      reason = "unknown_tenant"
	tenantSuspended    reason = "tenant_suspended"
	badTransport       reason = "bad_transport"
	badFrame           reason = "bad_frame"
	tooLarge           reason = "too_large"
	tooSlow            reason = "too_slow"
	overBudget         reason = "over_budget"
	noRoom             reason = "no_room"
	notReading         reason = "not_reading"
	clearCommand       reason = "clear_command"
	badSignIn          reason = "bad_sign_in"
	badID              reason = "bad_id"
	keyPending         reason = "key_pending"
	keyRejected        reason = "key_rejected"
	tenantFull         reason = "tenant_full"
	busy               reason = "busy"
	unknownKey         reason = "unknown_key"
	oldVersion         reason = "old_version"
	tooManyStreams     reason = "too_many_streams"
	unavailable        reason = "unavailable"
	pillarFailed       reason = "pillar_failed"
	stateTopFailed     reason = "state_top_failed"
)

// These go in the audit log too.
const (
	keyDenied      reason = "key_denied"
	badToken       reason = "bad_token"
	badCertificate reason = "bad_certificate"
	badSignedGrain reason = "bad_signed_grain"
	badSignature   reason = "bad_signature"
	falseClaim     reason = "false_claim"
	wrongID        reason = "wrong_id"
	replayed       reason = "replayed"
	hiddenFile     reason = "hidden_file"
	reservedTag    reason = "reserved_tag"
	notAllowed     reason = "not_allowed"
	unknownCommand reason = "unknown_command"
	overQuota      reason = "over_quota"
)

var audited = map[reason]bool{
	keyDenied: true, badToken: true, badCertificate: true, badSignedGrain: true, badSignature: true, falseClaim: true,
	wrongID: true, replayed: true, hiddenFile: true, reservedTag: true, notAllowed: true, unknownCommand: true,
	overQuota: true,
}

// maxCause bounds the text of a refusal, which may quote a peer.
const maxCause = 2048

// A refusal is an error that a peer has earned. The peer gets a short answer or none; the log gets the cause.
type refusal struct {
	reason reason
	cause  error
}

func refuse(why reason, format string, a ...any) error {
	return &refusal{reason: why, cause: fmt.Errorf(format, a...)}
}

func refusedFor(err error, why reason) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.reason == why
}

func (r *refusal) Error() string {
	text := r.cause.Error()
	return strings.Clone(text[:min(len(text), maxCause)]) // it is remembered, and must not hold on to the rest
}

func (r *refusal) Unwrap() error { return r.cause }

// errQuiet ends a connection that did nothing wrong.
var errQuiet = errors.New("the connection has ended")

// report tells of a refusal on this connection. Other errors are the ordinary ends of connections.
func (c *conn) report(err error) {
	a := c.attempt()
	if c.member != nil {
		a.Minion = c.member.ID
	}
	c.server.report(c.tenant, a, err)
}

// report counts, logs and remembers a refusal. The tenant is nil if the connection reached none.
func (s *Server) report(t *Tenant, a Attempt, err error) {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return
	}
	a.Time, a.Reason, a.Cause = time.Now(), string(r.reason), r.Error()
	a = a.redacted()
	fields := []zap.Field{zap.String("cause", a.Cause)}
	if a.Source != "" {
		fields = append(fields, zap.String("peer", a.Source))
	}
	if a.Minion != "" {
		fields = append(fields, zap.String("minion", a.Minion))
	}
	throttle, recent := s.throttle, &s.attempts
	if t != nil {
		throttle, recent, a.Tenant = t.throttle, &t.refused, t.name
	}
	throttle.Warn(a.Reason, "refused", fields...)
	recent.add(a)
	s.metrics.refusals.WithLabelValues(a.Tenant, a.Reason).Inc()
	if t != nil && audited[r.reason] {
		t.auditLater(store.Record{Refusal: true, Actor: a.Source, Action: "refused." + a.Reason, Subject: a.Minion, Detail: a.Cause})
	}
}

// redacted returns the attempt without any token or signed grain in what the peer said.
func (a Attempt) redacted() Attempt {
	a.Name, a.Minion, a.Cause = redact.Text(a.Name), redact.Text(a.Minion), redact.Text(a.Cause)
	return a
}

// CountRefusal counts a request that the API has refused at one of its limits.
func (s *Server) CountRefusal(why string) { s.metrics.refusals.WithLabelValues("", why).Inc() }

// logPanic is for a bug that a peer has reached. It costs one connection or one request, and nobody else anything.
func (s *Server) logPanic(cause any) {
	s.throttle.Warn("panic", "a request ended in a panic", zap.Any("cause", cause), zap.Stack("stack"))
}
