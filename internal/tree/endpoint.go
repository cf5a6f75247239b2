package tree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5"
	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/go-git/go-git/v5/storage"
	"golang.org/x/net/proxy"

	"strait/internal/notimplemented"
)

// An endpoint is where a remote is, and how to be let in.
type endpoint struct {
	settings
	url     string // without credentials, and so fit for a log
	name    string // the same for every way to reach one repository
	address *transport.Endpoint
	secrets []string
}

func newEndpoint(raw string, s settings, base string) (*endpoint, error) {
	absolute := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(base, path)
	}
	if s.reach == nil {
		s.privkey, s.knownHosts, s.caCerts = absolute(s.privkey), absolute(s.knownHosts), absolute(s.caCerts)
	}
	if host, _, scp := strings.Cut(raw, ":"); !scp || strings.Contains(host, "/") {
		raw = absolute(raw)
	}
	address, err := transport.NewEndpoint(raw)
	if err != nil {
		return nil, errors.New("the url cannot be read") // the error would quote it, password and all
	}
	if s.reach != nil && defaultPorts[address.Protocol] == 0 {
		return nil, errNotOnNetwork
	}
	e := &endpoint{settings: s, url: raw, address: address}
	if address.User != "" {
		e.user = address.User
	}
	e.password = cmp.Or(address.Password, e.password)
	e.secrets = []string{e.password, e.passphrase}
	if e.proxy != "" {
		u, err := url.Parse(e.proxy)
		if err != nil {
			return nil, errors.New("the proxy's url cannot be read")
		}
		password, _ := u.User.Password()
		e.secrets = append(e.secrets, password)
	}

	switch address.Protocol {
	case "file":
		e.url = filepath.Clean(absolute(address.Path))
	case "http", "https":
		switch {
		case address.Protocol == "https" || e.insecureAuth:
		case e.password != "":
			return nil, errors.New("a password would cross the network in the clear; use https, or set insecure_auth")
		case address.User != "":
			return nil, errors.New("the user in the url may be a token, and would cross the network in the clear; use https, or set insecure_auth")
		default:
			e.user = "" // it too may be a token, so it is not sent
		}
		if e.password == "" {
			e.secrets = append(e.secrets, e.user) // a token, in the place of a name
		}
		address.User, address.Password = "", ""
		e.url = address.String()
	case "ssh":
		if address.Password != "" {
			address.Password = ""
			e.url = address.String()
		}
	case "git":
	default:
		return nil, notimplemented.Errorf("%s:// is not supported; use https, ssh or a local path", address.Protocol)
	}
	path := strings.TrimSuffix(strings.TrimRight(cmp.Or(address.Path, "/"), "/"), ".git")
	if address.Protocol == "file" {
		path = strings.TrimSuffix(e.url, ".git")
	}
	e.name = strings.ToLower(address.Host) + "/" + strings.Trim(path, "/")
	if s.reach != nil {
		return e, e.checkConfined()
	}
	return e, nil
}

// scrub returns err's text without our secrets, which a server may have echoed.
func (e *endpoint) scrub(err error) string {
	text := strings.TrimSpace(err.Error())
	for _, secret := range e.secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "xxxxx")
		}
	}
	return text
}

// access returns the options with which go-git is let in. Its connections last until ctx ends, which the caller must
// see to. packed counts the bytes that have gone into a pack.
func (e *endpoint) access(ctx context.Context, packed *atomic.Int64) (options *git.ListOptions, err error) {
	options = &git.ListOptions{}
	if e.address.Protocol == "ssh" || e.reach != nil {
		id := rand.Text()
		fetches.Store(id, &fetchDialer{ctx: ctx, endpoint: e, packed: packed})
		context.AfterFunc(ctx, func() { fetches.Delete(id) })
		options.ProxyOptions.URL = boundScheme + "://" + id
	}
	// Keys and certificates are read each time, so that they can be replaced.
	switch e.address.Protocol {
	case "ssh":
		options.Auth, err = e.sshAuth()
	case "http", "https":
		if e.user+e.password != "" {
			options.Auth = &githttp.BasicAuth{Username: e.user, Password: e.password}
		}
		options.InsecureSkipTLS, options.ProxyOptions.URL = !e.sslVerify, cmp.Or(options.ProxyOptions.URL, e.proxy)
		if e.caCerts != "" {
			options.CABundle, err = e.readPEM(e.caCerts)
		}
	}
	return options, err
}

func (e *endpoint) remote(store storage.Storer) *git.Remote {
	return git.NewRemote(store, &gitconfig.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{e.url}})
}

// fetch makes the branches and tags of store those of the remote, and brings the commits whose hashes start with pins.
// If wantHead is set and there is no master, it returns the branch that the remote's HEAD names.
func (e *endpoint) fetch(ctx context.Context, store fetchStore, commitRefs []string, wantHead bool) (head plumbing.ReferenceName, err error) {
	if e.address.Protocol == "file" {
		return copyLocal(ctx, e.url, store, commitRefs)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	access, err := e.access(ctx, &store.intake.bytes)
	if err != nil {
		return "", err
	}
	remote := e.remote(store)
	err = remote.FetchContext(ctx, &git.FetchOptions{
		RefSpecs: []gitconfig.RefSpec{"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"},
		Tags:     git.NoTags, Force: true, Prune: true,
		Auth: access.Auth, InsecureSkipTLS: access.InsecureSkipTLS, CABundle: access.CABundle, ProxyOptions: access.ProxyOptions,
	})
	if err != nil && !errors.Is(err, git.NoErrAlreadyUpToDate) {
		return "", err
	}
	if _, err := store.Reference(plumbing.Master); err == nil || !wantHead {
		return "", nil
	}
	listed, err := remote.ListContext(ctx, access)
	for _, ref := range listed {
		if ref.Name() == plumbing.HEAD {
			head = ref.Target()
		}
	}
	return head, err
}

// list returns the refs of a remote on the network, and fetches nothing.
func (e *endpoint) list(ctx context.Context) (refs, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	access, err := e.access(ctx, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	listed, err := e.remote(nil).ListContext(ctx, access)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err) // which may tell only of the connection that ctx closed
	}
	found := refs{}
	for _, ref := range listed {
		if name := ref.Name(); name.IsBranch() || name.IsTag() {
			found[name] = ref.Hash()
		}
	}
	return found, nil
}

func (e *endpoint) sshAddress() string {
	return net.JoinHostPort(strings.Trim(e.address.Host, "[]"), strconv.Itoa(cmp.Or(e.address.Port, gitssh.DefaultPort)))
}

// sshAuth never accepts a host that known_hosts lacks.
func (e *endpoint) sshAuth() (transport.AuthMethod, error) {
	hosts, err := e.readKnownHosts()
	if err != nil {
		return nil, err
	}
	user := cmp.Or(e.user, "git")
	switch {
	case e.privkey != "":
		key, err := e.readPEM(e.privkey)
		if err != nil {
			return nil, fmt.Errorf("privkey: %w", err)
		}
		auth, err := gitssh.NewPublicKeys(user, key, e.passphrase)
		if err != nil && e.reach != nil {
			return nil, fmt.Errorf("privkey: %w", err)
		} else if err != nil {
			return nil, fmt.Errorf("privkey %s: %w", e.privkey, err)
		}
		auth.HostKeyCallbackHelper = hosts
		return auth, nil
	case e.password != "":
		return &gitssh.Password{User: user, Password: e.password, HostKeyCallbackHelper: hosts}, nil
	case e.reach != nil:
		return nil, errors.New("an ssh remote needs privkey, the text of a private key")
	}
	return nil, errors.New("an ssh remote needs privkey, the path of a private key")
}

// go-git's SSH handshake heeds no context, so a silent server would hold a
// fetch for ever. Its one hook is a proxy: ours dials directly, and closes the
// connection when the fetch that the proxy's URL names is over. A confined remote
// dials that way over HTTP too.
const boundScheme = "strait-fetch"

var fetches sync.Map // id -> *fetchDialer

func dialerOf(id string) (*fetchDialer, error) {
	dialer, found := fetches.Load(id)
	if !found {
		return nil, errors.New("the fetch is over")
	}
	return dialer.(*fetchDialer), nil
}

// maxTransports is how many sets of CAs and proxies keep their connections between
// fetches. With none, each such fetch would leave one open for 90 s.
const maxTransports = 64

func init() {
	web := webTransport{githttp.NewClientWithOptions(nil, &githttp.ClientOptions{CacheMaxEntries: maxTransports})}
	client.InstallProtocol("http", web)
	client.InstallProtocol("https", web)
	proxy.RegisterDialerType(boundScheme, func(u *url.URL, _ proxy.Dialer) (proxy.Dialer, error) {
		return dialerOf(u.Host)
	})
}
