package master

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/auth"
	"strait/internal/fleet"
	"strait/internal/lab"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// Whoever claims a name on ZeroMQ is sent boxes under that minion's key, and could send one back.
func TestAJobSentBackProvesNothing(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 2)
	claim := r.claim("web01", "127.0.0.9")
	envelope := claim.payload()
	envelope.Set("version", 2)

	stranger := r.minion("web01", 2)
	stranger.dial = func() net.Conn { return r.dialFrom("127.0.0.9", "") }
	if reply := must(stranger.exchange(envelope)); reply != signInAgain {
		t.Error("a job was taken for a request")
	}
	if present := must(r.handle().Fleet.Present(t.Context())); len(present) > 0 {
		t.Fatalf("present: %v", present)
	}
	hello := stranger.dial()
	check(t, wire.NewFrames(hello, wire.Limits{}).Write(nil, envelope))
	wantClosed(t, hello)
}

func TestASignInIsSmallWhateverTheOrderOfItsFields(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.minion("web01", 3)
	m.Grains = value.MapOf("padding", strings.Repeat("x", 1<<20))
	_, _ = m.SignIn(func(load *value.Map) (*value.Map, error) {
		body, err := m.exchange(value.MapOf("load", load, "enc", "clear", "version", 3))
		reply, _ := body.(*value.Map)
		return reply, err
	})
	wantJSON(t, "the keys", r.keys("acme"), `[]`)
}

// mine_functions often has grains.items, and every minion can read the mine.
func TestCredentialsAreStoredNowhere(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	grains := value.MapOf("os", "Debian", auth.JoinGrain, "hunter2", auth.SignedGrain, []any{"hunter2"})
	m.ask("_mine", "data", value.MapOf("grains.items", grains))
	m.ask("_return", "jid", "req", "return", []any{value.MapOf("grains.items", grains)})
	m.ask("_minion_event", "tag", "app/deployed", "data", value.MapOf("grains", grains)) // as event.send with_grains
	wantJSON(t, "the mine", r.signedIn("web02", 3).ask("_mine_get", "tgt", "*", "fun", "grains.items"), `{"web01":{"os":"Debian"}}`)
	check(t, r.Close())
	if strings.Contains(lab.ReadFile(t, r.Config().DatabasePath()), "hunter2") {
		t.Error("a credential is in the database")
	}
}

// Jobs go out in order, so one that cannot be read back would hold up all that follow.
func TestNoJobIsStoredThatCannotBeReadBack(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	stream := m.subscribe()

	var deep any
	for range value.MaxDepth {
		deep = []any{deep}
	}
	if _, err := r.handle().Publisher.Start(t.Context(), publish.Call{Fun: "test.echo", Arg: []any{deep}}, []string{"web01"}); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("an argument at the limit of nesting: %v", err)
	}
	m.ask("_return", "fun_args", make([]any, 4<<20-6)) // with the load's three fields, as many values as can be read
	job := r.publish(time.Minute, "web01")
	wantJSON(t, "the next job arrives", stream.next().Text("jid") == jidOf(job), "true")
}

func TestOneMinionCannotSpoilATargetForAll(t *testing.T) {
	r := newRig(t, openTenant, nil)
	reader := r.signedIn(strings.Repeat("a", 40), 3)
	good, bad := r.signedIn("good", 3), r.signedIn("bad", 3)
	good.pillar("os", "Debian")
	bad.pillar("os", make([]any, 1_100_000))
	good.ask("_mine", "data", value.MapOf("ip", "192.0.2.1"))
	bad.ask("_mine", "data", value.MapOf("ip",
		value.MapOf(mineACL, 1, mineData, "x", "allow_tgt", `(?=a)(a+)+\1b`, "allow_tgt_type", "pcre")))

	found, err := r.handle().Mine.ForTemplates(reader.ID, 1)(t.Context(), "*", "ip", "")
	if err != nil || found.Len() != 1 {
		t.Errorf("the mine gives %v, %v", found, err)
	}
	ids, err := r.handle().Fleet.Resolve(t.Context(), must(r.handle().Fleet.Compile(fleet.Selector{Target: "os:Debian", Kind: "grain"})))
	if err != nil || !slices.Equal(ids, []string{"good"}) {
		t.Errorf("the grain target gives %v, %v", ids, err)
	}
	_, err = r.handle().Fleet.Resolve(t.Context(), must(r.handle().Fleet.Compile(fleet.Selector{Target: `(?=a)(a+)+\1b`, Kind: "pcre"})))
	if err == nil || !strings.Contains(err.Error(), reader.ID) {
		t.Errorf("the operator's own costly target gives %v", err)
	}
}

func TestAMinionsTargetHasALimit(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	m.ask("_mine", "data", value.MapOf("ip", "192.0.2.1"))
	wantJSON(t, "under it", m.ask("_mine_get", "tgt", strings.Repeat("*", 1000), "fun", "ip"), `{"web01":"192.0.2.1"}`)
	wantJSON(t, "over it", m.ask("_mine_get", "tgt", strings.Repeat("*", 1<<20+1), "fun", "ip"), `{}`)
}

func TestAFailureNeverLooksLikeAnEmptyMine(t *testing.T) {
	t.Run("too large", func(t *testing.T) {
		r := newRig(t, openTenant, nil)
		for _, id := range []string{"web01", "web02"} {
			r.signedIn(id, 3).ask("_mine", "data", value.MapOf("f", make([]byte, wire.DefaultBoxed/2)))
		}
		r.signedIn("web03", 3).wantNoAnswer("_mine_get", "tgt", "*", "fun", "f")
	})
	t.Run("a bad policy", func(t *testing.T) {
		r := newRig(t, openTenant+"policy = \"policy.yaml\"\n", map[string]string{"policy.yaml": "fiels: []\n"})
		r.signedIn("web01", 3).wantNoAnswer("_mine_get", "tgt", "web", "tgt_type", "nodegroup", "fun", "f")
	})
	t.Run("no turn to render", func(t *testing.T) {
		r := newRig(t, treesTenant, trees)
		m := r.signedIn("web01", 3)
		m.ask("_mine", "data", value.MapOf("f", 1))
		r.acme().Setup().Templates.Turn = func(context.Context) (func(), error) {
			return nil, refusal.New(refusal.Busy, "no turn came in time")
		}
		m.wantNoAnswer("_mine_get", "tgt", "mine:web01", "tgt_type", "pillar", "fun", "f")
	})
}

func TestAPanicWhileMatchingIsAnError(t *testing.T) {
	r := newRig(t, treesTenant, trees)
	r.signedIn("web01", 3)
	r.acme().Setup().Templates.Turn = func(context.Context) (func(), error) { panic("a bug") }
	if ids, err := r.handle().Fleet.Resolve(t.Context(), must(r.handle().Fleet.Compile(fleet.Selector{Target: "mine:web01", Kind: "pillar"}))); err == nil {
		t.Errorf("got %v", ids)
	}
}

// A minion takes a key named serial, at the top of an answer, for a job's.
func TestALinkNamedSerialIsNotListedAsALink(t *testing.T) {
	r := newRig(t, treesTenant, trees)
	for _, name := range []string{"serial", "other"} {
		check(t, os.Symlink("motd.txt", filepath.Join(r.dir, "salt", name)))
	}
	m := r.signedIn("web01", 3)
	lab.Eventually(t, "the links", func() bool { return len(m.ask("_file_list", "saltenv", "base").([]any)) == 3 })
	wantJSON(t, "the links", m.ask("_symlink_list", "saltenv", "base"), `{"other":"motd.txt"}`)
}

func TestTrustThatChangesDuringAPillarRequestStillRefreshesIt(t *testing.T) {
	r := newRig(t, openTenant+"trusted_grains = [\"roles\"]\ntrusted_command = [\"sh\", \"cmdb\"]\n", map[string]string{
		"cmdb": "touch asked; while [ ! -e go ]; do sleep 0.01; done; echo {}\n",
	})
	r.signedIn("web01", 3)
	// The periodic review refreshes a pillar if the trust that was noted is not the trust of now.
	service, noted := *r.handle().Trust, &notedTrust{}
	service.Sessions = noted
	var request errgroup.Group
	request.Go(func() error {
		_, err := service.TakeGrains(t.Context(), service.Roster.Lookup("web01"), nil, nil, func(*store.Tx) error { return nil })
		return err
	})
	lab.Eventually(t, "the command", func() bool {
		_, err := os.Stat(filepath.Join(r.dir, "asked"))
		return err == nil
	})
	check(t, service.Set(t.Context(), "test", "web01", value.MapOf("roles", "db")))
	r.write("go", "")
	check(t, request.Wait())
	if !service.Note("web01") {
		t.Error("the request has noted a role that its pillar lacks")
	}
}

type notedTrust struct{ digest string }

func (n *notedTrust) SwapTrust(_, digest string) (changed bool) {
	changed, n.digest = n.digest != digest, digest
	return changed
}

func TestAStateTopReadsTheMineAsItsMinion(t *testing.T) {
	r := newRig(t, treesTenant, map[string]string{
		"pillar/top.sls": "base: {}\n",
		"salt/top.sls":   "base:\n  '*': [{{ 'replica' if salt['mine.get']('db*', 'ip') else 'alone' }}]\n",
	})
	r.signedIn("db01", 3).ask("_mine", "data", value.MapOf("ip", value.MapOf(mineACL, 1, mineData, "x", "allow_tgt", "db*")))
	for id, want := range map[string]string{"db02": "replica", "web01": "alone"} {
		top := r.signedIn(id, 3).ask("_serve_file", "saltenv", "base", "path", "top.sls").(*value.Map).Text("data")
		if !strings.Contains(top, want) {
			t.Errorf("%s is served %q", id, top)
		}
	}
}
