package master

import (
	"crypto/tls"
	"encoding/pem"
	"net"
	"slices"
	"testing"
	"time"

	"strait/internal/attempts"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/value"
)

// overTLS returns a minion whose connections have TLS, and a client certificate if one is given.
func (r *rig) overTLS(id string, cert ...tls.Certificate) *minion {
	m := r.minion(id, 3)
	m.dial = func() net.Conn { return r.secure(r.dial(), "acme", "localhost", cert...) }
	return m
}

// wantShutOut tries a sign-in and, with the keys of an earlier session, a request and a subscription.
func (m *minion) wantShutOut(earlier *minion, why refusal.Reason) {
	t := m.rig.t
	t.Helper()
	if err := m.signIn(); err == nil {
		t.Errorf("%s signed in", m.ID)
	}
	m.session, m.frames = earlier.session, nil
	if body, err := m.exchange(m.envelope(value.MapOf("cmd", "_pillar"))); err == nil {
		t.Errorf("%s was answered: %v", m.ID, body)
	}
	wantClosed(t, m.hello(m.dial()))
	tried := must(m.rig.acme().Diagnose(t.Context(), m.ID)).Attempts
	if !slices.ContainsFunc(tried, func(a attempts.Attempt) bool { return a.Reason == string(why) }) {
		t.Errorf("diagnose does not name %s: %v", why, tried)
	}
}

func TestRequireTLS(t *testing.T) {
	r := newRig(t, openTenant, nil)
	plain, secure := r.signedIn("web01", 3), r.overTLS("web02")
	check(t, secure.signIn())
	plainStream, secureStream := plain.subscribe(), secure.subscribe()
	plainZeroMQ := r.signedIn("db1", 3).subscribeByZeroMQ()
	zeroMQ := r.overTLS("mail001")
	check(t, zeroMQ.signIn())
	unproven := r.claimOn(r.dial(), zeroMQ.ID)
	challenge := unproven.next(zeroMQ)

	check(t, r.Reload(must(r.load(openTenant+"require_tls = true\n"))))
	wantClosed(t, plainStream)
	wantClosed(t, plainZeroMQ)
	zeroMQ.ask("_return", "jid", challenge.Get("jid"), "return", true)
	wantClosed(t, unproven)
	if body, err := plain.exchange(plain.envelope(value.MapOf("cmd", "_pillar"))); err == nil {
		t.Errorf("a connection from before the reload was answered: %v", body)
	}
	r.minion("web01", 3).wantShutOut(plain, refusal.TLSRequired)
	wantClosed(t, r.claimOn(r.dial(), "web01"))
	if err := r.minion("new01", 3).signIn(); err == nil || len(r.keys("acme")) != 4 {
		t.Errorf("a new minion without TLS: %v, and the keys are %v", err, r.keys("acme"))
	}

	secure.pillar()
	secureZeroMQ := r.claimOn(zeroMQ.dial(), zeroMQ.ID)
	zeroMQ.ask("_return", "jid", secureZeroMQ.next(zeroMQ).Get("jid"), "return", true)
	job := r.publish(time.Minute, "web02", zeroMQ.ID)
	if got := secureZeroMQ.next(zeroMQ).Text("jid"); got != jidOf(job) {
		t.Errorf("ZeroMQ over TLS got the job %s", got)
	}
	wantJSON(t, "the job over TLS", secureStream.next().Get("fun"), `"test.ping"`)
}

func TestRequireClientCert(t *testing.T) {
	const settings = openTenant + "client_ca = \"ca.crt\"\nclient_crl = \"crl.pem\"\n"
	ca := newTestCA()
	r := newRig(t, settings, map[string]string{
		"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw})), "crl.pem": ca.crl(13),
	})
	good, without := r.overTLS("db01", ca.issue("db01", 1, time.Hour)), r.overTLS("web01")
	check(t, good.signIn())
	check(t, without.signIn())
	goodStream, streamWithout := good.subscribe(), without.subscribe()

	check(t, r.Reload(must(r.load(settings+"require_client_cert = true\n"))))
	wantClosed(t, streamWithout)
	r.minion("web01", 3).wantShutOut(without, refusal.TLSRequired)
	r.overTLS("web01").wantShutOut(without, refusal.CertRequired)
	wantClosed(t, r.claimOn(without.dial(), "web01"))
	for _, bad := range []tls.Certificate{
		ca.issue("web01", 2, -time.Minute), ca.issue("web01", 13, time.Hour), newTestCA().issue("web01", 3, time.Hour),
	} {
		r.overTLS("web01", bad).wantShutOut(without, refusal.CertRequired)
	}
	check(t, r.overTLS("web01", ca.issue("all-minions", 4, time.Hour)).signIn()) // as under Salt's CERT_REQUIRED

	good.pillar()
	r.publish(time.Second, "db01")
	wantJSON(t, "the job", goodStream.next().Get("fun"), `"test.ping"`)

	r.write("crl.pem", ca.crl(1, 13))
	lab.Eventually(t, "the revocation", func() bool {
		_, err := good.exchange(good.envelope(value.MapOf("cmd", "_master_tops")))
		return err != nil
	})
	r.publish(time.Second, "db01")
	if _, job, err := goodStream.frames.Read(); err == nil {
		t.Errorf("a revoked certificate was sent %v", job)
	}
	wantClosed(t, goodStream)

	_, err := r.load(openTenant + "require_client_cert = true\n")
	wantFailure(t, err, "needs client_ca")
}

// claimOn subscribes by ZeroMQ on any connection, under a name that is yet to be proven.
func (r *rig) claimOn(conn net.Conn, id string) zmtpConn {
	c := greetZMTP(r.t, conn, 2, id)
	must(c.Write([]byte{0, 1, 1}))
	return c
}
