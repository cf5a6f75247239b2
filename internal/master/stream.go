package master

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"strait/internal/jobs"
	"strait/internal/master/roster"
	"strait/internal/spare"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxBacklog is how many jobs a stream may be behind before it is dropped.
	maxBacklog = 4096
	// maxChatter is how much a subscriber may send after it has subscribed. ZeroMQ sends a topic or two.
	maxChatter = 16 << 10
)

// A stream is a subscription: a connection that carries jobs to one minion, each in a box under that minion's key.
type stream struct {
	tenant *live
	conn   *conn
	minion *roster.Member
	proven bool
	old    bool // its hello had envelope version 2
	since  time.Time

	witness atomic.Int64 // the serial of the last job that went to its minion by no other stream
	vouched atomic.Bool  // the minion has answered such a job

	mu      sync.Mutex
	backlog []*jobs.Publish
	early   []*jobs.Publish // sent while the minion may not yet have been listening
	settled bool            // it has said that it is, or has had time to
	beat    bool            // a heartbeat is due
	writing bool
	written time.Time
	dropped error

	epoch   int64 // of the last key that was used; it belongs to write
	chatter int   // bytes; it belongs to awaitEnd
}

// subscribe makes a stream of a connection whose first message was a subscription.
func (t *live) subscribe(c *conn, hello wire.Message) error {
	now := time.Now()
	st := &stream{tenant: t, conn: c, proven: hello.Envelope != nil, since: now, written: now}
	st.old = st.proven && hello.Envelope.Int("version") < 3
	if err := st.identify(hello); err != nil {
		return err
	}
	c.reserved.release()
	c.server.conns.markProven(c)
	st.epoch = st.minion.Epoch(t.clock())
	if err := t.seats.add(st, &t.Config().TenantLimits); err != nil {
		return err
	}
	c.atEnd(func() { t.seats.remove(st) })
	if !st.proven {
		t.guesses.saw(c, st.minion.ID, true)
		c.atEnd(func() { t.guesses.ended(st) })
	}
	if !t.seats.knowsTrust(st.minion.ID) {
		t.noteTrust(st.minion.ID)
	}
	c.atEnd(t.jobs.Subscribe(st.minion.ID, st))
	c.next = st.awaitEnd
	return c.next()
}

// awaitEnd reads past whatever the subscriber says, to learn when it has gone.
func (st *stream) awaitEnd() error {
	c, scrap := st.conn, make([]byte, 64)
	for err := error(nil); err == nil && st.chatter < maxChatter; {
		err = c.await(func() error {
			n, err := c.Read(scrap)
			st.chatter += n
			return err
		})
		if errors.Is(err, errParked) {
			return err
		}
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	c.member = st.minion // for the log
	return st.dropped
}

func (st *stream) identify(hello wire.Message) error {
	t, c := st.tenant, st.conn
	if !st.proven {
		if st.minion = t.roster.Lookup(hello.Claim); !st.minion.Accepted() {
			return refuse(unknownKey, "a ZeroMQ subscriber calls itself %q, which is no accepted minion", hello.Claim)
		}
		return nil
	}
	var packed []byte
	if st.minion, packed, _ = t.identify(c, hello.Envelope.Bytes("load"), st.old); st.minion == nil {
		return refuse(unknownKey, "the hello is under no key of this tenant's")
	}
	if int64(len(packed)) > int64(c.limits.MaxClearFrame) {
		return refuse(tooLarge, "a hello is larger than max_clear_frame, %v", c.limits.MaxClearFrame)
	}
	// Jobs are under the same key, and anyone who claims the name on ZeroMQ is sent some. Those have no id.
	if load, _ := wire.UnmarshalLoad(packed); !load.Has("id") {
		return refuse(badFrame, "a box of %s's came as a hello, and holds none", st.minion.ID)
	}
	ctx, cancel := context.WithTimeout(t.ctx, requestPatience)
	defer cancel()
	if err := t.takeCertificate(ctx, c, st.minion); err != nil {
		t.warn("certificate", "cannot take a minion's certificate", err)
	}
	return nil
}

// Send implements jobs.Stream.
func (st *stream) Send(job *jobs.Publish) {
	st.mu.Lock()
	full := len(st.backlog) >= maxBacklog
	if !full {
		st.backlog = append(st.backlog, job)
		st.wake()
	}
	st.mu.Unlock()
	if full {
		st.drop(refuse(notReading, "the minion is %d jobs behind", maxBacklog))
	}
}

// beatIfIdle has a heartbeat sent, unless something was written since a time.
func (st *stream) beatIfIdle(since time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if time.Since(st.since) > settleTime {
		st.early, st.settled = nil, true
	}
	if st.written.Before(since) {
		st.beat = true
		st.wake()
	}
}

func (st *stream) wake() {
	if !st.writing && st.dropped == nil {
		st.writing = true
		st.tenant.couriers.add(st)
	}
}

func (st *stream) drop(why error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.dropped == nil {
		st.dropped, st.backlog = why, nil
	}
	st.conn.close()
}

// write sends what is due, and ends when there is no more.
func (st *stream) write() {
	st.spareOldRelease()
	for {
		st.mu.Lock()
		backlog, beat := st.backlog, st.beat
		if !st.settled {
			st.early = append(st.early, backlog[:min(len(backlog), maxEarly-len(st.early))]...)
		}
		st.backlog, st.beat, st.written = nil, false, time.Now()
		st.writing = len(backlog) > 0 || beat
		st.mu.Unlock()

		err := st.conn.checkRequiredTLS()
		switch {
		case err != nil && (len(backlog) > 0 || beat):
		case len(backlog) > 0:
			for i := 0; i < len(backlog) && err == nil; i++ {
				err = st.publish(backlog[i].Load(st.minion.ID))
			}
		case !beat:
			return
		case st.epoch != st.minion.Epoch(st.tenant.clock()):
			// A box under its new key makes the minion sign in now, at its own time of day, and not with everyone
			// else at the next job. There is nothing in it to run.
			err = st.publish(nothing)
		default:
			err = st.conn.peer.Beat()
		}
		if err != nil {
			st.drop(err)
		}
	}
}

func (st *stream) publish(load *value.Map) error {
	t, keys := st.tenant, st.minion.Keys(st.tenant.clock())
	st.epoch = keys.Epoch
	st.noteWitness(load)
	t.roster.Expect(st.minion)
	box := keys.AES.Seal("", load)
	defer spare.Return(box)
	payload := value.MapOf("enc", "aes", "load", box)
	if err := t.signPublish(payload, st.minion); err != nil {
		return refuse(unavailable, "cannot sign a job: %w", err)
	}
	return st.conn.peer.Publish(wire.Marshal(payload))
}

// signPublish costs an RSA signature for each minion and job, so it takes a turn like a render.
func (t *live) signPublish(payload *value.Map, m *roster.Member) error {
	c := t.Config()
	if wanted, err := t.isOn(t.ctx, c.SignPublishes, m.ID); !wanted {
		return err
	}
	leave, err := t.enter(t.ctx, t.server.renders, c.MaxRenders)
	if err != nil {
		return err
	}
	defer leave()
	master, err := t.Master(t.ctx)
	if err != nil {
		return err
	}
	return master.SignPublish(payload, m.Suite())
}
