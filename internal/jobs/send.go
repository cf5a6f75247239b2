package jobs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxDelay is how long after its hold a node that had fallen behind may still send a job, to a stream that was
	// open all along. Whoever asked for it has been told by then that it was not sent.
	maxDelay   = 10 * time.Second
	retryAfter = time.Second
	// maxWelcome is how many new streams are marked as sent in one transaction. Each may be in a page of its own.
	maxWelcome = 256
)

// A Stream carries jobs to one minion. A minion may have several: salt-call subscribes beside the daemon.
type Stream interface {
	// Send queues a job behind those before it, and never waits.
	Send(*Publish)
}

// A Publish is a job on its way out, shared by all its streams.
type Publish struct{ load *value.Map }

func newPublish(job store.Job, serial int64) *Publish {
	load := job.Load.Copy()
	load.Delete(causeField)
	load.Delete(depthField)
	load.Delete(planField)
	load.Set("arg", wire.Packed(wire.Marshal(job.Load.List("arg"))))
	load.Set("jid", JID(job.Serial))
	load.Set("serial", serial)
	load.Set("ret", job.Load.Text("ret"))
	load.Set("tgt_type", "list")
	load.Set("tgt", nil)
	return &Publish{load: load}
}

// Load returns what goes in the box for one minion. The target is that minion alone: it matches again, by what it
// believes of itself, and it need not learn who else was meant.
func (p *Publish) Load(minion string) *value.Map {
	load := p.load.Copy()
	load.Set("tgt", []any{minion})
	return load
}

type subscriber struct {
	Stream
	minion string
	ready  bool  // it has had the held jobs, so newer ones may follow
	after  int64 // jobs with higher serials were stored after it was opened
}

// A heldJob may still wait for some of its minions to connect.
type heldJob struct {
	delivery
	publish *Publish
	ids     []string // sorted
	tried   []bool   // for each: this node has sent it the job, or has found that it must not
	untried int
}

func (h *heldJob) waitsFor(minion string) bool {
	i, found := slices.BinarySearch(h.ids, minion)
	return found && !h.tried[i]
}

func (h *heldJob) markTried(minion string) {
	if i, found := slices.BinarySearch(h.ids, minion); found && !h.tried[i] {
		h.tried[i] = true
		h.untried--
	}
}

// The sender gives each stream its jobs in the order of their serials, because a minion drops one that is lower than
// its last. That is why a single goroutine does all the sending. It marks a job as sent first: after a crash in
// between, the job is lost, and not run twice.
type sender struct {
	ctx     context.Context
	store   *store.Tenant
	log     *zap.Logger
	running sync.WaitGroup

	mu      sync.Mutex
	streams map[string][]*subscriber
	fresh   []*subscriber // not yet ready
	due     []int64       // serials
	missed  bool          // there may be jobs that due never had
	busy    bool

	// These belong to run.
	held []*heldJob
	last int64
}

// Subscribe sends a minion's jobs to stream, starting with any that are held for it, until cancel is called.
func (s *Service) Subscribe(minion string, stream Stream) (cancel func()) {
	d, sub := &s.sender, &subscriber{Stream: stream, minion: minion}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.streams[minion], d.fresh = append(d.streams[minion], sub), append(d.fresh, sub)
	d.wake()
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.streams[minion] = slices.DeleteFunc(d.streams[minion], func(other *subscriber) bool { return other == sub })
		if len(d.streams[minion]) == 0 {
			delete(d.streams, minion)
		}
	}
}

func (d *sender) notice(c store.Change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.Kind == store.Everything {
		d.missed = true
	} else {
		d.due = append(d.due, c.Serial)
	}
	d.wake()
}

func (d *sender) wake() {
	if !d.busy && d.ctx.Err() == nil {
		d.busy = true
		d.running.Go(d.run)
	}
}

func (d *sender) run() {
	for {
		d.mu.Lock()
		fresh, due, missed := d.fresh, d.due, d.missed
		d.fresh, d.due, d.missed = nil, nil, false
		d.busy = d.ctx.Err() == nil && (len(fresh) > 0 || len(due) > 0 || missed)
		busy := d.busy
		d.mu.Unlock()
		if !busy {
			return
		}
		d.held = slices.DeleteFunc(d.held, func(job *heldJob) bool {
			return job.untried == 0 || time.Now().After(job.holdUntil)
		})
		if missed && len(d.held) > 0 {
			d.persist(d.dropReleased)
		}
		d.persist(func() error { return d.welcome(fresh) })
		if missed {
			d.persist(d.catchUp)
		}
		for _, serial := range due {
			d.persist(func() error { return d.sendNew(serial) })
		}
	}
}

// persist tries a step until it works. Skipping one would break the order.
func (d *sender) persist(step func() error) {
	for tries := 0; d.ctx.Err() == nil; tries++ {
		err := step()
		if err == nil || errors.Is(err, store.ErrNotFound) {
			return
		}
		if tries == 0 && d.ctx.Err() == nil {
			d.log.Error("cannot send jobs until the store is back", zap.Error(err))
		}
		select {
		case <-time.After(retryAfter):
		case <-d.ctx.Done():
		}
	}
}

// dropReleased forgets the jobs that the store no longer holds. After a restore, it cannot tell who has run them.
func (d *sender) dropReleased() error {
	stored, err := heldDeliveries(d.ctx, d.store.View, time.Now())
	if err == nil {
		d.held = slices.DeleteFunc(d.held, func(held *heldJob) bool {
			return !slices.ContainsFunc(stored, func(other delivery) bool { return other.serial == held.serial })
		})
	}
	return err
}

// welcome gives new streams the jobs that are held for them.
func (d *sender) welcome(fresh []*subscriber) error {
	if len(fresh) == 0 {
		return nil
	}
	last, err := d.store.LastSerial(d.ctx)
	if err != nil {
		return err
	}
	for _, sub := range fresh {
		sub.after = last
	}
	for _, job := range d.held {
		var waiting []*subscriber
		d.mu.Lock()
		for _, sub := range fresh {
			if job.waitsFor(sub.minion) && slices.Contains(d.streams[sub.minion], sub) {
				waiting = append(waiting, sub)
			}
		}
		d.mu.Unlock()
		slices.SortStableFunc(waiting, func(a, b *subscriber) int { return strings.Compare(a.minion, b.minion) })
		for len(waiting) > 0 {
			n := min(len(waiting), maxWelcome)
			for n < len(waiting) && waiting[n].minion == waiting[n-1].minion { // a minion's streams get a job together
				n++
			}
			if err := d.send(job, waiting[:n]); err != nil {
				return err
			}
			waiting = waiting[n:]
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, sub := range fresh {
		sub.ready = true
	}
	return nil
}

// catchUp takes up the jobs from before this node was listening, or that it was not told of.
func (d *sender) catchUp() error {
	stored, err := heldDeliveries(d.ctx, d.store.View, time.Now().Add(-maxDelay))
	for _, next := range stored {
		if err == nil && next.serial > d.last {
			err = d.offer(next)
		}
	}
	return err
}

func (d *sender) sendNew(serial int64) error {
	if serial <= d.last {
		return nil
	}
	next, err := readDelivery(d.ctx, d.store.View, serial)
	if err != nil || time.Since(next.holdUntil) > maxDelay {
		return err
	}
	return d.offer(next)
}

// offer sends a job to the streams that are ready, and holds it for the minions that have none.
func (d *sender) offer(next delivery) (err error) {
	if next.job.Load, err = d.store.WholeLoad(d.ctx, next.job); err != nil {
		return err
	}
	ids, err := next.sortedMinions(d.ctx, d.store.View)
	if err != nil {
		return err
	}
	held := &heldJob{delivery: next, publish: newPublish(next.job, next.serial), ids: ids, tried: make([]bool, len(ids)), untried: len(ids)}
	for some := range slices.Chunk(ids, store.MaxMove) {
		d.persist(func() error { return d.send(held, d.readyStreams(some)) }) // since those before must not get it again
	}
	if d.last = next.serial; held.untried > 0 {
		d.held = append(d.held, held)
	}
	return nil
}

func (d *sender) readyStreams(minions []string) (ready []*subscriber) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, minion := range minions {
		for _, sub := range d.streams[minion] {
			if sub.ready {
				ready = append(ready, sub)
			}
		}
	}
	return ready
}

// send marks a job as sent, and sends it. A stream that is older than the job gets it unless the minion has returned,
// since another node may have marked it for the same minion's salt-call. A younger one gets it only if nobody has sent
// it: the minion may have run it under another node, restarted, and forgotten.
func (d *sender) send(held *heldJob, to []*subscriber) error {
	if time.Now().After(held.holdUntil) {
		to = slices.DeleteFunc(slices.Clone(to), func(sub *subscriber) bool { return sub.after >= held.serial })
	}
	if len(to) == 0 {
		return nil
	}
	minions := make([]string, len(to))
	for i, sub := range to {
		minions[i] = sub.minion
	}
	before, err := d.store.Move(d.ctx, held.job.Serial, minions, store.Offline, store.Sent)
	if err != nil {
		return err
	}
	for _, sub := range to {
		held.markTried(sub.minion)
		i, found := slices.BinarySearchFunc(before, sub.minion, func(t store.Target, id string) int { return strings.Compare(t.Minion, id) })
		if found && (before[i].State == store.Offline || before[i].State != store.Returned && sub.after < held.serial) {
			sub.Send(held.publish)
		}
	}
	return nil
}
