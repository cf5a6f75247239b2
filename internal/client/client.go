// Package client calls a master's /v1 API, and has the types of its JSON.
//
//	api := client.Local(cfg.SocketPath(), "acme")
//	var keys []client.Key
//	err := api.Call(ctx, "GET", "keys", nil, &keys)
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"

	"strait/internal/daemon"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxMessage bounds one message of a stream. The largest hold a minion's return.
const maxMessage = 1 << 30

// maxRefusal bounds the body of an answer that is not a success.
const maxRefusal = 1 << 20

// wrongPort ends the error for an answer that is not the API's.
const wrongPort = "; is the URL that of listen in the master's [api], with no path?"

// A Client calls one master's API, about one tenant.
type Client struct {
	// Token is from [Client.Login]. The socket needs none.
	Token string

	http         *http.Client
	base, tenant string
	socket       string
}

// Local returns a client of the operator's socket. The tenant may be empty if there is only one.
func Local(socket, tenant string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return AtSocket(socket, func(address string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", address) })
	}
	return &Client{http: &http.Client{Transport: &http.Transport{DialContext: dial}}, base: "http://master", tenant: tenant, socket: socket}
}

// Remote returns a client of the API at a URL. It trusts the system's authorities, if roots is nil.
func Remote(address string, roots *x509.CertPool, tenant string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("the master's URL must look like https://salt.example.com:8000")
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() && u.Hostname() != "localhost" {
		return nil, fmt.Errorf("%s would send passwords and tokens in the clear; use https", address)
	}
	return &Client{base: strings.TrimSuffix(address, "/"), tenant: tenant, http: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}},
		// Go would pass the token's header on, to any host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Login gets the client its Token.
func (c *Client) Login(ctx context.Context, name, password string) error {
	session := &value.Map{}
	err := c.Call(ctx, "POST", "/v1/login", value.MapOf("username", name, "password", password, "tenant", c.tenant), session)
	c.Token = session.Text("token")
	return err
}

// Logout ends the client's Token.
func (c *Client) Logout(ctx context.Context) error {
	return c.Call(ctx, "POST", "/v1/logout", nil, nil)
}

// Close ends the connections that are kept for further calls.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Path joins parts of a path, each of which may hold any text.
func Path(parts ...string) string {
	escaped := make([]string, len(parts))
	for i, part := range parts {
		if escaped[i] = url.PathEscape(part); strings.Trim(part, ".") == "" {
			escaped[i] = strings.Repeat("%2E", len(part))
		}
	}
	return strings.Join(escaped, "/")
}

// Call makes a request. A path that does not start with a slash is below /v1/tenants/TENANT/. Each of in and out is nil,
// a *value.Map, or something for encoding/json; in may also be an io.Reader, and out an io.Writer. A refusal is an
// *[Error].
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	m, packed := out.(*value.Map)
	response, err := c.open(ctx, method, path, in, packed)
	if err != nil {
		return err
	}
	body := response.Body
	defer body.Close()
	if w, ok := out.(io.Writer); ok {
		_, err = io.Copy(w, body)
		return err
	}
	all, err := io.ReadAll(body)
	switch {
	case err != nil || out == nil || len(all) == 0:
		return err
	case packed:
		unpacked, err := wire.UnmarshalMap(all)
		m.Update(unpacked)
		return err
	}
	return json.Unmarshal(all, out)
}

// Stream is [Client.Call] for a route that answers with messages, which it yields as they come.
func (c *Client) Stream(ctx context.Context, method, path string, in any) iter.Seq2[*value.Map, error] {
	return func(yield func(*value.Map, error) bool) {
		response, err := c.open(ctx, method, path, in, true)
		if err != nil {
			yield(nil, err)
			return
		}
		defer response.Body.Close()
		for {
			message, err := readMessage(response)
			if errors.Is(err, io.EOF) || !yield(message, err) || err != nil {
				return
			}
		}
	}
}

func readMessage(response *http.Response) (*value.Map, error) {
	body := response.Body
	var size uint32
	err := binary.Read(body, binary.BigEndian, &size)
	if errors.Is(err, io.EOF) {
		return nil, err
	}
	if size > maxMessage {
		return nil, errors.New("the answer is not a stream of this API")
	}
	packed := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(body, packed)
	}
	if err != nil {
		return nil, fmt.Errorf("the connection to the master was lost: %s", err.Error())
	}
	message, err := wire.UnmarshalMap(packed)
	if message.Len() == 1 && message.Has("error") {
		_, _ = io.CopyN(io.Discard, body, maxRefusal) // the trailer follows the body
		status, _ := strconv.Atoi(response.Trailer.Get(StatusTrailer))
		return nil, &Error{cmp.Or(status, http.StatusInternalServerError), message.Text("error")}
	}
	return message, err
}

func (c *Client) open(ctx context.Context, method, path string, in any, wantPacked bool) (*http.Response, error) {
	if !strings.HasPrefix(path, "/") {
		path = "/v1/tenants/" + Path(cmp.Or(c.tenant, ImpliedTenant)) + "/" + path
	}
	body, kind, err := encode(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", kind)
	if wantPacked {
		request.Header.Set("Accept", MsgpackType)
	}
	if c.Token != "" {
		request.Header.Set(TokenHeader, c.Token)
	} else if c.socket != "" {
		request.Header.Set(UserHeader, localUser())
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	refusal := &Error{Status: response.StatusCode}
	if json.NewDecoder(io.LimitReader(response.Body, maxRefusal)).Decode(refusal) != nil || refusal.Message == "" {
		refusal.Message = fmt.Sprintf("%s %s: %s", method, path, response.Status)
		if c.socket == "" && response.StatusCode < http.StatusInternalServerError {
			refusal.Message += wrongPort
		}
	}
	return nil, refusal
}

func encode(in any) (body io.Reader, kind string, err error) {
	switch in := in.(type) {
	case nil:
		return nil, JSONType, nil
	case *value.Map:
		return bytes.NewReader(wire.Marshal(in)), MsgpackType, nil
	case io.Reader:
		return in, "application/octet-stream", nil
	}
	text, err := json.Marshal(in)
	return bytes.NewReader(text), JSONType, err
}

// ErrNotRunning is wrapped by the error of a client that finds no master at its socket.
var ErrNotRunning = errors.New("no master is running")

func (c *Client) unreachable(err error) error {
	cause := errors.Unwrap(err) // without the URL, which the socket does not have
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case c.socket == "" && errors.Is(err, io.EOF):
		return fmt.Errorf("%w%s", err, wrongPort)
	case c.socket == "" || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("only the master's own user may open %s; use sudo, --url and a login, or publisher_acl", c.socket)
	case errors.Is(err, os.ErrNotExist), op != nil && op.Op == "dial":
		return fmt.Errorf("%w at %s; start it with %q", ErrNotRunning, c.socket, daemon.Command("master serve"))
	}
	return fmt.Errorf("the connection to the master was lost: %w", cause)
}

// localUser is the name that Salt would put on a job.
func localUser() string {
	if name := os.Getenv("SUDO_USER"); name != "" {
		return "sudo_" + name
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}

// Runner calls a runner, and returns its report. What a runner in Python tells before that goes to progress. The parts of
// a large report are given to put as they arrive, packed, and the report has what put returns in their places.
func (c *Client) Runner(
	ctx context.Context, fun string, args []any, progress func(*value.Map) error, put func(packed []byte) (value.Deferred, error),
) (report *value.Map, _ error) {
	for message, err := range c.Stream(ctx, "POST", Path("runners", fun)+"?parts=true&progress=true", value.MapOf("arg", args)) {
		if err == nil && message.Has("progress") {
			if err = progress(message.Map("progress")); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		if report == nil {
			report = message
			continue
		}
		path, parent := message.List("path"), report
		for ; len(path) > 1; path = path[1:] {
			parent = parent.Map(path[0])
		}
		if len(path) == 0 || !parent.Has(path[0]) {
			return nil, errors.New("a part of the answer has no place in it")
		}
		part, err := put(message.Bytes("packed"))
		if err != nil {
			return nil, err
		}
		parent.Set(path[0], part)
	}
	return report, nil
}
