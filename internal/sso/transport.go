package sso

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"strait/internal/egress"
)

// These bound what a provider can cost the master.
const (
	// Timeout covers all the requests of one call to a [Provider].
	Timeout        = 15 * time.Second
	maxReply       = 1 << 20
	maxReplyHeader = 64 << 10
)

// newHTTPClient keeps no connection, so there is nothing to close when the settings change.
func newHTTPClient(caCerts string, reach egress.List) *http.Client {
	t := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxReplyHeader, TLSClientConfig: &tls.Config{}}
	if reach != nil {
		t.DialContext = reach.DialContext
	} else {
		t.Proxy = http.ProxyFromEnvironment
	}
	if caCerts != "" {
		t.TLSClientConfig.RootCAs = x509.NewCertPool()
		t.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(caCerts))
	}
	return &http.Client{Transport: guardedTransport{t}, Timeout: Timeout}
}

// A guardedTransport checks every request, since a provider chooses its own endpoints and redirects.
type guardedTransport struct{ next http.RoundTripper }

func (g guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !isSecure(request.URL) {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, fmt.Errorf("only https may be used, not %.20s", request.URL.Scheme)
	}
	response, err := g.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if request.Method == http.MethodGet && response.StatusCode >= http.StatusBadRequest { // go-oidc would quote the whole page
		response.Body.Close()
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	return response, nil
}

// isSecure reports whether nobody on the network can read what goes to a URL.
func isSecure(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" && u.Hostname() != "" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}
