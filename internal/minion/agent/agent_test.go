package agent

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap/zaptest"

	"strait/auth"
	"strait/internal/minion/dial"
	"strait/internal/minion/mastertest"
	"strait/internal/value"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func configFor(cfg Config, masters ...*mastertest.Master) Config {
	cfg.ID, cfg.Key, cfg.Dial.Plain = "web01", mastertest.Key(1), true
	cfg.AcceptanceWait, cfg.ReconnectWait, cfg.ReconnectWaitMax = 10*time.Millisecond, 10*time.Millisecond, 50*time.Millisecond
	for _, m := range masters {
		cfg.Masters = append(cfg.Masters, dial.Master{Addr: m.Addr})
	}
	return cfg
}

func serve(t *testing.T, cfg Config, masters ...*mastertest.Master) *Agent {
	a := must(New(configFor(cfg, masters...), zaptest.NewLogger(t)))
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := a.Serve(ctx); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		stop()
		wg.Wait()
	})
	return a
}

func send(m *mastertest.Master, jid string, fun any, arg ...any) {
	m.Publish(m.Payload(value.MapOf("jid", jid, "tgt", "*", "fun", fun, "arg", arg)))
}

func wantReturn(t *testing.T, m *mastertest.Master, jid, want string) {
	t.Helper()
	ret := m.Next("_return")
	for ret.Text("jid") != jid { // a return may be repeated
		ret = m.Next("_return")
	}
	if !strings.Contains(value.Repr(ret), want) {
		t.Fatalf("got %v, want job %s with %s", ret, jid, want)
	}
}

func TestRunsOnlyNewJobsThatAreForIt(t *testing.T) {
	m := mastertest.Start(t, mastertest.Options{Pillar: value.MapOf("stage", "prod")})
	serve(t, Config{Grains: value.MapOf("roles", []any{"web"})}, m)
	for i, c := range [][3]any{
		{"glob", "web*", "db*"},
		{"list", []any{"web01"}, []any{"web0"}},
		{"grain", "roles:web", "roles:db"},
		{"pillar", "stage:prod", "stage:dev"},
		{"compound", "web* and G@roles:web", "web* and not G@roles:web"},
		{"pcre", "web.*", "("},
	} {
		hit, miss := fmt.Sprint("hit", i), fmt.Sprint("miss", i)
		m.Publish(m.Payload(value.MapOf("jid", miss, "fun", "test.sleep", "arg", []any{60}, "tgt_type", c[0], "tgt", c[2])))
		m.Publish(m.Payload(value.MapOf("jid", hit, "fun", "saltutil.find_job", "arg", []any{miss}, "tgt_type", c[0], "tgt", c[1])))
		wantReturn(t, m, hit, "'return': {}")
	}
	send(m, "hit0", "test.sleep", 60)
	send(m, "last", "saltutil.running")
	if ret := m.Next("_return"); ret.Text("jid") != "last" || strings.Contains(value.Repr(ret), "test.sleep") {
		t.Fatalf("a job id ran twice: %v", ret)
	}
}

func TestCompoundAndUnknownFunctions(t *testing.T) {
	m := mastertest.Start(t, mastertest.Options{})
	serve(t, Config{}, m)
	send(m, "1", "state.apply")
	wantReturn(t, m, "1", `'return': "'state.apply' is not available.", 'retcode': 1, 'success': False`)
	send(m, "2", []any{"test.echo", "test.retcode"}, []any{"hi"}, []any{3})
	wantReturn(t, m, "2", "'return': {'test.echo': 'hi', 'test.retcode': True}, 'retcode': {'test.echo': 0, 'test.retcode': 3}")
}

func TestJobsSurviveAReloadAndCanBeKilled(t *testing.T) {
	old, next := mastertest.Start(t, mastertest.Options{}), mastertest.Start(t, mastertest.Options{})
	a := serve(t, Config{}, old)
	send(old, "slow", "test.sleep", 600)
	send(old, "1", "test.ping")
	wantReturn(t, old, "1", "True")
	if err := a.Reload(t.Context(), Config{ID: "web01"}); err == nil {
		t.Error("took a configuration with no master")
	}
	must(0, a.Reload(t.Context(), configFor(Config{}, next)))
	send(next, "2", "saltutil.find_job", "slow")
	wantReturn(t, next, "2", "'fun': 'test.sleep'")
	send(next, "3", "saltutil.kill_job", "slow")
	wantReturn(t, next, "3", "Signal 9 sent to job slow")
	send(next, "4", "saltutil.find_job", "slow")
	wantReturn(t, next, "4", "'return': {}")
}

func TestTooManyJobs(t *testing.T) {
	m := mastertest.Start(t, mastertest.Options{})
	serve(t, Config{}, m)
	for i := range maxJobs {
		send(m, fmt.Sprint(i), "test.sleep", 600)
	}
	send(m, "extra", "test.ping")
	wantReturn(t, m, "extra", "jobs are running already")
	send(m, "kill", "saltutil.kill_job", "0")
	wantReturn(t, m, "kill", "Signal 9")
}

func TestWaitsForAcceptanceThenReconnectsAndFailsOver(t *testing.T) {
	refusals := []auth.Refusal{auth.Pending, auth.Rejected, auth.Full}
	first := mastertest.Start(t, mastertest.Options{Admit: func(*auth.SignIn) (why auth.Refusal) {
		if len(refusals) > 0 {
			why, refusals = refusals[0], refusals[1:]
		}
		return why
	}})
	serve(t, Config{}, first)
	for _, jid := range []string{"1", "2"} {
		send(first, jid, "test.ping")
		wantReturn(t, first, jid, "True")
		first.HangUp()
	}

	one, two := mastertest.Start(t, mastertest.Options{}), mastertest.Start(t, mastertest.Options{})
	serve(t, Config{Failover: true}, one, two)
	send(one, "begun", "test.sleep", 1)
	send(one, "3", "test.ping")
	wantReturn(t, one, "3", "True")
	one.Stop()
	wantReturn(t, two, "begun", "True")
}

func TestServesSeveralMastersAtOnce(t *testing.T) {
	one := mastertest.Start(t, mastertest.Options{Pillar: value.MapOf("from", "one")})
	two := mastertest.Start(t, mastertest.Options{Pillar: value.MapOf("from", "two")})
	serve(t, Config{}, one, two)
	for name, m := range map[string]*mastertest.Master{"one": one, "two": two} {
		send(m, name, "pillar.get", "from")
		wantReturn(t, m, name, "'return': '"+name)
	}
}

func TestMasterKeyIsPinned(t *testing.T) {
	dir, signer := t.TempDir(), mastertest.Key(1)
	signIn := func(o mastertest.Options, trusted *rsa.PublicKey) error {
		return must(New(configFor(Config{PKIDir: dir, SigningKey: trusted}, mastertest.Start(t, o)), zaptest.NewLogger(t))).SignIn(t.Context())
	}
	other := mastertest.Key(2)
	for _, c := range []struct {
		what    string
		master  mastertest.Options
		trusted *rsa.PublicKey
		ok      bool
	}{
		{"first contact", mastertest.Options{}, nil, true},
		{"another key", mastertest.Options{Key: other}, nil, false},
		{"another key, unsigned", mastertest.Options{Key: other}, &signer.PublicKey, false},
		{"another key, self-signed", mastertest.Options{Key: other, Signer: other}, &signer.PublicKey, false},
		{"the first key again", mastertest.Options{}, nil, true},
		{"another key, signed", mastertest.Options{Key: other, Signer: signer}, &signer.PublicKey, true},
		{"the key that it replaced", mastertest.Options{}, nil, false},
	} {
		if err := signIn(c.master, c.trusted); (err == nil) != c.ok {
			t.Errorf("%s: %v", c.what, err)
		}
	}
}

func TestCredentialsAreSentButNeverShown(t *testing.T) {
	var presented string
	m := mastertest.Start(t, mastertest.Options{Admit: func(s *auth.SignIn) auth.Refusal {
		presented = value.Repr(s.Grains)
		return ""
	}})
	cfg := Config{Grains: value.MapOf(auth.JoinGrain, "secret1", auth.SignedGrain, "secret2"), AutosignGrains: []string{auth.JoinGrain}}
	result := must(must(New(configFor(cfg, m), zaptest.NewLogger(t))).Call(t.Context(), "grains.items", []any{}))
	if shown := value.Repr(result.Return); strings.Contains(shown, "secret") || !strings.Contains(shown, "'id': 'web01'") {
		t.Errorf("grains.items gave %s", shown)
	}
	if got := m.Next("_pillar").Map("grains").Text(auth.SignedGrain); got != "secret2" {
		t.Errorf("the pillar request had %q", got)
	}
	wantReturn(t, m, "req", "grains.items")
	if m.Stop(); presented != "{'strait_join': 'secret1'}" {
		t.Errorf("the sign-in had %s", presented)
	}
}

func TestGrainsAreSaved(t *testing.T) {
	cfg := Config{ID: "web01", GrainsFile: filepath.Join(t.TempDir(), "grains")}
	call := func(fun string, arg ...any) string {
		return value.Repr(must(New(cfg, zaptest.NewLogger(t))).CallLocal(t.Context(), fun, arg).Return)
	}
	call("grains.setval", "gone", "soon")
	call("grains.append", "app:ports", int64(80))
	call("grains.setval", "id", "db01")
	call("grains.delkey", "gone")
	if got := call("grains.item", "app", "gone", "id"); got != "{'app': {'ports': [80]}, 'gone': '', 'id': 'web01'}" {
		t.Errorf("got %s", got)
	}
	must(0, os.WriteFile(cfg.GrainsFile, []byte("a: 1\nb: [\n"), 0o600))
	if _, err := New(cfg, zaptest.NewLogger(t)); err == nil || !strings.HasPrefix(err.Error(), cfg.GrainsFile+":") {
		t.Errorf("a broken grains file gave %v", err)
	}
}

func TestEnsureKeyNeverReplacesOne(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pki")
	var keys [2]*rsa.PrivateKey
	var wg sync.WaitGroup
	for i := range keys {
		wg.Go(func() { keys[i] = must(EnsureKey(dir)) })
	}
	if wg.Wait(); !keys[0].Equal(keys[1]) || !must(ReadPublicKey(filepath.Join(dir, PublicKeyFile))).Equal(keys[0].Public()) {
		t.Error("two programs got different keys")
	}
	must(0, os.WriteFile(filepath.Join(dir, KeyFile), []byte("damaged"), 0o600))
	if _, err := EnsureKey(dir); err == nil || errors.Is(err, os.ErrNotExist) {
		t.Errorf("a damaged key gave %v", err)
	}
}

func TestBackoffGrowsWithJitter(t *testing.T) {
	b, seen := backoff{first: time.Second, most: 30 * time.Second}, map[time.Duration]bool{}
	for _, ceiling := range []float64{1, 2, 4, 8, 16, 30, 30, 30} {
		d := b.next()
		if seen[d] || d.Seconds() > ceiling || d.Seconds() < ceiling/2 {
			t.Errorf("paused %v under %v s", d, ceiling)
		}
		seen[d] = true
	}
}
