// Package pebble runs Let's Encrypt's test CA inside a test, on loopback.
//
//	ca := pebble.Start(t, listener.Addr().String())
//	config := straittls.ACMEConfig{Directory: ca.Directory, CACerts: ca.CACerts}
//
// It checks challenges for real. Its own DNS server gives every name the one address, so nothing leaves the machine.
package pebble

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"

	"strait/internal/lab"
)

// A CA is a running Pebble.
type CA struct {
	Directory string         // the URL to give an ACME client
	CACerts   string         // a file with the certificate of that URL
	Roots     *x509.CertPool // verifies what the CA issues
	RootsFile string         // the same, as a file
}

// Start starts a CA that looks for the answers to its TLS-ALPN-01 challenges at addr, "127.0.0.1:PORT". Pebble cannot
// stop one of its goroutines, va.(*VAImpl).processTasks.
func Start(t lab.T, addr string) *CA {
	t.Helper()
	return StartBrief(t, addr, 90*24*time.Hour)
}

// StartBrief is Start for a CA whose certificates last for the given time.
func StartBrief(t lab.T, addr string, life time.Duration) *CA {
	t.Helper()
	target, err := netip.ParseAddrPort(addr)
	if err != nil || !target.Addr().IsLoopback() || !target.Addr().Is4() {
		t.Fatalf("%q is not a port on IPv4 loopback", addr)
	}
	// Pebble takes these only from the environment. Left alone, it pauses and refuses at random.
	for name, value := range map[string]string{"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"} {
		if err := os.Setenv(name, value); err != nil {
			t.Fatalf("%v", err)
		}
	}
	quiet, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	authority := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: uint64(life.Seconds())}})
	validator := va.New(quiet, int(target.Port()), int(target.Port()), false, serveDNS(t, target.Addr()), store)
	front := wfe.New(quiet, store, validator, authority, []string{"pebble.test"}, false, false, 0, 0)
	server := httptest.NewTLSServer(front.Handler())
	t.Cleanup(server.Close)

	root := authority.GetRootCert(0)
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
		"directory.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"roots.pem":     string(root.PEM()),
	})
	roots := x509.NewCertPool()
	roots.AddCert(root.Cert)
	return &CA{
		Directory: server.URL + wfe.DirectoryPath, CACerts: filepath.Join(dir, "directory.pem"),
		Roots: roots, RootsFile: filepath.Join(dir, "roots.pem"),
	}
}

// serveDNS answers every question for an IPv4 address with ip, and returns its own address.
func serveDNS(t lab.T, ip netip.Addr) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("%v", err)
	}
	started := make(chan struct{})
	server := &dns.Server{Listener: listener, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: ip.AsSlice()}}
		}
		_ = w.WriteMsg(reply) // Pebble reports a lost answer
	})
	go func() { _ = server.ActivateAndServe() }() // it ends at Shutdown
	<-started
	t.Cleanup(func() { _ = server.Shutdown() })
	return listener.Addr().String()
}
