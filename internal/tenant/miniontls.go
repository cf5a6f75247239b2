package tenant

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"

	"strait/internal/alpn"
	"strait/internal/keyring"
	straittls "strait/tls"
)

// A minionTLSKey is all that the configurations of two minions' handshakes can differ in.
type minionTLSKey struct {
	dialled      netip.Addr // if the hello has no name
	protocol     string
	ticketSecret string // empty if the session cannot be resumed
}

// MinionTLS returns the configuration that answers a minion's hello, and must not be changed. Connections share it, since
// each keeps its own for as long as it lasts.
func (s *Setup) MinionTLS(hello *tls.ClientHelloInfo, dialled netip.Addr) *tls.Config {
	var key minionTLSKey
	if hello.ServerName == "" {
		key.dialled = dialled
	}
	if slices.Contains(hello.SupportedProtos, alpn.Heartbeat) {
		key.protocol = alpn.Heartbeat
		if slices.Contains(hello.SupportedVersions, tls.VersionTLS13) {
			// After a failure the handshake is a full one, and the first request reports the store's trouble.
			secret, _ := s.tenant.Keyring.Secret(hello.Context(), keyring.TenantSecret)
			key.ticketSecret = string(secret)
		}
	}
	if slices.Contains(hello.SupportedProtos, alpn.Mux) {
		key.protocol = alpn.Mux
	}
	if config, ok := s.minionTLS.Load(key); ok {
		return config.(*tls.Config)
	}
	config := s.TLSConfig(key.dialled)
	if key.protocol != "" {
		config.NextProtos = []string{key.protocol}
	}
	if key.ticketSecret != "" {
		s.tickets(key.ticketSecret, config.ClientAuth).Enable(config, hello)
	}
	s.minionTLS.Store(key, config)
	return config
}

// tickets let a client resume its session on any node, for as long as its certificate is good. Their keys come from the
// tenant secret, so rotating that ends every session.
func (s *Setup) tickets(secret string, clientAuth tls.ClientAuthType) straittls.Tickets {
	return straittls.Tickets{
		Secret: []byte(secret),
		// A client that was never asked for its certificate must not go on without one once the tenant asks.
		Scope: fmt.Sprint(s.name, " ", clientAuth),
		Allow: func(chain []*x509.Certificate) bool {
			_, err := s.ClientAuthority.Verify(chain) // by the scope, only a tenant that has one gets a chain
			return err == nil
		},
	}
}
