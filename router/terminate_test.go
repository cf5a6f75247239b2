package router

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	straittls "strait/tls"
)

// certify writes a new certificate and its key to one file, and returns the
// roots that trust it.
func (t lab) certify(path string, names ...string) *x509.CertPool {
	t.Helper()
	stored, err := straittls.NewCA("test")
	t.must(err)
	ca, err := straittls.ParseCA(stored)
	t.must(err)
	cert, err := ca.Server(names)(&tls.ClientHelloInfo{})
	t.must(err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	t.must(err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})
	t.must(os.WriteFile(path, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.CertPEM())
	return roots
}

func (t lab) terminating(name string, b *server) (Route, *x509.CertPool) {
	path := filepath.Join(t.TempDir(), "cert.pem")
	return Route{Names: []string{name}, Backends: b.addrs, Terminate: true, Cert: path, Key: path}, t.certify(path, name)
}

func (p peer) secure(config *tls.Config) peer {
	p.t.Helper()
	conn := tls.Client(p.Conn, config)
	p.t.must(conn.Handshake())
	return peer{conn, p.t}
}

func TestTerminate(t *testing.T) {
	eachRelay(t, func(t lab) {
		requests, publishes := t.server(), t.server()
		route, roots := t.terminating("old.test", requests)
		route.PublishBackends, route.ProxyProtocol = publishes.addrs, true
		e := t.start(Config{Routes: []Route{route}})
		for _, c := range []struct {
			protocols []string
			want      *server
		}{{nil, requests}, {[]string{"h2"}, requests}, {[]string{"salt-request", "strait"}, requests}, {[]string{PublishALPN, "strait"}, publishes}} {
			client := e.open().secure(&tls.Config{ServerName: "old.test", RootCAs: roots, NextProtos: c.protocols})
			if got := client.Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol; got != "" {
				t.Errorf("the edge promised %q on behalf of its backend", got)
			}
			backend := c.want.next()
			backend.expectHeader(client.LocalAddr().String(), e.port("all routes"), "old.test")
			talk(client, backend)

			t.must(client.Conn.(*tls.Conn).CloseWrite())
			backend.expectEnd()
			go func() { _, _ = backend.Write(flood()[:1<<20]); _ = backend.Close() }()
			client.expect(flood()[:1<<20])
			client.expectEnd()
		}
		e.holds(0)
	})
}

func TestSessionsResumeWhereverTheKeyIs(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		route, _ := t.terminating("old.test", b)
		sessions := tls.NewLRUClientSessionCache(1)
		resumes := func() bool {
			e := t.start(Config{Routes: []Route{route}})
			client := e.open().secure(&tls.Config{ServerName: "old.test", InsecureSkipVerify: true, ClientSessionCache: sessions})
			talk(client, b.next()) // the ticket comes before the data
			return client.Conn.(*tls.Conn).ConnectionState().DidResume
		}
		if resumes() || !resumes() {
			t.Error("a second edge with the same key does not resume a session")
		}
		route, _ = t.terminating("old.test", b)
		if resumes() {
			t.Error("an edge with another key resumes the session")
		}
	})
}

// Reported of other proxies: traefik/traefik#10619.
func TestQuietTerminatedStreamLives(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		route, roots := t.terminating("old.test", b)
		e := t.start(Config{HelloTimeout: Duration(time.Second), Routes: []Route{route}})
		client := e.open().secure(&tls.Config{ServerName: "old.test", RootCAs: roots})
		_, _ = io.ReadAll(e.open(helloFor("old.test"))) // never finishes its handshake
		e.refused(badHandshake, 1)
		talk(client, b.next())
		b.expectNothing()
	})
}

func TestNoPlainTextWhereTLSEnds(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		route, _ := t.terminating("old.test", b)
		route.Default, route.Listen = true, anyPort
		e := t.start(Config{Routes: []Route{route}})
		for _, port := range []string{"all routes", "old.test"} {
			t.dial(e.port(port), msgpack).expectEnd()
			b.expectNothing()
			talk(t.dial(e.port(port)).secure(&tls.Config{InsecureSkipVerify: true}), b.next()) // no SNI, like a stock minion
		}
		e.refused(notTLS, 2)
	})
}

func TestUnfinishedHandshakesPerRoute(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		route, roots := t.terminating("old.test", b)
		route.MaxPending = 1
		e := t.start(Config{Routes: []Route{route}})
		talk(e.open().secure(&tls.Config{ServerName: "old.test", RootCAs: roots}), b.next())
		e.open(helloFor("old.test")).expect([]byte{22})
		e.open(helloFor("old.test")).expectAlert(alertInternalError)
		e.refused(overPending, 1)
	})
}

func TestCertificateFilesReload(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, _ := t.terminating("old.test", t.server())
		e := t.start(Config{Routes: []Route{route}})
		renewed := &tls.Config{ServerName: "old.test", RootCAs: t.certify(route.Cert, "old.test")}
		t.eventually("the new certificate", func() bool {
			time.Sleep(50 * time.Millisecond)
			return tls.Client(e.open(), renewed).Handshake() == nil
		})
	})
}

// Reported of other proxies: traefik/traefik#10684.
func TestChallengesForPassedNamesArePassed(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		route, _ := t.terminating("old.test", t.server())
		talk(t.start(Config{Routes: []Route{route, named("a.test", b)}}).reach(b, helloFor("a.test", challengeALPN)))
	})
}
