package master

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/trust"
	"strait/internal/value"
	"strait/internal/wire"
)

func jidOf(job jobs.Job) string { return jobs.JID(job.Serial) }

func (r *rig) collect(job jobs.Job) *value.Map {
	found := map[string]any{}
	for outcome, err := range r.handle().Jobs.Collect(r.t.Context(), job) {
		check(r.t, err)
		if found[outcome.Minion] = string(outcome.State); outcome.Result != nil {
			found[outcome.Minion] = outcome.Result.Get("return")
		}
	}
	sorted := &value.Map{}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		sorted.Set(id, found[id])
	}
	return sorted
}

func TestTargetsAreResolvedOnTheMaster(t *testing.T) {
	r := newRig(t, treesTenant+"nodegroups = { front = \"web* and G@os:Debian\" }\n", trees)
	r.signedIn("web01", 3).pillar("os", "Debian", "ipv4", []string{"192.0.2.1"})
	r.signedIn("web02", 3).pillar("os", "Fedora", "a:b", "c")
	r.signedIn("db01", 3)
	r.signedIn("web03", 3)
	r.changeKey(enrol.Reject, "web03", store.Accepted)
	for _, c := range [][3]string{
		{"glob", "web*", `["web01","web02"]`},
		{"list", "web02,web03,db01,nobody", `["db01","web02"]`},
		{"pcre", `\w+01`, `["db01","web01"]`},
		{"grain", "os:deb*", `["web01"]`},
		{"grain", "id:db01", `["db01"]`},
		{"ipcidr", "192.0.2.0/24", `["web01"]`},
		{"pillar", "mine:web02", `["web02"]`},
		{"nodegroup", "front", `["web01"]`},
		{"compound", "not G@os:Debian", `["db01","web02"]`},
	} {
		wantJSON(t, c[0]+" "+c[1], r.resolve(c[0], c[1]), c[2])
	}
	if _, err := r.handle().Fleet.Compile(fleet.Selector{Target: "(", Kind: "pcre"}); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("a bad target: %v", err)
	}
}

func TestAGrainTargetFindsItsMinionsInALargeFleet(t *testing.T) {
	r := newRig(t, openTenant, nil)
	var want []string
	check(t, r.acme().Rows().Update(t.Context(), func(tx *store.Tx) (err error) {
		for i := range 2*trust.MaxCommands*claimsAtOnce + 9 {
			id := fmt.Sprintf("m%04d", i)
			if i%7 == 0 {
				want = append(want, id)
			}
			err = errors.Join(err, tx.PutMinion(id, store.Accepted, "key"),
				tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(value.MapOf("rack", i%7))}))
		}
		return err
	}))
	if got := r.resolve("grain", "rack:0"); !slices.Equal(got, want) {
		t.Errorf("got %d minions, want %d", len(got), len(want))
	}
}

// CVE-2017-7893, CVE-2022-22936.
func TestJobsReachEveryStreamOfTheirMinionsInOrder(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m, other := r.signedIn("web01", 2), r.signedIn("web02", 3)
	streams, bystander := []*subscription{m.subscribe(), m.subscribe()}, other.subscribe()
	var senders sync.WaitGroup
	for range 50 {
		senders.Go(func() { r.publish(time.Minute, "web01") })
	}
	senders.Wait()
	for _, s := range streams {
		last := int64(0)
		for range 50 {
			load := s.next()
			if load.Int("serial") <= last || string(value.JSON(load.Get("tgt"))) != `["web01"]` {
				t.Fatalf("after serial %d came %v", last, load)
			}
			last = load.Int("serial")
		}
	}
	job := r.publish(time.Minute, "web01", "web02")
	payload := bystander.payload()
	if _, err := m.session.Keys.AES.Open("", payload.Bytes("load")); err == nil {
		t.Error("one minion can open another's job")
	}
	load := must(wire.UnmarshalMap(must(other.session.Keys.AES.Open("", payload.Bytes("load")))))
	if load.Text("jid") != jidOf(job) {
		t.Errorf("the bystander's first job is %v", load)
	}
}

func TestAJobEndsAsReturnedOfflineOrLost(t *testing.T) {
	r := newRig(t, openTenant, nil)
	quick, slow := r.signedIn("quick", 3), r.signedIn("slow", 2)
	quickStream, slowStream := quick.subscribe(), slow.subscribe()
	r.signedIn("deaf", 3).subscribe()
	r.signedIn("away", 3)
	job := r.publish(time.Second, "quick", "slow", "deaf", "away")
	outcomes := make(chan *value.Map)
	go func() { outcomes <- r.collect(job) }()

	quick.ask("_return", "jid", quickStream.next().Get("jid"), "return", "first")
	quick.ask("_return", "jid", jidOf(job), "return", "a repeat")
	slowStream.next()
	for range 2 { // it is asked again for as long as it says that it is at work
		probe := slowStream.next()
		wantJSON(t, "the question", []any{probe.Get("fun"), probe.Get("arg")}, `["saltutil.find_job",["`+jidOf(job)+`"]]`)
		slow.ask("_return", "jid", probe.Get("jid"), "return", value.MapOf("jid", jidOf(job)))
	}
	slow.ask("_return", "jid", jidOf(job), "return", "at last")
	wantJSON(t, "the outcomes", <-outcomes, `{"away":"offline","deaf":"lost","quick":"first","slow":"at last"}`)
}

func TestAJobIsHeldThroughAReconnectAndSentOnce(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	held := r.publish(time.Minute, "web01")
	r.restart()
	first := m.subscribe()
	wantJSON(t, "the held job", first.next().Text("jid") == jidOf(held), "true")
	wantJSON(t, "its state", r.states(held), `{"web01":"sent"}`)

	r.restart()
	second := m.subscribe()
	next := r.publish(time.Minute, "web01")
	if got := second.next().Text("jid"); got != jidOf(next) {
		t.Errorf("a restarted minion was sent %s, and the held job is %s", got, jidOf(held))
	}
}

func TestAJobThatCameTooEarlyIsRepeatedOnTheSameStream(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	first := m.subscribe()
	done, dropped := r.publish(time.Minute, "web01"), r.publish(time.Minute, "web01")
	m.ask("_return", "jid", first.next().Get("jid"))
	first.next()
	restarted := m.subscribe() // it would not know a job that it has run
	m.ask("_minion_event", "tag", events.StartTag("web01"))
	if got := first.next().Text("jid"); got != jidOf(dropped) {
		t.Errorf("got %s again; %s has returned, and %s has not", got, jidOf(done), jidOf(dropped))
	}
	m.ask("_minion_event", "tag", events.StartTag("web01"))
	next := r.publish(time.Minute, "web01")
	if first.next().Text("jid") != jidOf(next) || restarted.next().Text("jid") != jidOf(next) {
		t.Error("a job was repeated twice, or on another stream")
	}
}

func TestAJobWaitsLongerForMinionsThatAreRedialling(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 3)
	service, call := r.handle().Jobs, publish.Call{Fun: "test.ping", Timeout: time.Second, Gather: time.Minute}
	for ago, hold := range map[time.Duration]time.Duration{time.Hour: time.Second, 0: 15 * time.Second} {
		cut := time.Now()
		service.ExpectRedials(cut.Add(-ago))
		job := must(r.handle().Publisher.Start(t.Context(), call, []string{"web01"}))
		if got := job.HoldUntil.Sub(cut); got < hold || got > hold+time.Since(cut) {
			t.Errorf("%v after a cut, the job is held for %v", ago, got)
		}
	}
}

func TestReturns(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m, outsider := r.signedIn("web01", 3), r.signedIn("web02", 3)
	job := r.publish(time.Minute, "web01")
	wantJSON(t, "from a minion that was not asked", outsider.ask("_return", "jid", jidOf(job), "resource_id", "web01"), "false")
	m.ask("_return", "jid", jidOf(job), "return", value.MapOf("os", "Debian", auth.JoinGrain, "secret"), "resource_id", "web02")
	outsider.ask("_return", "jid", "req", "fun", "test.echo", "return", "from salt-call")
	r.restart()

	var got []any
	for stored, err := range r.acme().Rows().Jobs(t.Context(), math.MaxInt64) {
		check(t, err)
		got = append(got, stored.Load.Get("fun"), r.collect(jobs.Job{Job: stored}))
	}
	wantJSON(t, "the jobs", got, `["test.echo",{"web02":"from salt-call"},"test.ping",{"web01":{"os":"Debian"}}]`)
}

func TestOldJobsGo(t *testing.T) {
	r := newRig(t, openTenant+"keep_jobs_seconds = 1\n", nil)
	r.signedIn("web01", 3)
	job := r.publish(time.Minute, "web01")
	lab.Eventually(t, "the job to go", func() bool {
		_, err := r.acme().Rows().Job(t.Context(), job.Serial)
		return errors.Is(err, store.ErrNotFound)
	})
	if age := time.Since(time.UnixMicro(job.Serial)); age < time.Second {
		t.Errorf("it went after %v", age)
	}
}

func TestAnIdleStreamGetsHeartbeats(t *testing.T) {
	r := newRig(t, "heartbeat = \"100ms\"\n"+openTenant, nil)
	s := r.signedIn("web01", 3).subscribe()
	beats := make([]byte, 9)
	must(io.ReadFull(s, beats))
	if string(beats) != "\x83\xa3pad\xc4\xff\x00\x00" {
		t.Errorf("got %q", beats)
	}
}

func TestAMinionIsToldWhenItsKeysChange(t *testing.T) {
	r := newRig(t, "heartbeat = \"100ms\"\n"+openTenant+"publish_session = 0\n", nil)
	m := r.signedIn("web01", 3)
	s := m.subscribe()
	check(t, r.Reload(must(r.load("heartbeat = \"100ms\"\n"+openTenant+"publish_session = \"3650d\"\n"))))
	box := s.payload().Bytes("load")
	if _, err := m.session.Keys.AES.Open("", box); err == nil {
		t.Fatal("the old key opens it")
	}
	wantJSON(t, "a request under the old key", m.ask("_master_tops"), `"bad load"`)
	check(t, m.signIn())
	wantJSON(t, "what there is to run", must(wire.Unmarshal(must(m.session.Keys.AES.Open("", box)))), "{}")
}

func TestPublishesAreSignedForThoseWhoAsk(t *testing.T) {
	r := newRig(t, openTenant+"sign_pub_messages = \"strict*\"\n", nil)
	strict, lax := r.signedIn("strict", 3).subscribe(), r.signedIn("lax", 3).subscribe()
	r.publish(time.Minute, "strict", "lax")
	if p := strict.payload(); !auth.Suite(0).Verify(&rsaKeys()[0].PublicKey, p.Bytes("load"), p.Bytes("sig")) || lax.payload().Has("sig") {
		t.Error("the wrong job is signed")
	}
}

func TestAMinionThatDoesNotReadIsDropped(t *testing.T) {
	r := newRig(t, openTenant, nil)
	deaf, reader := r.signedIn("deaf", 3).subscribe(), r.signedIn("reader", 3).subscribe()
	large := publish.Call{Fun: "test.echo", Arg: []any{make([]byte, 16<<20)}, Timeout: time.Minute}
	must(r.handle().Publisher.Start(t.Context(), large, []string{"deaf"}))
	r.publish(time.Minute, "deaf", "reader")
	wantJSON(t, "the neighbour's job", reader.next().Get("fun"), `"test.ping"`)

	for _, st := range r.handle().Fleet.Sessions.StreamsOf("deaf") {
		for range maxBacklog + 1 {
			st.(jobs.Stream).Send(&jobs.Publish{})
		}
	}
	r.refused(refusal.NotReading)
	wantClosed(t, deaf)
}

func TestStrangersCannotTakeAMinionsPlaces(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	m.ask("_master_tops")
	var own []*subscription
	for range 3 {
		own = append(own, m.subscribe())
		for range fleet.MaxUnknownStreams {
			r.awaitStream("web01", m.hello(r.dialFrom("127.0.0.9", ""))) // as if replayed
		}
	}
	if n := len(r.handle().Fleet.StreamsAbout("web01")); n != 3+fleet.MaxUnknownStreams {
		t.Errorf("the minion has %d streams", n)
	}
	r.publish(time.Minute, "web01")
	for _, s := range own {
		wantJSON(t, "the job", s.next().Get("fun"), `"test.ping"`)
	}
}

func TestLeakedRequestConnectionsAreClosed(t *testing.T) {
	r := newRig(t, openTenant+"max_streams_per_minion = 3\n", nil)
	m := r.signedIn("web01", 2)
	var conns []net.Conn
	for range 4 {
		m.frames = nil
		m.ask("_master_tops")
		conns = append(conns, m.conn)
	}
	wantClosed(t, conns[1])
	m.frames = wire.NewFrames(conns[0], wire.Limits{})
	wantJSON(t, "the daemon's own connection", m.ask("_master_tops"), "{}")
}
