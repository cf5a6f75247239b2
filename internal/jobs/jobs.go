// Package jobs carries one tenant's jobs to its minions and their returns back.
//
//	job, err := service.Start(ctx, jobs.Request{Load: load, Minions: ids, Timeout: 5 * time.Second})
//	for outcome, err := range service.Collect(ctx, job) { ... }
//
// A job is a row before it is sent, and a return is a row before it is acknowledged; all else is read back from those
// rows, so it does not matter which node a minion or an operator talks to. Resolving targets, sealing and writing are
// left to the caller.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// settleTime is how long after losing their streams minions may still be on their way back. ZeroMQ redials within 11 s.
	settleTime = 15 * time.Second
	// maxHold bounds how long a job waits for a minion that is offline, whatever its timeout.
	maxHold = time.Hour
	// firstCheck is when a job that nobody waits for is first asked after. Each wait is then as long as its age.
	firstCheck = time.Minute
	// maxOwnWeight bounds the function, the arguments and the metadata of a minion's own job.
	maxOwnWeight = 1 << 20
)

// LeftOut stands for the function or the arguments of a minion's own job, where they are too large to list.
const LeftOut = "(too large; the return has it)"

// ErrNotTarget refuses a return for a job that was meant for others.
var ErrNotTarget = errors.New("the job was not sent to this minion")

// A Service runs one tenant's jobs on one node. It is safe for concurrent use.
type Service struct {
	store   *store.Tenant
	settled atomic.Pointer[time.Time] // until when offline minions may be on their way back
	sender  sender
	calls   atomic.Int64 // that are running on this node
	drivers atomic.Int64 // of batches

	mu       sync.Mutex
	watchers map[watched][]*watcher
}

// New returns the service of a node that has been listening since started. It has a goroutine only while it has jobs
// to send, and none once ctx has ended and Wait has returned.
func New(ctx context.Context, rows *store.Tenant, started time.Time, log *zap.Logger) *Service {
	s := &Service{
		store: rows, watchers: map[watched][]*watcher{},
		sender: sender{ctx: ctx, store: rows, log: log, streams: map[string][]*subscriber{}, missed: true},
	}
	s.ExpectRedials(started)
	return s
}

// ExpectRedials makes jobs wait longer for offline minions, since some that were cut off at a time will soon redial.
func (s *Service) ExpectRedials(cut time.Time) { s.settled.Store(new(cut.Add(settleTime))) }

// Wait returns when nothing is being sent.
func (s *Service) Wait() {
	s.sender.mu.Lock() // once the context has ended, no sender starts after this
	busy := s.sender.busy
	s.sender.mu.Unlock()
	if busy {
		s.sender.running.Wait()
	}
}

// Busy reports whether a call or a batch is running, or anyone is collecting a job's returns.
func (s *Service) Busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.watchers) > 0 || s.calls.Load() > 0 || s.drivers.Load() > 0
}

// A Request asks for a job.
type Request struct {
	// Load has Salt's fields: fun, arg, tgt, tgt_type, user, and any others that the minions should get.
	Load    *value.Map
	Minions []string
	// Keys, if set, has the public key that each minion must still have. Otherwise the error is a KeysChanged.
	Keys map[string]string
	// Serial, unless zero, is from [ChosenSerial].
	Serial int64
	// Peer is the minion that asks, if it is one.
	Peer string
	// Timeout is how long to wait for a minion before asking whether it is still at work, and Gather how long to wait
	// for that answer. A minion that connects within Timeout still gets the job.
	Timeout, Gather time.Duration
	// Connecting says that one of the minions is about to have a stream, so the job is held a little longer.
	Connecting bool
	// Batch, if set, stores the job without sending it. [Service.Drive] then starts its groups.
	Batch *BatchRequest
	// Audit, if set, is stored with the job. Unless it has a subject, that is the job's jid.
	Audit *store.Record
	// Alongside, if set, runs in the transaction that stores the job. If it fails, there is no job.
	Alongside func(*store.Tx) error
}

// finish stores what goes with a job that has been added.
func (r Request) finish(tx *store.Tx, serial int64) error {
	if r.Alongside != nil {
		if err := r.Alongside(tx); err != nil {
			return err
		}
	}
	if r.Audit == nil {
		return nil
	}
	record := *r.Audit
	record.Subject = cmp.Or(record.Subject, JID(serial))
	return tx.Audit(record)
}

// A Job is one that has been stored.
type Job struct {
	store.Job
	timeout, gather time.Duration
	sent            *delivery // nil if the job is sent under its own serial
}

// JID returns Salt's name for the job with this serial: its time in UTC, to the microsecond.
func JID(serial int64) string {
	return strings.Replace(time.UnixMicro(serial).UTC().Format(jidLayout), ".", "", 1)
}

const jidLayout = "20060102150405.000000"

// Serial undoes JID. The error is store.ErrNotFound, since no job has such a name.
func Serial(jid string) (int64, error) {
	const seconds = len("20060102150405")
	if len(jid) == len(jidLayout)-1 {
		if t, err := time.Parse(jidLayout, jid[:seconds]+"."+jid[seconds:]); err == nil {
			return t.UnixMicro(), nil
		}
	}
	return 0, fmt.Errorf("job %.40q: %w", jid, store.ErrNotFound)
}

// Start stores a job. Each node then sends it to those of its minions that are connected there.
func (s *Service) Start(ctx context.Context, r Request) (Job, error) {
	return s.start(ctx, r, time.Now().Add(r.Timeout+r.Gather+firstCheck))
}

func (s *Service) start(ctx context.Context, r Request, checkAt time.Time) (_ Job, err error) {
	var keys *store.KeyCheck
	if r.Keys != nil {
		if keys, err = s.store.CheckKeys(ctx, r.Minions, r.Keys); err != nil {
			return Job{}, err
		}
	}
	holdUntil := s.holdUntil(r.Timeout, r.Gather, r.Connecting)
	job := Job{Job: store.Job{Load: r.Load, Peer: r.Peer, HoldUntil: holdUntil}, timeout: r.Timeout, gather: r.Gather}
	targets := &store.NewTargets{Minions: r.Minions}
	if r.Batch != nil {
		targets.Waiting = r.Batch.Waiting
		job.Load, job.HoldUntil, checkAt = r.Load.Copy(), neverHeld, time.Time{}
		job.Load.Set(planField, r.Batch.pack(r.Timeout, r.Gather))
	} else if r.Serial != 0 {
		job.HoldUntil, targets.Waiting = neverHeld, r.Minions
	}
	err = s.store.UpdateWithTargets(ctx, targets, func(tx *store.Tx) (err error) {
		if err := cmp.Or(checkKeys(tx, keys), checkFree(tx, r.Serial)); err != nil {
			return err
		}
		job.Serial = r.Serial
		if job.Serial, err = tx.AddJobFor(job.Job, targets, checkAt); err != nil {
			return err
		}
		if r.Batch == nil && r.Serial != 0 {
			job.sent, err = sendAsGroup(tx, job.Job, r.Minions, holdUntil)
		}
		if err := cmp.Or(err, addBatch(tx, job.Job, r.Batch)); err != nil {
			return err
		}
		return r.finish(tx, job.Serial)
	})
	return job, err
}

// holdUntil returns when a job that starts now stops waiting for minions that are offline.
func (s *Service) holdUntil(timeout, gather time.Duration, connecting bool) time.Time {
	now := time.Now()
	expected := s.settled.Load().Sub(now)
	if connecting {
		expected = settleTime
	}
	return now.Add(min(max(timeout, min(expected, timeout+gather)), maxHold))
}

// Return stores what a proven minion returned. A repeat changes nothing. A return that answers no job of ours, such as
// one from salt-call or a schedule, becomes a job of its own if mayAdd allows it. The serial is that of its job.
func (s *Service) Return(ctx context.Context, minion string, load *value.Map, mayAdd func() error) (serial int64, err error) {
	result := ResultOf(minion, load)
	failed := hasFailed(result)

	serial, err = Serial(result.Text("jid"))
	if err == nil {
		err = s.refuseCallReturn(ctx, serial, minion)
	}
	if err == nil {
		err = s.putResult(ctx, serial, minion, wire.Marshal(result), failed)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return serial, err
	}
	if err := mayAdd(); err != nil {
		return 0, err
	}
	own := store.Job{Load: ownLoad(minion, result)}
	err = s.store.Update(ctx, func(tx *store.Tx) (err error) {
		serial, err = tx.AddJob(own, []string{minion}, time.Time{})
		if err != nil {
			return err
		}
		result.Set("jid", JID(serial))
		_, err = tx.PutResult(serial, minion, wire.Marshal(result), failed)
		return err
	})
	return serial, err
}

// ownLoad makes up the job that a return would have answered. Every listing of jobs reads it, so it is kept small.
func ownLoad(minion string, result *value.Map) *value.Map {
	load := value.MapOf("fun", result.Get("fun"), "arg", result.List("fun_args"), "tgt", minion, "tgt_type", "glob", "user", "minion:"+minion)
	if metadata, ok := result.Lookup("metadata"); ok {
		load.Set("metadata", metadata)
	}
	for _, field := range []string{"fun", "arg", "metadata"} {
		if wire.Weigh(wire.Marshal(load.Get(field))) > maxOwnWeight {
			load.Set(field, LeftOut)
		}
	}
	return load
}

func (s *Service) putResult(ctx context.Context, serial int64, minion string, result wire.Packed, failed bool) error {
	if stored, err := s.store.PutResult(ctx, serial, minion, result, failed); stored || err != nil {
		return err
	}
	if _, err := s.store.Job(ctx, serial); err != nil {
		return err
	}
	_, err := s.store.Target(ctx, serial, minion)
	if errors.Is(err, store.ErrNotFound) {
		return ErrNotTarget
	}
	return err
}

// Stamp returns a time as Salt's events carry it.
func Stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000-07:00") }

// Notice tells the service of a change in the store. It never waits.
func (s *Service) Notice(c store.Change) {
	if c.Kind == store.JobAdded || c.Kind == store.GroupAdded || c.Kind == store.Everything {
		s.sender.notice(c)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Kind == store.ReturnAdded || c.Kind == store.BatchChanged {
		for _, w := range s.watchers[watched{serial: c.Serial}] {
			w.tell(c.Minion)
		}
	}
	if c.Kind == store.ReturnAdded {
		for _, w := range s.watchers[watched{c.Serial, c.Minion}] {
			w.tell(c.Minion)
		}
	}
}
