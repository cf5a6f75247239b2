package tls

import (
	"crypto/hkdf"
	"crypto/sha256"
	cryptotls "crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"slices"
	"time"
)

const (
	ticketDays    = 7 // the longest life of a ticket (RFC 8446, section 4.6.1)
	ticketDaySize = 4 // a ticket is day(4), and then what crypto/tls makes of the session under that day's key

	maxTicketChain = 6 << 10 // bytes of a client's certificates; its next hello must still fit in one record
)

// Tickets lets clients resume their sessions. Each day has a key of its own, derived from Secret, so servers that share the
// secret resume each other's sessions and store nothing.
type Tickets struct {
	Secret []byte // whoever has it can pose as the server, and as any client
	Scope  string // a session resumes only under the scope and the server name that it began with

	// Allow, if set, may refuse the certificates that the session's client presented. The client then gets a full handshake.
	Allow func(chain []*x509.Certificate) bool
}

// Enable has config issue and accept tickets, if the client of hello speaks TLS 1.3. In earlier versions a ticket's key
// would also open recorded traffic.
func (t Tickets) Enable(config *cryptotls.Config, hello *cryptotls.ClientHelloInfo) {
	if slices.Contains(hello.SupportedVersions, cryptotls.VersionTLS13) {
		config.SessionTicketsDisabled = false
		config.WrapSession, config.UnwrapSession = t.wrap, t.unwrap
	}
}

func today() uint32 { return uint32(time.Now().Unix() / int64(day/time.Second)) }

// keyFor returns a configuration that holds nothing but the key of one day and name.
func (t Tickets) keyFor(issued uint32, name string) (*cryptotls.Config, error) {
	key, err := hkdf.Key(sha256.New, t.Secret, nil, fmt.Sprintf("strait session ticket %d %q %q", issued, t.Scope, canonical(name)), 32)
	if err != nil {
		return nil, err
	}
	holder := new(cryptotls.Config)
	holder.SetSessionTicketKeys([][32]byte{[32]byte(key)})
	return holder, nil
}

func (t Tickets) wrap(conn cryptotls.ConnectionState, session *cryptotls.SessionState) ([]byte, error) {
	// A SessionState does not show its certificates, so they go in a second time for Allow.
	chain := ChainDER(conn.PeerCertificates)
	if len(chain) > maxTicketChain {
		return []byte{0}, nil // a ticket may not be empty, and this one never resumes
	}
	session.Extra = [][]byte{chain}
	issued := today()
	key, err := t.keyFor(issued, conn.ServerName)
	if err != nil {
		return nil, err
	}
	ticket, err := key.EncryptTicket(conn, session)
	return append(binary.BigEndian.AppendUint32(nil, issued), ticket...), err
}

// unwrap returns no session, and no error, for a ticket that is not good.
func (t Tickets) unwrap(ticket []byte, conn cryptotls.ConnectionState) (*cryptotls.SessionState, error) {
	if len(ticket) < ticketDaySize {
		return nil, nil
	}
	issued, now := binary.BigEndian.Uint32(ticket), today()
	if issued < now-ticketDays || issued > now+1 { // another server's clock may be ahead
		return nil, nil
	}
	key, err := t.keyFor(issued, conn.ServerName)
	if err != nil {
		return nil, err
	}
	session, err := key.DecryptTicket(ticket[ticketDaySize:], conn)
	if session == nil || len(session.Extra) != 1 {
		return nil, err
	}
	chain, err := x509.ParseCertificates(session.Extra[0])
	if err != nil {
		return nil, err
	}
	if len(chain) > 0 && t.Allow != nil && !t.Allow(chain) {
		return nil, nil
	}
	return session, nil
}
