package tree

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// A testRepo is a repository to fetch from.
type testRepo struct {
	*git.Repository
	t   *testing.T
	dir string
}

var author = &object.Signature{Name: "test", Email: "test@example.com", When: time.Unix(1_700_000_000, 0)}

func newRepo(t *testing.T, files map[string]string) *testRepo {
	dir := t.TempDir()
	repo, err := git.PlainInit(dir, false)
	must(t, err)
	r := &testRepo{repo, t, dir}
	r.commit(files)
	return r
}

// commit adds to master.
func (r *testRepo) commit(files map[string]string) plumbing.Hash {
	write(r.t, r.dir, files)
	work, err := r.Worktree()
	must(r.t, err)
	must(r.t, work.AddWithOptions(&git.AddOptions{All: true}))
	return r.commitStaged()
}

func (r *testRepo) commitStaged() plumbing.Hash {
	work, err := r.Worktree()
	must(r.t, err)
	hash, err := work.Commit("change", &git.CommitOptions{Author: author})
	must(r.t, err)
	return hash
}

func (r *testRepo) branch(name string, at plumbing.Hash) {
	must(r.t, r.Storer.SetReference(plumbing.NewHashReference(plumbing.NewBranchReferenceName(name), at)))
}

func (r *testRepo) session() transport.UploadPackSession {
	endpoint := &transport.Endpoint{Protocol: "file", Path: "/"}
	store := openStore(filepath.Join(r.dir, ".git"))
	session, _ := server.NewServer(server.MapLoader{endpoint.String(): store}).NewUploadPackSession(endpoint, nil)
	return session
}

func (r *testRepo) advertise(w io.Writer, prefix ...[]byte) {
	if refs, err := r.session().AdvertisedReferences(); err == nil {
		refs.Prefix = prefix
		_ = refs.Encode(w)
	}
}

func (r *testRepo) upload(w io.Writer, from io.Reader) {
	request := packp.NewUploadPackRequest()
	if request.Decode(from) != nil {
		return
	}
	for lines := pktline.NewScanner(from); lines.Scan() && string(lines.Bytes()) != "done\n"; {
		continue // what the client has; it is sent everything
	}
	if response, err := r.session().UploadPack(context.Background(), request); err == nil {
		_ = response.Encode(w)
	}
}

// serveHTTPS serves r to one user, and returns the server and its CA's file.
func (r *testRepo) serveHTTPS(user, password string) (*httptest.Server, string) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Connection", "close")
		switch u, p, _ := req.BasicAuth(); {
		case u != user || p != password:
			http.Error(w, "no such login: "+u+":"+p, http.StatusUnauthorized)
		case req.Method == http.MethodGet:
			r.advertise(w, []byte("# service=git-upload-pack"), pktline.Flush)
		default:
			r.upload(w, req.Body)
		}
	}))
	s.Config.ErrorLog = quiet
	s.StartTLS()
	r.t.Cleanup(s.Close)
	ca := filepath.Join(r.t.TempDir(), "ca.crt")
	must(r.t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600))
	return s, ca
}

func newKey(t *testing.T, passphrase string) (ssh.Signer, string) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	must(t, err)
	return signer, write(t, t.TempDir(), map[string]string{"key": string(pem.EncodeToMemory(block))}) + "/key"
}

func knownHostsFile(t *testing.T, address string, key ssh.Signer) string {
	return write(t, t.TempDir(), map[string]string{"hosts": knownhosts.Line([]string{address}, key.PublicKey()) + "\n"}) + "/hosts"
}

// listen runs handle for each connection to a loopback port, and returns that.
func listen(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { defer conn.Close(); handle(conn) })
		}
	})
	return listener.Addr().String()
}

func (r *testRepo) serveSSH(host, client ssh.Signer) string {
	cfg := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "git" || ssh.FingerprintSHA256(key) != ssh.FingerprintSHA256(client.PublicKey()) {
			return nil, os.ErrPermission
		}
		return nil, nil
	}}
	cfg.AddHostKey(host)
	return listen(r.t, func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, cfg)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for asked := range channels {
			channel, requests, err := asked.Accept()
			if err != nil {
				return
			}
			if exec := <-requests; exec != nil {
				_ = exec.Reply(true, nil)
			}
			r.advertise(channel)
			r.upload(channel, channel)
			_ = channel.Close()
		}
	})
}
