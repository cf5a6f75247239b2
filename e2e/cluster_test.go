//go:build e2e

package e2e

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/minion/agent"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/store"
	"strait/internal/value"
)

const clusterTenant = `proxy_from = ["127.0.0.1"]
[tenant.acme]
names = ["acme.salt.test"]
master_sign_pubkey = true
auto_accept = true
`

// A clusterLoad is minions, a stream of jobs for them, and a record of what each side saw.
type clusterLoad struct {
	t     *testing.T
	nodes []*strait
	ran   string // a file in which each command leaves a line of its own

	witnesses, runners []string
	orders             int // it belongs to stream

	mu           sync.Mutex
	started      []string // jids, of the jobs that a node said it had published
	delivered    map[clusterPair]int
	acknowledged []clusterPair
}

type clusterPair struct{ jid, minion string }

func (l *clusterLoad) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	stop = func() { cancel(); wg.Wait() }
	l.t.Cleanup(stop)
	return stop
}

func clusterPause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// witness is a minion that forgets everything with each connection, as one that restarts does. A real one would hide a
// job that was sent twice. It offers each return once.
func (l *clusterLoad) witness(ctx context.Context, cfg channel.Config) {
	c := channel.New(cfg)
	defer c.Close()
	publishes, err := c.Subscribe(ctx)
	if err != nil {
		return
	}
	var returning sync.WaitGroup
	defer returning.Wait()
	defer publishes.Close()
	for {
		job, err := publishes.Next(ctx)
		if errors.Is(err, channel.ErrDropped) && strings.Contains(err.Error(), "serial") {
			l.t.Errorf("%s: %v", cfg.Minion.ID, err)
		}
		if err != nil {
			return
		}
		pair := clusterPair{job.Text("jid"), cfg.Minion.ID}
		l.mu.Lock()
		l.delivered[pair]++
		l.mu.Unlock()
		returning.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			if _, err := c.Request(ctx, value.MapOf("cmd", "_return", "jid", pair.jid, "fun", job.Get("fun"), "return", true)); err == nil {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.acknowledged = append(l.acknowledged, pair)
			}
		})
	}
}

func (l *clusterLoad) startMinions(edge string) {
	t, s := l.t, l.nodes[0]
	pin, errPin := dial.ParseFingerprint(s.must("pki", "ca_fingerprint"))
	signer, errSigner := auth.ParsePublicKey([]byte(s.must("pki", "master_sign.pub")))
	key, errKey := auth.GenerateKey()
	if err := errors.Join(errPin, errSigner, errKey); err != nil {
		t.Fatal(err)
	}
	for release, transport := range map[string]string{lab.Latest: "tcp", lab.Oldest: "zeromq"} {
		o := lab.MinionOptions{Release: release, ID: "stock-" + transport, Transport: transport}
		l.runners = append(l.runners, lab.StartMinion(t, verifying(t, s, edge, "acme", o)).ID)
	}
	route, to := dial.Config{Fingerprint: pin}, dial.Master{Addr: edge, SNI: "acme.salt.test"}
	for i := range 4 {
		l.startAgent(fmt.Sprint("agent", i), key, signer, route, to)
		cfg := channel.Config{Minion: auth.Minion{ID: fmt.Sprint("witness", i), Key: key, SigningKey: signer}, Dial: channel.To(dial.New(route), to)}
		l.witnesses = append(l.witnesses, cfg.Minion.ID)
		l.background(func(ctx context.Context) {
			for ; ctx.Err() == nil; clusterPause(ctx, 100*time.Millisecond) {
				l.witness(ctx, cfg)
			}
		})
	}
}

func (l *clusterLoad) startAgent(id string, key *rsa.PrivateKey, signer *rsa.PublicKey, route dial.Config, to dial.Master) {
	a, err := agent.New(agent.Config{
		ID: id, Key: key, SigningKey: signer, Dial: route, Masters: []dial.Master{to},
		ReconnectWait: 100 * time.Millisecond, ReconnectWaitMax: time.Second, RequestTimeout: 5 * time.Second,
	}, zap.NewNop())
	if err != nil {
		l.t.Fatal(err)
	}
	l.runners = append(l.runners, id)
	l.background(func(ctx context.Context) {
		if err := a.Serve(ctx); err != nil {
			l.t.Error(err)
		}
	})
}

// stream starts jobs at each node in turn, whether it is up or not: mostly pings of all witnesses, and now and then a
// command for one real minion.
func (l *clusterLoad) stream(ctx context.Context) {
	for ; ctx.Err() == nil; l.orders++ {
		n := l.orders
		order := value.MapOf("tgt", "witness*", "fun", "test.ping", "async", true, "timeout", 20)
		if n%7 == 0 {
			order.Set("tgt", l.runners[n/7%len(l.runners)])
			order.Set("fun", "cmd.run")
			order.Set("arg", []any{fmt.Sprintf("echo %d >> %s", n, l.ran)})
		}
		api := client.Local(filepath.Join(l.nodes[n%len(l.nodes)].Dir, "data", "master.sock"), "acme")
		for message, err := range api.Stream(ctx, "POST", "jobs", order) {
			if err == nil {
				l.mu.Lock()
				l.started = append(l.started, message.Text("jid"))
				l.mu.Unlock()
			}
		}
		api.Close()
		clusterPause(ctx, 100*time.Millisecond)
	}
}

// carryOn waits until every minion answers at a node, and the stream of jobs has had more returns acknowledged.
func (l *clusterLoad) carryOn(s *strait) {
	l.t.Helper()
	for _, id := range slices.Concat(l.runners, l.witnesses) {
		s.Until("hear from "+id, func() bool {
			return strings.Contains(s.run("run", "--out=json", "--static", "-t", "3", id, "test.ping").Stdout, "true")
		})
	}
	count := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.acknowledged)
	}
	enough := count() + 40
	s.Until("take more returns", func() bool { return count() >= enough })
}

// audit compares what the minions saw with the database at an address.
func (l *clusterLoad) audit(address string, started []string, acknowledged []clusterPair) {
	t := l.t
	db, err := store.Open(t.Context(), address, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.UseKeyFile(t.Context(), filepath.Join(l.nodes[0].Dir, "store.key")); err != nil {
		t.Fatal(err)
	}
	for _, jid := range started {
		serial, _ := jobs.Serial(jid) // a bad one is not found
		if _, err := db.Tenant("acme").Job(t.Context(), serial); err != nil {
			t.Errorf("the job %s was published, and is not stored: %v", jid, err)
		}
	}
	for _, pair := range acknowledged {
		serial, _ := jobs.Serial(pair.jid)
		if result, err := db.Tenant("acme").Result(t.Context(), serial, pair.minion); result.Get("return") != true {
			t.Errorf("the return %v was acknowledged, and is not stored: %v", pair, err)
		}
	}
	t.Logf("%d jobs and %d acknowledged returns are stored", len(started), len(acknowledged))
}

func (l *clusterLoad) soFar() ([]string, []clusterPair) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started, l.acknowledged
}

func (l *clusterLoad) wantNothingTwice() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for pair, times := range l.delivered {
		if times > 1 {
			l.t.Errorf("%v was delivered %d times", pair, times)
		}
	}
	ran := map[string]bool{}
	for line := range strings.Lines(lab.ReadFile(l.t, l.ran)) {
		if ran[line] {
			l.t.Errorf("the command %q ran twice", line)
		}
		ran[line] = true
	}
}

func TestClusterOutlivesItsParts(t *testing.T) {
	pg := lab.StartPostgres(t)
	url := pg.NewDatabase(t)
	node := func(name string) *strait {
		settings := fmt.Sprintf("store = %q\nstore_key = \"store.key\"\nnode_name = %q\n%s", url, name, clusterTenant)
		return startStrait(t, settings, map[string]string{"store.key": strings.Repeat("k", 64)})
	}
	a, b := node("a"), node("b")
	l := &clusterLoad{t: t, nodes: []*strait{a, b}, ran: filepath.Join(lab.Dir(t), "ran"), delivered: map[clusterPair]int{}}
	l.startMinions(startEdgeFor(t, a.Addr, b.Addr))
	stop := l.background(l.stream)
	l.carryOn(a)
	a.Until("list both nodes", func() bool { return strings.Count(a.must("node", "list"), "alive") == 2 })
	a.must("check")

	for _, pair := range [][2]*strait{{a, b}, {b, a}} {
		victim, survivor := pair[0], pair[1]
		victim.Kill()
		l.carryOn(survivor)
		victim.start()
	}
	pg.Crash()
	a.WaitFor("cannot follow the database")
	pg.Start()
	l.carryOn(b)

	backup := filepath.Join(a.Dir, "strait.backup")
	started, acknowledged := l.soFar()
	b.must("backup", backup)

	// The first node of a later release adds to every table. These go on, and may still be restarted one at a time.
	for table := range strings.FieldsSeq(pg.Query(t, url, `SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`)) {
		pg.Query(t, url, `ALTER TABLE `+table+` ADD COLUMN later TEXT NOT NULL DEFAULT ''`)
	}
	pg.Query(t, url, `INSERT INTO migrations SELECT MAX(version) + 1 FROM migrations`)
	l.carryOn(a)
	a.Stop()
	a.start()
	l.carryOn(a)
	stop()
	for _, s := range l.nodes {
		if s.Stop() != 0 || strings.Contains(s.Log(), lab.PostgresPassword) {
			t.Error("a node did not stop cleanly, or logged its password")
		}
	}
	allStarted, allAcknowledged := l.soFar()
	l.audit(url, allStarted, allAcknowledged)

	l.nodes = l.nodes[:1]
	a.configure("store_key = \"store.key\"\n" + clusterTenant) // on SQLite
	a.must("restore", backup)
	l.audit(filepath.Join(a.Dir, "data", "strait.db"), started, acknowledged)
	a.start()
	l.background(l.stream)
	l.carryOn(a)
	l.wantNothingTwice()
}

func TestClusterCommandsGuardTheirFiles(t *testing.T) {
	s := newStrait(t, "[tenant.acme]\n[tenant.globex]\n", map[string]string{"notes.txt": "not a backup\n"})
	file := filepath.Join(s.Dir, "strait.backup")
	fails := func(text string, args ...string) {
		t.Helper()
		if result := s.run(args...); result.Code == 0 || !strings.Contains(result.Stderr, text) {
			t.Errorf("%v gave %+v, want a failure with %q", args, result, text)
		}
	}
	fails("no database yet", "backup", file)
	fails("has not been made yet", "pki", "rotate", "ca", "--tenant", "acme", "-y")
	ca := func() string { return s.must("pki", "ca.crt", "--tenant", "acme") }
	first := ca()
	fails("not found", "backup", "--tenant", "initech", file)
	s.must("backup", file)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	fails("--force", "backup", file)
	fails("not a plain file", "backup", "--force", s.Dir)
	s.must("backup", "--force", "--tenant", "acme", file)
	fails("single node", "node", "list")

	fails("choose from", "pki", "rotate", "everything")
	fails("nothing was changed", "pki", "rotate", "ca", "--tenant", "acme")
	s.must("pki", "rotate", "ca", "--tenant", "acme", "--dry-run")
	if ca() != first {
		t.Error("the CA changed unasked")
	}
	rotate := s.command("pki", "rotate", "CA", "--tenant", "acme")
	rotate.Stdin = strings.NewReader("y\r\n")
	lab.Output(t, rotate)
	if status := s.must("pki", "status"); ca() == first || !strings.Contains(status, "honoured until") {
		t.Errorf("after a rotation, the status is:\n%s", status)
	}

	whole := s.must("backup", "-")
	s.write(map[string]string{"short.backup": whole[:len(whole)-4]})
	fails("cut short", "restore", "--force", filepath.Join(s.Dir, "short.backup"))
	fails("not a file from master backup", "restore", filepath.Join(s.Dir, "notes.txt"))
	fails("--force", "restore", file)
	rotated := ca()
	if s.must("restore", "--force", file); ca() != rotated {
		t.Error("the restore undid the rotation unasked")
	}
	restore := s.command("restore", "--force", "--undo-revocations", "-")
	restore.Stdin = strings.NewReader(lab.ReadFile(t, file))
	if lab.Output(t, restore); ca() != first {
		t.Error("the restore did not bring the first CA back")
	}
}

func TestClusterKeysRotateUnderAStockMinion(t *testing.T) {
	s := startStrait(t, "[tenant.acme]\ndefault = true\nauto_accept = true\nmaster_sign_pubkey = true\n", nil)
	m := lab.StartMinion(t, lab.MinionOptions{
		ID: "web01", Master: s.Addr, Config: map[string]any{"verify_master_pubkey_sign": true},
		PKI: map[string]string{"master_sign.pub": s.must("pki", "master_sign.pub")},
	})
	s.awaitPing("acme", m.ID)
	s.must("pki", "rotate", "tenant-secret", "--now", "-y")
	if needy := s.must("pki", "rotate", "master-key", "-y"); needy != "" {
		t.Errorf("these would need a hand: %s", needy)
	}
	s.Until("have the minion take the new key", func() bool {
		return strings.TrimSpace(lab.ReadFile(t, m.PKIDir, "minion_master.pub")) == s.must("pki", "master.pub")
	})
	s.awaitPing("acme", m.ID)
	wantValue(t, "the pillar", s.job("acme", m.ID, "pillar.items").Get(m.ID), `{}`)

	// A stock minion's TLS is OpenSSL's.
	passes := func(ca string) bool {
		return lab.Run(t, exec.Command(lab.Program(t, "openssl", "openssl"), "s_client", "-connect", s.Addr, "-noservername",
			"-verify_return_error", "-x509_strict", "-no-CApath", "-no-CAstore", "-CAfile", filepath.Join(s.Dir, ca))).Code == 0
	}
	s.write(map[string]string{"first.crt": s.must("pki", "ca.crt")})
	s.must("pki", "rotate", "ca", "-y")
	s.write(map[string]string{"second.crt": s.must("pki", "ca.crt")})
	s.Until("serve under the new CA", func() bool { return passes("second.crt") })
	if !passes("first.crt") {
		t.Error("the old CA fails during the overlap")
	}
	s.must("pki", "rotate", "ca", "--now", "-y")
	s.Until("give up the old CAs", func() bool { return !passes("first.crt") && !passes("second.crt") })
}
