package tls

import (
	cryptotls "crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// anyName offers the last session to every server, as a client that means harm could.
type anyName struct{ last *cryptotls.ClientSessionState }

func (c *anyName) Get(string) (*cryptotls.ClientSessionState, bool) { return c.last, c.last != nil }
func (c *anyName) Put(_ string, s *cryptotls.ClientSessionState)    { c.last = s }

// resumes connects once, to a server that shares nothing with an earlier one but its arguments.
func resumes(t *testing.T, source Source, tickets Tickets, client *cryptotls.Config) bool {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near, far := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	defer near.Close()
	go func() {
		defer far.Close()
		server := cryptotls.Server(far, &cryptotls.Config{GetConfigForClient: func(hello *cryptotls.ClientHelloInfo) (*cryptotls.Config, error) {
			config := &cryptotls.Config{GetCertificate: source, ClientAuth: cryptotls.RequestClientCert, SessionTicketsDisabled: true}
			tickets.Enable(config, hello)
			return config, nil
		}})
		_, _ = server.Write([]byte("x"))
	}()
	conn := cryptotls.Client(near, client)
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	return conn.ConnectionState().DidResume
}

func TestTickets(t *testing.T) {
	good := Tickets{Secret: []byte("0123456789abcdef0123456789abcdef"), Scope: "acme"}
	for name, c := range map[string]struct {
		change func(*Tickets, *cryptotls.Config)
		want   bool
	}{
		"another server":   {func(*Tickets, *cryptotls.Config) {}, true},
		"six days later":   {func(*Tickets, *cryptotls.Config) { time.Sleep(6 * day) }, true},
		"eight days later": {func(*Tickets, *cryptotls.Config) { time.Sleep(8 * day) }, false},
		"another secret":   {func(t *Tickets, _ *cryptotls.Config) { t.Secret = []byte("fedcba9876543210fedcba9876543210") }, false},
		"another scope":    {func(t *Tickets, _ *cryptotls.Config) { t.Scope = "globex" }, false},
		"another name":     {func(_ *Tickets, c *cryptotls.Config) { c.ServerName = "b.test" }, false},
		"an allowed chain": {func(t *Tickets, _ *cryptotls.Config) { t.Allow = func([]*x509.Certificate) bool { return true } }, true},
		"a refused chain":  {func(t *Tickets, _ *cryptotls.Config) { t.Allow = func([]*x509.Certificate) bool { return false } }, false},
		"TLS 1.2":          {func(_ *Tickets, c *cryptotls.Config) { c.MaxVersion = cryptotls.VersionTLS12 }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := must(ParseCA(must(NewCA("acme")))).Server([]string{"a.test", "b.test"})
				client := &cryptotls.Config{
					ServerName: "a.test", InsecureSkipVerify: true, ClientSessionCache: new(anyName),
					Certificates: []cryptotls.Certificate{*must(source(&cryptotls.ClientHelloInfo{}))},
				}
				if resumes(t, source, good, client) {
					t.Fatal("the first session resumed")
				}
				tickets := good
				c.change(&tickets, client)
				if got := resumes(t, source, tickets, client); got != c.want {
					t.Errorf("resumed: %v, want %v", got, c.want)
				}
				if again := resumes(t, source, tickets, client); again != (name != "TLS 1.2" && name != "a refused chain") {
					t.Errorf("resumed from a new ticket: %v", again)
				}
			})
		})
	}
}
