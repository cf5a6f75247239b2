package master

import (
	"context"
	"errors"
	"sync"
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
	old    bool // its hello had envelope version 2
	since  time.Time

	// These are set by start.
	minion      *roster.Member
	unsubscribe func()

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
	st, subscribe := &stream{tenant: t, conn: c, since: now, written: now}, t.subscribeTCP
	if hello.Envelope == nil {
		subscribe = t.subscribeZeroMQ
	}
	if err := subscribe(st, hello); err != nil {
		return err
	}
	c.next = st.awaitEnd
	return c.next()
}

func (t *live) subscribeTCP(st *stream, hello wire.Message) error {
	st.old = hello.Envelope.Int("version") < 3
	m, err := st.identify(hello)
	if err != nil {
		return err
	}
	st.conn.reserved.release()
	if err := st.start(m); err != nil {
		return err
	}
	st.conn.atEnd(func() {
		st.stop()
		if t.reconnects.ended(m.ID, false) {
			st.reportReconnects(m.ID, false)
		}
	})
	return nil
}

// start has a minion's jobs sent on a stream that is proven to be that minion's.
func (st *stream) start(m *roster.Member) error {
	if err := st.conn.checkRequiredTLS(); err != nil { // a reload may have come since it subscribed
		return err
	}
	t := st.tenant
	st.mu.Lock()
	st.minion, st.epoch = m, m.Epoch(t.clock())
	st.mu.Unlock()
	t.server.conns.markProven(st.conn)
	if err := t.seats.add(st, &t.Config().TenantLimits); err != nil {
		return err
	}
	if !t.seats.knowsTrust(m.ID) {
		t.noteTrust(m.ID)
	}
	st.unsubscribe = t.jobs.Subscribe(m.ID, st)
	return nil
}

// stop undoes start, if that has succeeded.
func (st *stream) stop() {
	if st.unsubscribe != nil {
		st.unsubscribe()
		st.tenant.seats.remove(st)
	}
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

func (st *stream) identify(hello wire.Message) (*roster.Member, error) {
	t, c := st.tenant, st.conn
	m, packed, _ := t.identify(c, hello.Envelope.Bytes("load"), st.old)
	if m == nil {
		return nil, refuse(unknownKey, "the hello is under no key of this tenant's")
	}
	if int64(len(packed)) > int64(c.limits.MaxClearFrame) {
		return nil, refuse(tooLarge, "a hello is larger than max_clear_frame, %v", c.limits.MaxClearFrame)
	}
	// Jobs and challenges are under the same key, and have a jid. So are requests in envelope version 2, which have a cmd.
	if load, _ := wire.UnmarshalLoad(packed); !load.Has("id") || load.Has("jid") || load.Has("cmd") {
		return nil, refuse(badFrame, "a box of %s's came as a hello, and holds none", m.ID)
	}
	ctx, cancel := context.WithTimeout(t.ctx, requestPatience)
	defer cancel()
	if err := t.takeCertificate(ctx, c, m); err != nil {
		t.warn("certificate", "cannot take a minion's certificate", err)
	}
	return m, nil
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
	keys := st.minion.Keys(st.tenant.clock())
	st.epoch = keys.Epoch
	return st.sealAndWrite(st.minion, keys, load)
}

func (st *stream) sealAndWrite(to *roster.Member, keys *roster.Keys, load *value.Map) error {
	t := st.tenant
	t.roster.Expect(to)
	box := keys.AES.Seal("", load)
	defer spare.Return(box)
	payload := value.MapOf("enc", "aes", "load", box)
	if err := t.signPublish(payload, to); err != nil {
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
