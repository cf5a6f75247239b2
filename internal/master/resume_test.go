package master

import (
	"crypto/tls"
	"encoding/pem"
	"testing"
	"time"

	"strait/internal/alpn"
	"strait/internal/lab"
)

// lastSession offers its session under any name.
type lastSession struct{ session *tls.ClientSessionState }

func (c *lastSession) Get(string) (*tls.ClientSessionState, bool) { return c.session, c.session != nil }
func (c *lastSession) Put(_ string, s *tls.ClientSessionState)    { c.session = s }

// resumes reports whether the master takes the session, and then waits for a new ticket, which replaces it.
func (r *rig) resumes(name string, session *lastSession, cert ...tls.Certificate) (bool, error) {
	conn := tls.Client(r.dial(), &tls.Config{
		ServerName: name, InsecureSkipVerify: true, NextProtos: []string{alpn.Heartbeat}, ClientSessionCache: session, Certificates: cert,
	})
	defer conn.Close()
	if err := conn.Handshake(); err != nil {
		return false, err
	}
	check(r.t, conn.CloseWrite())
	_, _ = conn.Read(make([]byte, 1))
	return conn.ConnectionState().DidResume, nil
}

func TestWhichSessionsDoNotResume(t *testing.T) {
	const withCA = openTenant + "client_ca = \"ca.crt\"\nclient_crl = \"crl.pem\"\n"
	ca := newTestCA()
	r := newRig(t, openTenant, map[string]string{
		"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw})), "crl.pem": ca.crl(13),
	})
	r.addTenant("globex", "names = [\"globex\"]\n")
	begin := func(name string, cert ...tls.Certificate) *lastSession {
		t.Helper()
		session := new(lastSession)
		if must(r.resumes(name, session, cert...)) || !must(r.resumes(name, session, cert...)) {
			t.Fatalf("a session with %s does not resume", name)
		}
		return session
	}

	if must(r.resumes("localhost", begin("globex"))) {
		t.Error("a session resumed under another tenant's name")
	}

	session := begin("globex")
	check(t, r.registry.Hosting.Suspend(t.Context(), "test", "globex"))
	if _, err := r.resumes("globex", session); err == nil {
		t.Error("a suspended tenant finished a handshake")
	}

	cert := ca.issue("web01", 1, time.Hour)
	session = begin("localhost", cert)
	check(t, r.Reload(must(r.load(withCA))))
	if must(r.resumes("localhost", session, cert)) {
		t.Error("a client that was never asked for its certificate resumed")
	}

	session = begin("localhost", cert)
	r.write("crl.pem", ca.crl(1, 13))
	lab.Eventually(t, "the revoked certificate's session to end", func() bool { return !must(r.resumes("localhost", session, cert)) })
}
