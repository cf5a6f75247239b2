package tenant

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"strait/internal/keyring"
	straittls "strait/tls"
)

// AllowResumption lets the client of hello resume its session on any node, for as long as its certificate is good. The
// ticket keys come from the tenant secret, so rotating that ends every session.
func (s *Setup) AllowResumption(config *tls.Config, hello *tls.ClientHelloInfo) {
	secret, err := s.tenant.Keyring.Secret(hello.Context(), keyring.TenantSecret)
	if err != nil {
		return // the handshake is a full one, and the first request reports the store's failure
	}
	straittls.Tickets{
		Secret: secret,
		// A client that was never asked for its certificate must not go on without one once the tenant asks.
		Scope: fmt.Sprint(s.name, " ", config.ClientAuth),
		Allow: func(chain []*x509.Certificate) bool {
			_, err := s.ClientAuthority.Verify(chain) // by the scope, only a tenant that has one gets a chain
			return err == nil
		},
	}.Enable(config, hello)
}
