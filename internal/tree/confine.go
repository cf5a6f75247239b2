package tree

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"strait/internal/egress"
	"strait/internal/textfile"
)

// These bound a remote that a tenant chose, whose server may be the tenant's own work.
const (
	minConfinedInterval = 10 * time.Second
	maxBesidePack       = 32 << 20 // bytes of one fetch, mostly refs, that go-git keeps in memory
)

var errTooManyRefs = errors.New("the server sends more than 32 MiB beside the pack")

// Confined returns r as a tenant may choose it: on the network, at an address that reach allows, and with nothing of the
// host's. Its privkey, known_hosts and ca_certs are text, and no paths.
func (r Remote) Confined(reach egress.List) Remote {
	r.reach = reach.OrPublic()
	return r
}

// FailingRemote returns a remote that is never fetched, and whose source fails with err. It stands for remotes that cannot
// be used, so that their files do not look absent.
func FailingRemote(err error) Remote { return Remote{fault: err} }

// ServerChecks are the options of a remote that decide which server is believed to be it.
var ServerChecks = []string{"ca_certs", "known_hosts", "ssl_verify", "insecure_auth"}

var userInURL = regexp.MustCompile(`://[^/?#\\]*@`)

// Destination is the same for two remotes whose credentials would go to the same repository, checked in the same way.
func (r Remote) Destination() string {
	destination := r.url
	if at := userInURL.FindStringIndex(r.url); at != nil && at[0] == strings.Index(r.url, ":") {
		destination = r.url[:at[0]] + "://" + r.url[at[1]:]
	}
	for _, name := range ServerChecks {
		destination += fmt.Sprintf(" %#v", r.options[name])
	}
	return destination
}

// checkConfined refuses what would use the host's files or proxies, and credentials that cannot work.
func (e *endpoint) checkConfined() error {
	inline := cmp.Or(CheckInline("privkey", e.privkey), CheckInline("ca_certs", e.caCerts), CheckInline("known_hosts", e.knownHosts))
	switch {
	case e.proxy != "":
		return errors.New("only the host can give a remote a proxy")
	case e.interval != 0 && time.Duration(e.interval) < minConfinedInterval:
		return fmt.Errorf("update_interval must be at least %s; for sooner, use the git webhook", minConfinedInterval)
	case inline != nil:
		return inline
	case e.address.Protocol != "ssh":
		return nil
	case e.knownHosts == "":
		return errors.New("an ssh remote needs known_hosts, the lines that ssh-keyscan prints for its server")
	}
	_, err := e.sshAuth()
	return err
}

// CheckInline refuses a path as the value of a key, such as gitfs_privkey, for which a confined remote takes the text.
func CheckInline(key, text string) error {
	switch {
	case text == "":
	case strings.HasSuffix(key, "privkey") && !strings.Contains(text, "PRIVATE KEY"):
		return fmt.Errorf("%s must be the private key itself, and not a path", key)
	case strings.HasSuffix(key, "ca_certs") && !x509.NewCertPool().AppendCertsFromPEM(textfile.DecodePEM([]byte(text))):
		return fmt.Errorf("%s must be the certificates themselves, in PEM, and not a path", key)
	case strings.HasSuffix(key, "known_hosts") && len(strings.Fields(text)) < 3:
		return fmt.Errorf("%s must be the lines that ssh-keyscan prints, and not a path", key)
	}
	return nil
}

// CheckReach refuses a remote that reach could never allow. It looks up no name, so a fetch may still be refused.
func (r Remote) CheckReach(reach egress.List) error {
	address, err := transport.NewEndpoint(r.url)
	if err != nil {
		return errors.New("the url cannot be read")
	}
	host, port := strings.Trim(address.Host, "[]"), cmp.Or(address.Port, defaultPorts[address.Protocol])
	if port > math.MaxUint16 || !reach.OrPublic().MayAllow(host, uint16(port)) {
		return fmt.Errorf("a git remote is at %s: %w", net.JoinHostPort(host, strconv.Itoa(port)), egress.ErrRefused)
	}
	return nil
}

var defaultPorts = map[string]int{"https": 443, "http": 80, "ssh": 22}

var errNotOnNetwork = errors.New("the url must be an https, http or ssh address; only the host can name a path")

// readPEM returns the content of privkey or ca_certs.
func (e *endpoint) readPEM(setting string) ([]byte, error) {
	if e.reach != nil {
		return textfile.DecodePEM([]byte(setting)), nil
	}
	return textfile.ReadPEM(setting)
}

// A fetchDialer makes the connections of one fetch, and closes them when that is over.
type fetchDialer struct {
	ctx      context.Context
	endpoint *endpoint
	packed   *atomic.Int64 // bytes that have gone into the pack
	received atomic.Int64
}

func (d *fetchDialer) Dial(network, address string) (net.Conn, error) {
	if d.endpoint.reach != nil {
		address = d.endpoint.sshAddress() // not what the host's ssh_config makes of the name
	}
	return d.dial(d.ctx, network, address)
}

func (d *fetchDialer) DialContext(_ context.Context, network, address string) (net.Conn, error) {
	return d.Dial(network, address)
}

func (d *fetchDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if d.endpoint.reach != nil {
		dial = d.endpoint.reach.DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	if d.endpoint.reach == nil {
		return conn, nil
	}
	return boundedConn{conn, d}, nil
}

// A boundedConn fails once too much has arrived that is not the pack.
type boundedConn struct {
	net.Conn
	fetch *fetchDialer
}

func (c boundedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	packed := c.fetch.packed.Load()
	if framing := packed / 16; c.fetch.received.Add(int64(n)) > packed+framing+maxBesidePack {
		return 0, errTooManyRefs
	}
	return n, err
}

// webTransport gives each fetch of a confined remote a client of its own, which shares no connection and has no proxy.
type webTransport struct{ transport.Transport }

func (t webTransport) NewUploadPackSession(to *transport.Endpoint, auth transport.AuthMethod) (transport.UploadPackSession, error) {
	id, confined := strings.CutPrefix(to.Proxy.URL, boundScheme+"://")
	if !confined {
		return t.Transport.NewUploadPackSession(to, auth)
	}
	dialer, err := dialerOf(id)
	if err != nil {
		return nil, err
	}
	direct := *to
	direct.Proxy = transport.ProxyOptions{}
	web := &http.Transport{DialContext: dialer.dial, DisableCompression: true}
	return githttp.NewClient(&http.Client{Transport: web}).NewUploadPackSession(&direct, auth)
}
