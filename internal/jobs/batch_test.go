package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// workTime is how long each minion of a batchSite takes.
const workTime = 2 * time.Second

// A batchSite is two nodes that follow the store, with the minions m0 to m5 connected to the second.
type batchSite struct {
	*twoNodes
	ids     []string
	failing string
	tasks   sync.WaitGroup

	mu           sync.Mutex
	runs         map[string][]string // the jids that each minion got
	last         map[string]int64
	atWork, most int
}

func inBatchSite(t *testing.T, test func(*batchSite)) {
	synctest.Test(t, func(t *testing.T) {
		s := &batchSite{twoNodes: newTwoNodes(t), runs: map[string][]string{}, last: map[string]int64{}}
		t.Cleanup(s.tasks.Wait)
		s.check(s.db.Follow(t.Context(), func(_ context.Context, changes []store.Change) error {
			for _, change := range changes {
				for one := range change.Each() {
					s.a.Notice(one)
					s.b.Notice(one)
				}
			}
			return nil
		}))
		for i := range 6 {
			s.ids = append(s.ids, fmt.Sprint("m", i))
			s.b.Subscribe(s.ids[i], batchMinion{s, s.ids[i]})
		}
		test(s)
	})
}

func (s *batchSite) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

type batchMinion struct {
	*batchSite
	id string
}

func (m batchMinion) Send(p *Publish) {
	load := p.Load(m.id)
	m.mu.Lock()
	defer m.mu.Unlock()
	if load.Int("serial") <= m.last[m.id] || load.Has(planField) {
		m.t.Errorf("%s got %s after the serial %d", m.id, value.Repr(load), m.last[m.id])
	}
	if m.last[m.id] = load.Int("serial"); load.Text("fun") != "state.apply" {
		return
	}
	m.runs[m.id], m.atWork = append(m.runs[m.id], load.Text("jid")), m.atWork+1
	m.most = max(m.most, m.atWork)
	m.tasks.Go(func() {
		time.Sleep(workTime)
		m.mu.Lock()
		m.atWork--
		m.mu.Unlock()
		result := value.MapOf("jid", load.Get("jid"), "return", true, "retcode", int64(0))
		if m.id == m.failing {
			result.Set("retcode", int64(2))
		}
		_, _ = m.b.Return(m.t.Context(), m.id, result, nil) // it fails once the test is over
	})
}

func (s *batchSite) request(plan Plan) Request {
	return Request{
		Load: value.MapOf("fun", "state.apply"), Minions: append(slices.Clone(s.ids), "silent"), Timeout: 5 * time.Second, Gather: 5 * time.Second,
		Batch: &BatchRequest{Plan: plan, Waiting: s.ids, Starter: value.MapOf("name", "ann")},
	}
}

func (s *batchSite) startBatch(plan Plan) int64 {
	job, err := s.a.Start(s.t.Context(), s.request(plan))
	s.check(err)
	return job.Serial
}

func allowAll(context.Context, *value.Map, *value.Map, []string) error { return nil }

func (s *batchSite) drive(ctx context.Context, node *Service, serial int64, check Check) {
	s.tasks.Go(func() {
		if err := node.Drive(ctx, serial, check); err != nil && s.t.Context().Err() == nil {
			s.t.Error(err)
		}
	})
}

// wantWatched watches a batch to its end on the second node.
func (s *batchSite) wantWatched(serial int64, want string) {
	s.t.Helper()
	var got []string
	for news, err := range s.b.WatchBatch(s.t.Context(), serial) {
		switch {
		case err != nil:
			got = append(got, err.Error())
		case news.Group != nil:
			got = append(got, "start "+strings.Join(news.Group, " "))
		default:
			got = append(got, news.Minion+" "+string(news.State))
		}
	}
	if text := strings.Join(got, ", "); text != want {
		s.t.Errorf("the watcher saw\n%s, want\n%s", text, want)
	}
}

// wantRan checks that each of the first n minions has got the batch once, under its one jid, and no other has.
func (s *batchSite) wantRan(serial int64, n, atOnce int) {
	s.t.Helper()
	time.Sleep(time.Minute)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, id := range s.ids {
		if want := []string{JID(serial)}[:min(1, max(0, n-i))]; !slices.Equal(s.runs[id], want) {
			s.t.Errorf("%s ran %v, want %v", id, s.runs[id], want)
		}
	}
	if batch, err := s.a.store.Batch(s.t.Context(), serial); err != nil || !batch.Ended() || s.most != atOnce {
		s.t.Errorf("the batch is %+v, %v, with %d minions at once; want it ended, with %d", batch, err, s.most, atOnce)
	}
}

const inPairs = "silent offline, start m0 m1, m0 returned, m1 returned, start m2 m3, m2 returned, m3 returned, start m4 m5, m4 returned, m5 returned"

func TestABatchIsOneJobThatOtherJobsMayPass(t *testing.T) {
	inBatchSite(t, func(s *batchSite) {
		began, serial := time.Now(), s.startBatch(Plan{Size: 2, Wait: time.Minute})
		s.drive(s.t.Context(), s.a, serial, allowAll)
		time.Sleep(time.Second)
		_, err := s.a.Start(s.t.Context(), Request{Load: value.MapOf("fun", "test.ping"), Minions: s.ids, Timeout: time.Second})
		s.check(err)
		for _, err := range s.a.WatchBatch(s.t.Context(), serial) {
			s.check(err)
			s.check(s.a.store.PruneJobs(s.t.Context(), time.UnixMicro(serial).Add(time.Second)))
			if time.Since(began) > 2*time.Minute {
				break
			}
		}
		if took := time.Since(began); took < 2*(time.Minute+workTime) {
			s.t.Errorf("the last group started after %v", took)
		}
		s.wantRan(serial, 6, 2)
		s.wantWatched(serial, inPairs)
		s.check(s.a.store.PruneJobs(s.t.Context(), time.Now()))
		if _, err := s.a.store.Batch(s.t.Context(), serial); !errors.Is(err, store.ErrNotFound) {
			s.t.Errorf("the batch outlives its job: %v", err)
		}
	})
}

func TestADriverThatWasThoughtDeadStartsNothing(t *testing.T) {
	inBatchSite(t, func(s *batchSite) {
		serial, thaw := s.startBatch(Plan{Size: 2}), make(chan struct{})
		s.drive(s.t.Context(), s.a, serial, func(_ context.Context, _, _ *value.Map, group []string) error {
			if group[0] == "m2" {
				<-thaw
			}
			return nil
		})
		time.Sleep(leaseTime - time.Second)
		s.check(s.b.Drive(s.t.Context(), serial, func(context.Context, *value.Map, *value.Map, []string) error {
			return errors.New("a second driver took a lease that was held")
		}))
		time.Sleep(2 * time.Second)
		s.drive(s.t.Context(), s.b, serial, allowAll)
		time.Sleep(workTime / 2)
		close(thaw)
		s.wantRan(serial, 6, 2)
	})
}

func TestANodeThatStopsHandsItsBatchOverAtOnce(t *testing.T) {
	inBatchSite(t, func(s *batchSite) {
		serial := s.startBatch(Plan{Size: 2})
		ctx, stop := context.WithTimeout(s.t.Context(), workTime*3/2)
		defer stop()
		s.check(s.a.Drive(ctx, serial, allowAll))
		s.drive(s.t.Context(), s.b, serial, allowAll)
		s.wantRan(serial, 6, 2)
	})
}

func TestAGroupThatWasNeverSentGetsAnotherTurn(t *testing.T) {
	inBatchSite(t, func(s *batchSite) {
		serial := s.startBatch(Plan{Size: 2})
		s.check(s.a.store.Update(s.t.Context(), func(tx *store.Tx) error {
			_, err := tx.AddGroup(serial, s.ids[:2], time.Now().Add(-2*maxDelay))
			return err
		}))
		s.drive(s.t.Context(), s.b, serial, allowAll)
		s.wantRan(serial, 6, 2)
	})
}

func TestABatchHalts(t *testing.T) {
	const first = "silent offline, start m0, m0 returned, start m1, m1 returned"
	const cut = first + ", the batch did not reach all its minions: "
	refuseThird := func(_ context.Context, starter, _ *value.Map, group []string) error {
		if group[0] == "m2" {
			return refusal.New(refusal.NotAllowed, "%s may not", starter.Text("name"))
		}
		return nil
	}
	t.Run("when it is stopped on another node", func(t *testing.T) {
		inBatchSite(t, func(s *batchSite) {
			serial := s.startBatch(Plan{Size: 1})
			s.drive(s.t.Context(), s.a, serial, allowAll)
			time.Sleep(workTime * 3 / 2)
			s.check(s.b.StopBatch(s.t.Context(), serial, "bob"))
			if err := s.b.StopBatch(s.t.Context(), serial, "bob"); !errors.Is(err, ErrEnded) {
				s.t.Errorf("a second stop gives %v", err)
			}
			s.wantWatched(serial, cut+"it was stopped by bob")
			s.wantRan(serial, 2, 1)
		})
	})
	t.Run("at a failure under failhard", func(t *testing.T) {
		inBatchSite(t, func(s *batchSite) {
			s.failing = "m1"
			serial := s.startBatch(Plan{Size: 1, FailHard: true})
			s.drive(s.t.Context(), s.a, serial, allowAll)
			s.wantWatched(serial, first)
			s.wantRan(serial, 2, 1)
		})
	})
	t.Run("when a group is refused", func(t *testing.T) {
		inBatchSite(t, func(s *batchSite) {
			serial := s.startBatch(Plan{Size: 1})
			s.drive(s.t.Context(), s.a, serial, refuseThird)
			s.wantWatched(serial, cut+"ann may not")
			s.wantRan(serial, 2, 1)
		})
	})
	t.Run("after an hour with no node", func(t *testing.T) {
		inBatchSite(t, func(s *batchSite) {
			serial := s.startBatch(Plan{Size: 1})
			time.Sleep(maxInterruption + time.Second)
			s.drive(s.t.Context(), s.a, serial, allowAll)
			s.wantRan(serial, 0, 0)
		})
	})
}

func TestOnlySoManyBatchesRun(t *testing.T) {
	inBatchSite(t, func(s *batchSite) {
		var serial int64
		for range maxBatches {
			serial = s.startBatch(Plan{Size: 1})
		}
		if _, err := s.a.Start(s.t.Context(), s.request(Plan{Size: 1})); !refusal.Is(err, refusal.TooFast) {
			s.t.Errorf("one batch too many gives %v", err)
		}
		s.check(s.a.StopBatch(s.t.Context(), serial, "ann"))
		s.startBatch(Plan{Size: 1})
	})
}
