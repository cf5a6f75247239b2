package fileserver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"strait/internal/config"
	"strait/internal/policy"
	"strait/internal/tree"
	"strait/internal/value"
	straittls "strait/tls"
)

const (
	defaultMountTimeout = 5 * time.Second
	defaultMountSize    = 32 << 20
	maxMountCalls       = 32 // at once, to one mount
	maxMountDepth       = 100
)

// A Mount is a fileserver that speaks the protocol of docs/files.md.
type Mount struct {
	Env     string            `toml:"env"`    // base if empty
	Prefix  string            `toml:"prefix"` // the folder that it appears as
	URL     string            `toml:"url"`
	Headers map[string]string `toml:"headers"`
	CACerts string            `toml:"ca_certs"`
	Timeout config.Duration   `toml:"timeout"`
	MaxSize config.Size       `toml:"max_size"` // of a file or a list
}

type httpBackend struct {
	Mount
	tenant string
	url    *url.URL
	client *http.Client
	calls  *semaphore.Weighted // since a limit on connections is none on HTTP/2
}

func newHTTPBackend(m Mount, o Options) (*httpBackend, error) {
	m.Env, m.MaxSize = cmp.Or(m.Env, "base"), cmp.Or(m.MaxSize, defaultMountSize)
	m.Timeout = cmp.Or(m.Timeout, config.Duration(defaultMountTimeout))
	if m.Prefix = strings.Trim(strings.TrimPrefix(m.Prefix, "salt://"), "/"); m.Prefix != "" {
		if !isPortable(m.Prefix) {
			return nil, fmt.Errorf("prefix %q is not a plain folder name", m.Prefix)
		}
		m.Prefix += "/"
	}
	if !policy.ValidEnv(m.Env) {
		return nil, fmt.Errorf("env %q is not the name of an environment", m.Env)
	}
	u, err := url.Parse(m.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("url must start with http:// or https://, and name a host")
	}
	transport := &http.Transport{MaxIdleConnsPerHost: maxMountCalls, IdleConnTimeout: time.Minute}
	if m.CACerts != "" {
		pool, err := straittls.ReadPool(resolve(o.Base, m.CACerts))
		if err != nil {
			return nil, fmt.Errorf("ca_certs: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool}
	}
	return &httpBackend{Mount: m, tenant: o.Tenant, url: u, calls: semaphore.NewWeighted(maxMountCalls), client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// isPortable reports whether name is canonical, and means the same to a server
// on any system.
func isPortable(name string) bool {
	_, clean, ok := policy.Canonical("base", "|"+name)
	return ok && clean == name && strings.Count(name, "/") < maxMountDepth &&
		strings.ToValidUTF8(name, "") == name && !strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || r < ' ' })
}

func (b *httpBackend) close() { b.client.CloseIdleConnections() }

func (b *httpBackend) holds(env, path string) bool {
	return env == b.Env && strings.HasPrefix(path, b.Prefix) && isPortable(path)
}

func (b *httpBackend) envs(context.Context, *request) ([]string, error) { return []string{b.Env}, nil }

func (b *httpBackend) find(ctx context.Context, r *request, env, path string) (*found, error) {
	if !b.holds(env, path) {
		return nil, nil
	}
	reply, body, err := b.call(ctx, r, "file", path[len(b.Prefix):])
	if err != nil || reply.StatusCode == http.StatusNoContent {
		return nil, err
	}
	perm, err := strconv.ParseUint(cmp.Or(reply.Header.Get("Strait-Mode"), "644"), 8, 12)
	if err != nil {
		return nil, b.fault("file", errors.New("Strait-Mode must be octal, such as 0600"))
	}
	return &found{content: r.make(env, path, body, int64(perm)), url: b.url.Redacted()}, nil
}

func (b *httpBackend) list(ctx context.Context, r *request, env, prefix string) (*catalog, error) {
	if env != b.Env || !strings.HasPrefix(prefix, b.Prefix) && !strings.HasPrefix(b.Prefix, prefix) {
		return nil, nil
	}
	_, body, err := b.call(ctx, r, "list", "")
	if err != nil {
		return nil, err
	}
	var reply struct {
		Files []string `json:"files"`
	}
	if err := json.Unmarshal(body, &reply); err != nil || reply.Files == nil {
		return nil, b.fault("list", errors.New(`the answer is not {"files": [PATH, ...]}`))
	}
	entries, dirs := []tree.Entry{}, map[string]bool{}
	slices.Sort(reply.Files)
	for _, name := range slices.Compact(reply.Files) {
		if name = b.Prefix + name; !isPortable(name) {
			return nil, b.fault("list", fmt.Errorf("%.100q is not a clean, relative path", name))
		}
		entries = append(entries, tree.Entry{Path: name, File: remoteFile})
		for dir := path.Dir(name); dir != "." && !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for dir := range maps.Keys(dirs) {
		entries = append(entries, tree.Entry{Path: dir, Dir: true})
	}
	slices.SortFunc(entries, func(a, b tree.Entry) int { return cmp.Compare(a.Path, b.Path) })
	return r.newCatalog(env, entries, func(*tree.Entry) bool { return false })
}

// remoteFile marks an entry of a mount as a file. It is never read.
var remoteFile = new(tree.File)

// A mountReply is what matters of an answer, beside its body.
type mountReply struct {
	StatusCode int
	Header     http.Header
}

func (b *httpBackend) call(ctx context.Context, r *request, verb, path string) (mountReply, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(b.Timeout))
	defer cancel()
	if err := b.calls.Acquire(ctx, 1); err != nil {
		return mountReply{}, nil, b.fault(verb, fmt.Errorf("waiting behind %d other calls: %w", maxMountCalls, err))
	}
	defer b.calls.Release(1)
	question := value.MapOf("tenant", b.tenant, "id", r.minion.ID, "grains", cmp.Or(r.minion.Trusted, &value.Map{}), "env", b.Env)
	if verb == "file" {
		question.Set("path", path)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, b.url.JoinPath(verb).String(), bytes.NewReader(value.JSON(question)))
	if err != nil {
		return mountReply{}, nil, b.fault(verb, err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header["Idempotency-Key"] = nil // not sent; lets net/http try again if an idle connection has closed
	for name, text := range b.Headers {
		req.Header.Set(name, text)
	}
	resp, err := b.client.Do(req)
	if err != nil {
		return mountReply{}, nil, b.fault(verb, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	// Any proxy, or a wrong URL, can give a 404: only 204 says that a file is absent.
	if resp.StatusCode != http.StatusOK && (verb != "file" || resp.StatusCode != http.StatusNoContent) {
		return mountReply{}, nil, b.fault(verb, fmt.Errorf("status %d; answer 200, or 204 for a file that is absent", resp.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(b.MaxSize)+1))
	if err == nil && int64(len(body)) > int64(b.MaxSize) {
		err = fmt.Errorf("the answer is over max_size, %s", b.MaxSize)
	}
	if err != nil {
		return mountReply{}, nil, b.fault(verb, err)
	}
	return mountReply{resp.StatusCode, resp.Header}, body, nil
}

func (b *httpBackend) fault(verb string, err error) error {
	return fmt.Errorf("fileserver_http %s://%s%s: %w", b.url.Scheme, b.url.Host, path.Join("/", b.url.Path, verb), err)
}
