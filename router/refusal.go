package router

import (
	"sync/atomic"

	"go.uber.org/zap"

	"strait/router/internal/relay"
)

// A reason names a refusal, in the log and in the metrics.
type reason string

const (
	admitted reason = ""

	badHello          reason = "bad_hello"
	helloTooLarge     reason = "hello_too_large"
	helloTimeout      reason = "hello_timeout"
	helloCut          reason = "hello_cut"
	unknownName       reason = "unknown_name"
	noName            reason = "no_name"
	notTLS            reason = "not_tls"
	proxyMissing      reason = "proxy_header_missing"
	proxyBad          reason = "proxy_header_bad"
	proxyForbidden    reason = "proxy_header_forbidden"
	denied            reason = "denied"
	overStreams       reason = "max_streams"
	overSourceStreams reason = "max_streams_per_source"
	overPending       reason = "max_pending"
	overSourcePending reason = "max_pending_per_source"
	overRate          reason = "max_rate"
	overSourceRate    reason = "max_rate_per_source"
	overBackend       reason = "max_streams_per_backend"
	noBackend         reason = "no_backend"
	badHandshake      reason = "handshake_failed"
	badTunnel         reason = "bad_tunnel_request"
	portClosed        reason = "listener_removed"
	badFrame          reason = "bad_frame"
	routeChanged      reason = "route_changed"
)

// TLS alerts, from RFC 8446, section 6.
const (
	alertAccessDenied     = 49
	alertDecodeError      = 50
	alertInternalError    = 80
	alertUnrecognizedName = 112
)

// refusals has, for each reason, what the log says and what a TLS client is told.
var refusals = map[reason]struct {
	message string
	alert   byte
}{
	badHello:          {"the TLS hello cannot be read", alertDecodeError},
	helloTooLarge:     {"the hello is larger than max_hello", alertDecodeError},
	helloTimeout:      {"the hello was not complete within hello_timeout", 0},
	helloCut:          {"the client hung up in the middle of its hello", 0},
	unknownName:       {"no route has this name", alertUnrecognizedName},
	noName:            {"the hello has no server name, and there is no default route", alertUnrecognizedName},
	notTLS:            {"the client does not speak TLS, and no route takes such streams here", 0},
	proxyMissing:      {"a peer in proxy_from sent no PROXY header", 0},
	proxyBad:          {"the PROXY header cannot be read", 0},
	proxyForbidden:    {"a PROXY header came from a client that is not in proxy_from", 0},
	denied:            {"allow and deny do not admit this address", alertAccessDenied},
	overStreams:       {"there are max_streams streams already", alertInternalError},
	overSourceStreams: {"this source has max_streams_per_source streams already", alertInternalError},
	overPending:       {"max_pending streams are opening already", alertInternalError},
	overSourcePending: {"this source is opening max_pending_per_source streams already", alertInternalError},
	overRate:          {"streams are opening faster than max_rate", alertInternalError},
	overSourceRate:    {"this source is opening streams faster than max_rate_per_source", alertInternalError},
	overBackend:       {"every backend has max_streams_per_backend streams already", 0},
	noBackend:         {"no backend answered", 0},
	badHandshake:      {"the TLS handshake failed", 0},
	badTunnel:         {"the request does not open a tunnel", 0},
	portClosed:        {"its listener was removed by a reload", 0},
	badFrame:          {"the client breaks the rules of strait-mux", 0},
	routeChanged:      {"a reload has changed where its connection leads, so the client is told to connect again", 0},
}

// counters are the metrics that belong to no route.
type counters struct {
	accepted, silent      atomic.Uint64
	acceptErrors, noPorts atomic.Uint64
	refused               map[reason]*atomic.Uint64
}

func refusalCounters() map[reason]*atomic.Uint64 {
	all := map[reason]*atomic.Uint64{}
	for why := range refusals {
		all[why] = new(atomic.Uint64)
	}
	return all
}

// refuse counts and logs a refusal, and returns the step that carries it out.
// The cause may be nil.
func (s *session) refuse(why reason, cause error) relay.Step {
	s.router.counters.refused[why].Add(1)
	fields := []zap.Field{zap.Stringer("peer", s.client), zap.Error(cause)}
	if s.name != "" {
		fields = append(fields, zap.String("name", s.name))
	}
	if s.account != nil {
		s.account.refused.Add(1)
		fields = append(fields, zap.String("route", s.account.label))
	}
	refusal := refusals[why]
	s.router.throttle.Warn(string(why), "refused: "+refusal.message, fields...)
	if !s.speaksTLS || refusal.alert == 0 {
		return relay.Step{Action: relay.Refuse}
	}
	// type(1) version(2) length(2), then level(1) description(1)
	return relay.Step{Action: relay.Refuse, Send: []byte{21, 3, 3, 0, 2, 2, refusal.alert}}
}

func (r *Router) acceptFailed(err error) {
	r.counters.acceptErrors.Add(1)
	r.throttle.Warn("accept_failed", "cannot accept connections for now; open streams carry on", zap.Error(err))
}
