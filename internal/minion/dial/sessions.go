package dial

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"os"
)

// maxSessions bounds the TLS sessions that a Dialer keeps: two for each master, and its proxy and tunnel.
const maxSessions = 32

// sessionsAt returns the TLS sessions that a handshake with addr may resume. A resumed session presents no certificate, so
// those from before the client's certificate was replaced are left out.
func (d *Dialer) sessionsAt(addr string) tls.ClientSessionCache {
	cert, _ := os.ReadFile(d.cfg.CertFile) // the handshake reports a failure, if the master asks for the file
	return prefixedSessions{d.sessions, fmt.Sprintf("%x %s ", sha256.Sum256(cert), addr)}
}

type prefixedSessions struct {
	all    tls.ClientSessionCache
	prefix string
}

func (p prefixedSessions) Get(name string) (*tls.ClientSessionState, bool) {
	return p.all.Get(p.prefix + name)
}

func (p prefixedSessions) Put(name string, session *tls.ClientSessionState) {
	p.all.Put(p.prefix+name, session)
}
