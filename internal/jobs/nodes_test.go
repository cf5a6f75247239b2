package jobs

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/value"
)

// twoNodes share a store, and hear of its changes only when a test tells them.
type twoNodes struct {
	t    *testing.T
	db   *store.Store
	a, b *Service
}

func newTwoNodes(t *testing.T) *twoNodes {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "strait.db"), zap.NewNop())
	if err == nil {
		t.Cleanup(func() { db.Close() })
		err = db.Tenant("acme").Ensure(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	n := &twoNodes{t: t, db: db}
	for _, node := range []**Service{&n.a, &n.b} {
		*node = New(t.Context(), db.Tenant("acme"), time.Time{}, zap.NewNop())
		n.connect(*node, "bystander") // which uses up the first catching up
	}
	return n
}

type serials []int64

func (s *serials) Send(p *Publish) { *s = append(*s, p.load.Int("serial")) }

func (*twoNodes) connect(node *Service, minion string) *serials {
	stream := &serials{}
	node.Subscribe(minion, stream)
	node.Wait()
	return stream
}

func (n *twoNodes) start(hold time.Duration) int64 {
	job, err := n.a.Start(n.t.Context(), Request{Load: value.MapOf("fun", "test.ping"), Minions: []string{"web"}, Timeout: hold})
	if err != nil {
		n.t.Fatal(err)
	}
	return job.Serial
}

func (*twoNodes) tell(node *Service, kind store.Kind, serial int64) {
	node.Notice(store.Change{Kind: kind, Serial: serial})
	node.Wait()
}

func (n *twoNodes) want(what string, got *serials, want ...int64) {
	n.t.Helper()
	if !slices.Equal(*got, want) {
		n.t.Errorf("%s got %v, want %v", what, *got, want)
	}
}

func TestALaggingNodeDoesNotRepeatAJob(t *testing.T) {
	n := newTwoNodes(t)
	first := n.connect(n.a, "web")
	job := n.start(time.Hour)
	n.tell(n.a, store.JobAdded, job)
	restarted := n.connect(n.b, "web")
	n.tell(n.b, store.JobAdded, job)
	n.want("the minion", first, job)
	n.want("the minion after its restart", restarted)
}

func TestSaltCallOnOneNodeDoesNotTakeTheDaemonsJob(t *testing.T) {
	for _, kind := range []store.Kind{store.JobAdded, store.Everything} {
		n := newTwoNodes(t)
		saltCall, daemon := n.connect(n.a, "web"), n.connect(n.b, "web")
		job := n.start(time.Hour)
		n.tell(n.a, store.JobAdded, job)
		n.tell(n.b, kind, job)
		n.tell(n.b, store.JobAdded, job)
		n.want("salt-call", saltCall, job)
		n.want("the daemon", daemon, job)
	}
}

func TestAHeldJobGoesOutOnOneNode(t *testing.T) {
	n := newTwoNodes(t)
	job := n.start(time.Hour)
	n.tell(n.a, store.JobAdded, job)
	n.tell(n.b, store.JobAdded, job)
	n.want("the first connection", n.connect(n.b, "web"), job)
	n.want("the next", n.connect(n.a, "web"))
}

func TestAJobPastItsHoldReachesNoNewStream(t *testing.T) {
	n := newTwoNodes(t)
	job := n.start(0)
	late := n.connect(n.b, "web")
	n.tell(n.b, store.JobAdded, job)
	n.want("a minion that came too late", late)
}

func TestARestoreReleasesHeldJobs(t *testing.T) {
	n := newTwoNodes(t)
	job := n.start(time.Hour)
	n.tell(n.a, store.JobAdded, job)
	n.tell(n.b, store.JobAdded, job)
	var backup bytes.Buffer
	if _, err := n.db.Backup(t.Context(), &backup, store.BackupOptions{}); err != nil {
		t.Fatal(err)
	}
	n.want("the minion", n.connect(n.a, "web"), job)
	if _, err := n.db.Restore(t.Context(), &backup, store.RestoreOptions{Replace: true}); err != nil {
		t.Fatal(err)
	}
	n.tell(n.b, store.Everything, 0)
	n.want("the minion after the restore", n.connect(n.b, "web"))
}

func TestEachMinionOfALargeJobGetsItOnce(t *testing.T) {
	n := newTwoNodes(t)
	ids, streams := make([]string, store.MaxMove+1000), map[string]*serials{}
	subscribe := func(node *Service, id string) {
		if streams[id] == nil {
			streams[id] = &serials{}
		}
		node.Subscribe(id, streams[id])
	}
	for i := range ids {
		if ids[i] = fmt.Sprint("m", i); i%3 < 2 {
			subscribe([]*Service{n.a, n.b}[i%3], ids[i])
		}
	}
	n.a.Wait()
	n.b.Wait()
	job, err := n.a.Start(t.Context(), Request{Load: value.MapOf("fun", "test.ping"), Minions: ids, Timeout: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	n.tell(n.a, store.JobAdded, job.Serial)
	n.tell(n.b, store.JobAdded, job.Serial)
	for _, node := range []*Service{n.a, n.b} { // the rest connect, and everyone connects again
		for _, id := range ids {
			subscribe(node, id)
		}
		node.Wait()
	}
	for _, id := range ids {
		n.want(id, streams[id], job.Serial)
	}
}
