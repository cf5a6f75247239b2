package refusal

// The reasons that only minions, and other peers of the gateway, meet. Anyone can cause these.
const (
	TooManyConnections Reason = "too_many_connections"
	BadProxyHeader     Reason = "bad_proxy_header"
	TLSRequired        Reason = "tls_required"
	CertRequired       Reason = "client_cert_required"
	BadHandshake       Reason = "bad_handshake"
	UnknownTenant      Reason = "unknown_tenant"
	BadTransport       Reason = "bad_transport"
	BadFrame           Reason = "bad_frame"
	TooSlow            Reason = "too_slow"
	OverBudget         Reason = "over_budget"
	NoMemory           Reason = "no_room"
	NotReading         Reason = "not_reading"
	ClearCommand       Reason = "clear_command"
	BadSignIn          Reason = "bad_sign_in"
	BadID              Reason = "bad_id"
	KeyPending         Reason = "key_pending"
	KeyRejected        Reason = "key_rejected"
	TenantFull         Reason = "tenant_full"
	UnknownKey         Reason = "unknown_key"
	OldVersion         Reason = "old_version"
	TooManyStreams     Reason = "too_many_streams"
	StateTopFailed     Reason = "state_top_failed"
	// Reconnecting refuses nothing. It is a reason so that it shows in the log, the metrics and diagnose.
	Reconnecting Reason = "reconnecting"
)

// The reasons of minions that also go in the audit log.
const (
	KeyDenied      Reason = "key_denied"
	BadToken       Reason = "bad_token"
	BadCertificate Reason = "bad_certificate"
	BadSignedGrain Reason = "bad_signed_grain"
	BadSignature   Reason = "bad_signature"
	FalseClaim     Reason = "false_claim"
	WrongID        Reason = "wrong_id"
	Replayed       Reason = "replayed"
	HiddenFile     Reason = "hidden_file"
	ReservedTag    Reason = "reserved_tag"
	UnknownCommand Reason = "unknown_command"
)

// OfMinion is Of for a minion's request. It leaves out Invalid, which is meant for users: a minion could take any
// answer to it for an empty result, so the request counts as failed.
func OfMinion(err error) *Error {
	if Is(err, Invalid) {
		return nil
	}
	return Of(err)
}
