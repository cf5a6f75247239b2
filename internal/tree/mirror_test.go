package tree

import (
	"bytes"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

// A steadyServer sends the same pack each time, as git does, and keeps its connections open.
type steadyServer struct {
	*httptest.Server
	cut  atomic.Bool // sends half of the pack
	open atomic.Int32
}

func (r *testRepo) serveSteadily() *steadyServer {
	s := &steadyServer{}
	var pack bytes.Buffer
	var packing sync.Once
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			r.advertise(w, []byte("# service=git-upload-pack"), pktline.Flush)
			return
		}
		packing.Do(func() { r.upload(&pack, req.Body) })
		sent := pack.Bytes()
		if s.cut.Load() {
			sent = sent[:len(sent)/2]
		}
		_, _ = w.Write(sent)
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	s.StartTLS()
	r.t.Cleanup(s.Close)
	return s
}

func (s *steadyServer) follow(t *testing.T, o GitOptions) *Git {
	return openRemotes(t, o, "gitfs_ssl_verify = false\ngitfs_remotes = [%q]", s.URL)
}

func packFiles(t *testing.T, o GitOptions) []string {
	found, err := filepath.Glob(o.Cache + "/*/objects/pack/*")
	must(t, err)
	return found
}

func TestFetchesThatAreCutShortDoNotFillTheDisk(t *testing.T) {
	s, o := newRepo(t, map[string]string{"f": "content"}).serveSteadily(), gitOptions(t)
	s.cut.Store(true)
	g := s.follow(t, o)
	for range 3 {
		if g.Update(t.Context()) == nil {
			t.Fatal("half a pack was taken")
		}
	}
	if left := packFiles(t, o); len(left) > 0 {
		t.Errorf("left %q", left)
	}
	s.cut.Store(false)
	must(t, g.Update(t.Context()))
	expect(t, g, map[string]string{"base:f": "content"})
}

// A crash, or a full disk, can stop go-git halfway through a pack's index.
func TestHalfAnIndexDoesNotSpoilTheCopy(t *testing.T) {
	s, o := newRepo(t, map[string]string{"f": "content"}).serveSteadily(), gitOptions(t)
	g := s.follow(t, o)
	must(t, g.Update(t.Context()))
	g.Close()
	index, pack := packFiles(t, o)[0], packFiles(t, o)[1]
	must(t, os.Remove(filepath.Join(g.mirrors[0].dir, refsFile)))
	must(t, os.Chmod(pack, 0o600))
	held, err := os.Open(pack)
	must(t, err)
	defer held.Close()
	must(t, os.Rename(pack, filepath.Join(filepath.Dir(pack), "tmp_pack_1")))
	must(t, os.Chmod(index, 0o600))
	must(t, os.Truncate(index, 100))

	expect(t, s.follow(t, o), map[string]string{"base:f": "content"})
	if files := packFiles(t, o); len(files) != 2 {
		t.Errorf("the copy has %q", files)
	}
	if n, _ := held.Read(make([]byte, 1)); n > 0 {
		t.Error("an unfinished pack keeps its space while it is open")
	}
}

// Two servers share a copy during a reload, and so do a server and a check.
func TestFetchesIntoOneCopyTakeTurns(t *testing.T) {
	s, o := newRepo(t, map[string]string{"f": "content"}).serveSteadily(), gitOptions(t)
	var fetching sync.WaitGroup
	for range 8 {
		g := s.follow(t, o)
		fetching.Go(func() { expect(t, g, map[string]string{"base:f": "content"}) })
	}
	fetching.Wait()
}

func TestFetchesDoNotPileUpConnections(t *testing.T) {
	s := newRepo(t, map[string]string{"f": "content"}).serveSteadily()
	g := s.follow(t, gitOptions(t))
	const fetches = 30
	for range fetches {
		must(t, g.Update(t.Context()))
	}
	if open := s.open.Load(); open > fetches/3 {
		t.Errorf("%d fetches left %d connections open", fetches, open)
	}
}
