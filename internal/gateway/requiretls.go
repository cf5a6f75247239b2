package gateway

import (
	"cmp"
	"crypto/x509"
	"errors"

	"strait/auth"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/wire"
	straittls "strait/tls"
)

// A clientCheck is what client_ca made of a connection's certificate at the handshake. It never changes.
type clientCheck struct {
	client *straittls.Client // nil unless it was good
	err    error
}

func checkClient(s *tenant.Setup, chain []*x509.Certificate) *clientCheck {
	if s.ClientAuthority == nil || len(chain) == 0 {
		return nil
	}
	client, err := s.ClientAuthority.Verify(chain)
	return &clientCheck{client, err}
}

// checkRequiredTLS refuses a connection that lacks what require_tls or require_client_cert asks for now. It runs for
// every message in either direction, so a reload, a CRL and an expiry apply to open connections too.
// A stream's refusal ends its carrier, since only a new handshake can present another certificate.
func (c *conn) checkRequiredTLS() error {
	err := c.lacksRequiredTLS()
	if c.carrier != nil && refusal.Is(err, refusal.CertRequired) {
		c.carrier.conn.Close()
	}
	return err
}

func (c *conn) lacksRequiredTLS() error {
	s := c.tenant.Setup()
	switch {
	case !s.RequireTLS && !s.RequireClientCert:
		return nil
	case !c.secure:
		return refusal.New(refusal.TLSRequired, "the tenant requires TLS, and the connection has none; set ssl on the minion, or run the relay beside it")
	case !s.RequireClientCert:
		return nil
	case c.clientCheck == nil:
		return refusal.New(refusal.CertRequired, "the tenant has require_client_cert, and the minion presented no certificate")
	}
	err := c.clientCheck.err
	if err == nil {
		err = s.ClientAuthority.Recheck(c.clientCheck.client)
	}
	if errors.Is(err, straittls.ErrUnavailable) {
		return refusal.New(refusal.Unavailable, "%w", err)
	} else if err != nil {
		return refusal.New(refusal.CertRequired, "the tenant has require_client_cert, and %w", err)
	}
	return nil
}

// screen is checkRequiredTLS for a message that has arrived. It reports a refusal under the id that the peer claims, so
// that diagnose finds it. The connection then ends without an answer, and a stock minion keeps trying.
func screen(c *conn, message wire.Message) error {
	err := c.checkRequiredTLS()
	if err == nil || c.member != nil {
		return err
	}
	attempt := c.attempt()
	if id := cmp.Or(message.Claim, message.Envelope.Text("id"), message.Envelope.Map("load").Text("id")); auth.CheckID(id) == nil {
		attempt.Minion = id
	}
	c.log().Refused(attempt, err)
	return errQuiet
}
