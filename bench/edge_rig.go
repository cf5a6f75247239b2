package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/internal/lab"
	straittls "strait/tls"
)

const (
	messageSize = 200 // about a Salt job
	warmUp      = 200 // connections before anything is measured
)

// A rig is a proxy, with this process as its clients and its backend.
type rig struct {
	proxySetup
	*lab.Process
	round   lab.T // ends with the proxy
	dir     string
	addr    string
	admin   string // only ours has one
	backend *net.TCPListener
	hello   []byte
	scratch []byte
}

// A link is the two outer ends of a stream.
type link struct{ client, backend net.Conn }

func (l link) close() {
	_ = l.client.Close()
	_ = l.backend.Close()
}

func newRig(t lab.T, command func(lab.T, *rig) *exec.Cmd, setup proxySetup) *rig {
	plainTCP := net.ListenConfig{KeepAlive: -1}
	plainTCP.SetMultipathTCP(false)
	listener, err := plainTCP.Listen(context.Background(), "tcp", "127.0.0.1:0")
	must(t, err)
	backend, _ := listener.(*net.TCPListener)
	t.Cleanup(func() { _ = backend.Close() })
	r := &rig{proxySetup: setup, round: t, dir: lab.Dir(t), addr: lab.FreeAddr(t), backend: backend, hello: recordHello(serverName), scratch: make([]byte, 4096)}
	if r.terminate {
		r.write(t, "cert.pem", certificate(t))
	}
	cmd := command(t, r)
	if r.nonRoot {
		cmd = r.dropRoot(t, cmd)
	}
	r.Process = lab.Start(t, cmd)
	r.WaitListening(r.addr)
	for range warmUp {
		r.open(t, 1)[0].close()
	}
	r.scrape(t)
	return r
}

// clientConfig has the three proxies do the same work in a handshake: it offers
// only X25519, which all have, and asks for a session ticket that it never uses.
var clientConfig = &tls.Config{
	ServerName: serverName, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}, ClientSessionCache: noSessions{},
}

type noSessions struct{}

func (noSessions) Get(string) (*tls.ClientSessionState, bool) { return nil, false }
func (noSessions) Put(string, *tls.ClientSessionState)        {}

// open makes n streams at once, and passes a message each way on each. The ends
// in a link are of one stream only if n is 1.
func (r *rig) open(t lab.T, n int) []link {
	deadline := time.Now().Add(lab.Timeout)
	must(t, r.backend.SetDeadline(deadline))
	links, first := make([]link, n), r.hello
	if r.terminate {
		first = r.scratch[:messageSize]
	}
	var handshakes errgroup.Group
	for i := range links {
		client, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp", r.addr)
		must(t, err)
		must(t, client.SetDeadline(deadline))
		if r.terminate {
			client = tls.Client(client, clientConfig)
		}
		if r.terminate && n > 1 {
			handshakes.Go(func() error { _, err := client.Write(first); return err })
		} else {
			send(t, client, first)
		}
		links[i].client = client
	}
	must(t, handshakes.Wait())
	for i := range links {
		backend, err := r.backend.Accept()
		must(t, err)
		must(t, backend.SetDeadline(deadline))
		receive(t, backend, r.scratch[:len(first)])
		send(t, backend, r.scratch[:messageSize])
		links[i].backend = backend
	}
	for _, l := range links {
		receive(t, l.client, r.scratch[:messageSize])
	}
	return links
}

// hold opens n streams, one at a time, that stay open until t ends.
func (r *rig) hold(t lab.T, n int) []link {
	var links []link
	t.Cleanup(func() {
		for _, l := range links {
			l.close()
		}
	})
	for range n {
		links = append(links, r.open(t, 1)...)
	}
	return links
}

// scrape reads the metrics. It is not timed: a monitor comes far less often than
// once a turn.
func (r *rig) scrape(t lab.T) {
	if r.admin == "" {
		return
	}
	response, err := (&http.Client{Transport: &http.Transport{}}).Get("http://" + r.admin + "/metrics")
	must(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	must(t, err)
}

func send(t lab.T, conn net.Conn, data []byte) {
	_, err := conn.Write(data)
	must(t, err)
}

func receive(t lab.T, conn net.Conn, into []byte) {
	_, err := io.ReadFull(conn, into)
	must(t, err)
}

type recorder struct {
	net.Conn
	written bytes.Buffer
}

func (*recorder) Read([]byte) (int, error)      { return 0, io.EOF }
func (r *recorder) Write(b []byte) (int, error) { return r.written.Write(b) }

// recordHello returns the hello of crypto/tls, which has a post-quantum key share.
func recordHello(name string) []byte {
	var conn recorder
	_ = tls.Client(&conn, &tls.Config{ServerName: name}).Handshake()
	return conn.written.Bytes()
}

// certificate returns a certificate and its key, as PEM.
func certificate(t lab.T) string {
	stored, err := straittls.NewCA("bench")
	must(t, err)
	ca, err := straittls.ParseCA(stored)
	must(t, err)
	cert, err := ca.Server([]string{serverName})(&tls.ClientHelloInfo{})
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}
