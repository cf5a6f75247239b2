package challenge

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/fleet/roster"
)

var office = Origin{Source: netip.MustParseAddr("192.0.2.1"), NameLength: len("web001")}

// A site is a Tracker, and minions at one origin that act as stock ones do.
type site struct {
	*Tracker
	known []*roster.Member

	mu      sync.Mutex
	random  *rand.Rand
	present map[*roster.Member]bool
	wrong   int // challenges that their readers could not open
}

func newSite(size int, seed uint64) *site {
	s := &site{random: rand.New(rand.NewPCG(seed, 0)), present: map[*roster.Member]bool{}}
	for i := range size {
		s.known = append(s.known, &roster.Member{ID: fmt.Sprintf("web%03d", i)})
	}
	s.Tracker = NewTracker(func(Origin) iter.Seq[*roster.Member] {
		return func(yield func(*roster.Member) bool) {
			for _, m := range s.known {
				s.mu.Lock()
				present := s.present[m]
				s.mu.Unlock()
				if !present && !yield(m) {
					return
				}
			}
		}
	})
	return s
}

func (s *site) pause(most time.Duration) {
	s.mu.Lock()
	d := time.Duration(s.random.Int64N(int64(most)))
	s.mu.Unlock()
	time.Sleep(d)
}

type sent struct {
	to    *roster.Member
	jid   string
	again bool
}

type fake struct {
	inbox  chan sent
	result chan *roster.Member // nil if the Tracker gave up
}

func newFake() *fake { return &fake{make(chan sent, 1000), make(chan *roster.Member, 1)} }

func (f *fake) Challenge(to *roster.Member, jid string, again bool) { f.inbox <- sent{to, jid, again} }
func (f *fake) Proven(m *roster.Member)                             { f.result <- m }
func (f *fake) GiveUp()                                             { f.result <- nil }

// subscribe connects once, and reports whether the subscription lasts: it is proven, and was not asked for its name.
func (s *site) subscribe(t *testing.T, m *roster.Member, signsIn bool) bool {
	if signsIn {
		s.SignedIn(m, office)
		s.pause(100 * time.Millisecond)
	}
	f, asked := newFake(), s.ShouldAskName(office)
	if asked {
		s.Add(f, office, m)
	} else {
		s.Add(f, office, nil)
	}
	for {
		select {
		case proven := <-f.result:
			if proven != nil && proven != m {
				t.Errorf("the subscription of %s was taken for that of %s", m.ID, proven.ID)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.present[m] = proven != nil
			return proven != nil && !asked
		case c := <-f.inbox:
			s.read(m, c)
		}
	}
}

func (s *site) read(m *roster.Member, c sent) {
	if c.to == m {
		s.pause(600 * time.Millisecond)
		s.Answer(m, c.jid)
		return
	}
	s.mu.Lock()
	s.wrong++
	s.mu.Unlock()
	s.pause(100 * time.Millisecond)
	s.SignedIn(m, office)
}

// drain lets the Tracker's timer end.
func (s *site) drain(t *testing.T) {
	time.Sleep(10 * time.Minute)
	s.Tracker.mu.Lock()
	defer s.Tracker.mu.Unlock()
	if n := len(s.origins) + len(s.subscribers) + len(s.byJID); n > 0 || s.checking {
		t.Errorf("the Tracker still holds %d things", n)
	}
}

// The minions come back as after a restart of the master. Those that are asked for their names hang up after 30 seconds.
func TestMinionsThatShareAnOriginAllGetLastingSubscriptions(t *testing.T) {
	for _, c := range []struct{ size, signInEvery, mostRounds int }{
		{1, 1, 1}, {3, 1, 1}, {3, 99, 1}, {30, 1, 1}, {30, 2, 1}, {30, 99, 1}, {500, 1, 30}, {500, 2, 30}, {500, 999, 30},
	} {
		t.Run(fmt.Sprintf("%d minions, of which one in %d signs in", c.size, c.signInEvery), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, start := newSite(c.size, 1), time.Now()
				var minions sync.WaitGroup
				var failed atomic.Int32
				for i, m := range s.known {
					minions.Go(func() {
						rounds := 1
						for s.pause(11 * time.Second); !s.subscribe(t, m, (i+1)%c.signInEvery == 0); s.pause(11 * time.Second) {
							if rounds++; rounds > c.mostRounds {
								failed.Add(1)
								return
							}
							time.Sleep(30 * time.Second)
							s.mu.Lock()
							s.present[m] = false
							s.mu.Unlock()
						}
					})
				}
				minions.Wait()
				if failed.Load() > 0 {
					t.Errorf("%d minions have no lasting subscription after %d tries", failed.Load(), c.mostRounds)
				}
				t.Logf("it took %v, and %d wrong challenges", time.Since(start), s.wrong)
				s.drain(t)
			})
		})
	}
}

// After a restart, some releases sign in before they subscribe and others do not, so one can take another's sign-in.
func TestASubscriberThatIsTakenForAnotherIsSoonProven(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			s, start := newSite(4, seed), time.Now()
			var minions sync.WaitGroup
			s.SignedIn(s.known[0], office)
			for _, m := range s.known {
				minions.Go(func() {
					s.pause(3 * time.Second)
					s.subscribe(t, m, false)
				})
			}
			minions.Wait()
			if took := time.Since(start); took > 12*time.Second || slices.Contains(slices.Collect(maps.Values(s.present)), false) {
				t.Errorf("seed %d: after %v, the minions have subscriptions: %v", seed, took, slices.Collect(maps.Values(s.present)))
			}
			s.drain(t)
		})
	}
}

func TestOnlyTheChallengedMinionCanAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, f := newSite(2, 1), newFake()
		s.Add(f, office, s.known[0])
		c := <-f.inbox
		if !IsJID(c.jid) || IsJID("20260102030405000006") || IsJID("1900") {
			t.Errorf("IsJID does not tell %s from a job's", c.jid)
		}
		if s.Answer(s.known[1], c.jid) || s.Answer(s.known[0], newJID()) {
			t.Error("another minion, or another jid, was taken")
		}
		if !s.Answer(s.known[0], c.jid) || <-f.result != s.known[0] || s.Answer(s.known[0], c.jid) {
			t.Error("the answer was not taken exactly once")
		}
		s.drain(t)
	})
}

func TestASilentSubscriberIsChallengedAgainThenAskedForItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, f := newSite(2, 1), newFake()
		if s.ShouldAskName(office) {
			t.Fatal("it is asked although there are minions to guess")
		}
		s.Add(f, office, nil)
		if <-f.result != nil {
			t.Fatal("it was proven")
		}
		close(f.inbox)
		var got string
		for c := range f.inbox {
			got += fmt.Sprintln(c.to.ID, c.again)
		}
		if want := "web000 false\nweb000 true\nweb001 false\nweb001 true\n"; got != want {
			t.Errorf("it was sent:\n%swant:\n%s", got, want)
		}
		if !s.ShouldAskName(office) {
			t.Error("it is not asked when it comes back")
		}
		if s.SignedIn(s.known[1], office); s.ShouldAskName(office) {
			t.Error("a minion that has just signed in is asked too")
		}
		s.drain(t)
	})
}

func TestASubscriberFromWhereNoMinionIsKnownIsAskedForItsName(t *testing.T) {
	if !newSite(0, 1).ShouldAskName(office) {
		t.Error("it is not asked")
	}
}
