package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"strait/auth"
	"strait/internal/fleet/roster"
	"strait/internal/highstate"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

// Of the jobs, wideJobs are for the whole fleet, and newWideJobs of those are on the first page. The others have up to
// five minions.
const wideJobs, newWideJobs = 10, 3

// A consoleSeed fills a store as a day's work would.
type consoleSeed struct {
	minions, jobs int
	// These are set by fill.
	wideJID string
	middle  time.Time // half of the jobs are older

	t      lab.T
	rows   *store.Tenant
	random *rand.Rand
}

func (s *consoleSeed) id(i int) string { return fmt.Sprintf("web%06d.example.com", i) }

// fill reports false if the folder had a store already.
func (s *consoleSeed) fill(t lab.T, dir string) (isNew bool) {
	ctx, data := context.Background(), filepath.Join(dir, "data")
	isNew = os.Mkdir(data, 0o700) == nil
	db, err := store.Open(ctx, (&master.Config{Host: tenant.Host{DataDir: data}}).DatabasePath(), zap.NewNop())
	must(t, err)
	defer db.Close()
	must(t, db.UseKeyFile(ctx, filepath.Join(dir, "store.key")))
	s.t, s.rows, s.random = t, db.Tenant(scaleTenant), rand.New(rand.NewPCG(1, 2))
	if isNew {
		must(t, s.rows.Ensure(ctx))
		s.addMinions()
		s.addJobs()
	}
	seen := 0
	for job, err := range s.rows.Jobs(ctx, 0) {
		if must(t, err); s.wideJID == "" && job.Load.Text("tgt") == "*" {
			s.wideJID = jobs.JID(job.Serial)
		}
		if seen++; seen == s.jobs/2 {
			s.middle = time.UnixMicro(job.Serial)
			break
		}
	}
	return isNew
}

// each calls add for the numbers below n, many in each transaction.
func (s *consoleSeed) each(n int, add func(tx *store.Tx, i int) error) {
	const atOnce = 1000
	for first := 0; first < n; first += atOnce {
		must(s.t, s.rows.Update(context.Background(), func(tx *store.Tx) (err error) {
			for i := first; i < min(n, first+atOnce) && err == nil; i++ {
				err = add(tx, i)
			}
			return err
		}))
	}
}

func (s *consoleSeed) addMinions() {
	log.Printf("storing %d minions", s.minions)
	public := auth.PublicText(&tenantKey(s.t).PublicKey)
	s.each(s.minions, func(tx *store.Tx, i int) error {
		grains := siteGrains(s.id(i))
		grains.Update(value.MapOf("rack", fmt.Sprintf("r%02d", i%100), "osfinger", fmt.Sprint("Debian-", 10+i%4), "saltversion", lab.Releases[i%len(lab.Releases)]))
		return errors.Join(tx.PutMinion(s.id(i), store.Accepted, public), tx.PutGrains(store.Grains{Minion: s.id(i), Claimed: wire.Marshal(grains)}))
	})
	s.each(s.minions/100, func(tx *store.Tx, i int) error { return tx.PutMinion(fmt.Sprint("new", i), store.Pending, public) })
	s.addHighstates()
}

// addHighstates gives 95% of the minions one. One in ten of those has three failures, with messages that name the minion.
func (s *consoleSeed) addHighstates() {
	ctx := context.Background()
	members, err := roster.Load(ctx, s.rows, []byte("no key is derived"))
	must(s.t, err)
	service := &highstate.Service{Rows: s.rows, Roster: members}
	var all errgroup.Group
	all.SetLimit(500) // so that they share commits
	for i := range s.minions * 95 / 100 {
		states := value.MapOf("file_|-motd_|-/etc/motd_|-managed", value.MapOf("result", true, "changes", i%10 == 1))
		for n := 0; n < 3 && i%10 == 0; n++ {
			states.Set(fmt.Sprintf("pkg_|-package%d_|-x_|-installed", (i/10+n)%40), value.MapOf("result", false, "__sls__", "base",
				"comment", fmt.Sprintf("Problem encountered installing a package on %s: mirror%d does not have it", s.id(i), i%7)))
		}
		all.Go(func() error {
			return service.Record(ctx, members.Lookup(s.id(i)), 0, value.MapOf("fun", "state.apply", "return", states))
		})
	}
	must(s.t, all.Wait())
}

func (s *consoleSeed) addJobs() {
	log.Printf("storing %d jobs", s.jobs)
	const oldWideJobs = wideJobs - newWideJobs
	for range oldWideJobs {
		s.addWideJob()
		s.each((s.jobs-wideJobs)/oldWideJobs, s.addSmallJob)
	}
	for range newWideJobs {
		s.addWideJob()
	}
	s.each((s.jobs-wideJobs)%oldWideJobs, s.addSmallJob)
}

func (s *consoleSeed) addWideJob() {
	ids := make([]string, s.minions)
	for i := range ids {
		ids[i] = s.id(i)
	}
	var serial int64
	s.each(1, func(tx *store.Tx, _ int) (err error) {
		serial, err = s.addJob(tx, "state.apply", "*", ids)
		return err
	})
	s.each(len(ids), func(tx *store.Tx, i int) error { return s.addReturn(tx, serial, ids[i]) })
}

func (s *consoleSeed) addSmallJob(tx *store.Tx, i int) error {
	fun := []string{"test.ping", "cmd.run", "state.apply", "state.sls", "grains.items", "saltutil.find_job"}[i%6]
	if i%1000 == 0 {
		fun = "pkg.upgrade"
	}
	ids := make([]string, 1+s.random.IntN(5))
	for n := range ids {
		ids[n] = s.id(s.random.IntN(s.minions))
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	serial, err := s.addJob(tx, fun, ids[0], ids)
	for n := 0; n < len(ids) && err == nil; n++ {
		err = s.addReturn(tx, serial, ids[n])
	}
	return err
}

func (s *consoleSeed) addJob(tx *store.Tx, fun, target string, ids []string) (int64, error) {
	user := fmt.Sprint("user", s.random.IntN(20))
	load := value.MapOf("fun", fun, "arg", []any{"an argument"}, "tgt", target, "tgt_type", "glob", "user", user)
	serial, err := tx.AddJob(store.Job{Load: load}, ids, time.Time{})
	if err == nil { // as a node does before any minion can return
		_, err = tx.Move(serial, ids, store.Offline, store.Sent)
	}
	return serial, errors.Join(err, tx.Audit(store.Record{Actor: user, Action: "job.run", Subject: jobs.JID(serial), Detail: fun}))
}

// addReturn leaves 1% of the minions without one, and fails 2%.
func (s *consoleSeed) addReturn(tx *store.Tx, serial int64, id string) error {
	chance := s.random.IntN(100)
	if chance == 0 {
		return nil
	}
	_, err := tx.PutResult(serial, id, wire.Marshal(value.MapOf("id", id, "return", repeat(10, "line %d of the output\n"))), chance <= 2)
	return err
}
