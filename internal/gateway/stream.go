package gateway

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/jobs"
	"strait/internal/refusal"
	"strait/internal/spare"
	"strait/internal/tenant"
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
	conn  *conn
	old   bool // its hello had envelope version 2
	since time.Time

	// These are set by start.
	minion      *roster.Member
	unsubscribe func()

	mu      sync.Mutex
	backlog []*jobs.Publish
	early   []*jobs.Publish // sent while the minion may not yet have been listening
	settled bool            // it has said that it is, or has had time to
	ping    *value.Map      // one that is due
	beat    bool            // a heartbeat is due
	writing bool
	written time.Time
	dropped error

	ticketKeys *roster.Keys // with which its relay's ticket was made; it belongs to Flush
	epoch      int64        // of the last key that was used; it belongs to Flush
	chatter    int          // bytes; it belongs to awaitEnd
}

func (st *stream) tenant() *tenant.Handle { return st.conn.active.Handle() }

// These implement fleet.Stream.

func (st *stream) Source() netip.Addr { return st.conn.Source() }
func (st *stream) Close()             { st.conn.Close() }

func (st *stream) Info() fleet.StreamInfo {
	return fleet.StreamInfo{Source: st.conn.source.String(), TLS: st.conn.secure, Since: st.since}
}

func (st *stream) DropIfLackingTLS() {
	if err := st.conn.checkRequiredTLS(); err != nil {
		st.Drop(err)
	}
}

// subscribe makes a stream of a connection whose first message was a subscription.
func subscribe(c *conn, hello wire.Message) error {
	now := time.Now()
	if c.carrier != nil && hello.Envelope.Text("enc") == "zeromq" { // a relay has answered the minion's greeting itself
		hello = wire.Message{Subscribes: true, NameLength: int(hello.Envelope.Int("name_length"))}
	}
	c.serving.Store(false)
	c.idle = nil // which receive has stopped
	st := &stream{conn: c, since: now, written: now}
	var err error
	switch restored := st.redeemTicket(); {
	case restored != nil:
		st.settled = true // the minion has been listening all along
		err = st.bind(restored)
	case hello.Envelope == nil:
		err = subscribeZeroMQ(st, hello)
	default:
		err = subscribeTCP(st, hello)
	}
	if err != nil {
		return err
	}
	c.next = st.awaitEnd
	return c.next()
}

// redeemTicket returns the minion whose subscription a relay continues, or nil.
func (st *stream) redeemTicket() *roster.Member {
	stream, t := st.conn.muxStream(), st.tenant()
	if stream == nil {
		return nil
	}
	m := t.Fleet.Roster.Redeem(stream.Ticket(), t.Clock())
	if m != nil {
		t.Fleet.Roster.Found(m, st.Source())
	}
	return m
}

// renewTicket gives the relay, if there is one, a ticket under the minion's keys of the moment.
func (st *stream) renewTicket(keys *roster.Keys) {
	if stream := st.conn.muxStream(); stream != nil && st.ticketKeys != keys {
		st.ticketKeys = keys
		stream.SendTicket(st.minion.Ticket(keys))
	}
}

func subscribeTCP(st *stream, hello wire.Message) error {
	st.old = hello.Envelope.Int("version") < 3
	m, err := st.identify(hello)
	if err != nil {
		return err
	}
	return st.bind(m)
}

// bind starts a stream whose minion is known from the first, and stops it at the connection's end.
func (st *stream) bind(m *roster.Member) error {
	st.conn.reserved.release()
	if err := st.start(m); err != nil {
		return err
	}
	st.conn.cleanup = st.end
	return nil
}

func (st *stream) end() {
	st.stop()
	if id := st.minion.ID; st.tenant().Fleet.Reconnects.Ended(id, false) {
		st.ReportReconnects(id, false)
	}
}

// start has a minion's jobs sent on a stream that is proven to be that minion's.
func (st *stream) start(m *roster.Member) error {
	if err := st.conn.checkRequiredTLS(); err != nil { // a reload may have come since it subscribed
		return err
	}
	t := st.tenant()
	st.mu.Lock()
	st.minion, st.epoch = m, m.Epoch(t.Clock())
	st.mu.Unlock()
	st.conn.gateway.conns.markProven(st.conn)
	st.conn.carrier.note(m)
	st.renewTicket(m.Keys(t.Clock()))
	if err := t.Fleet.Sessions.AddStream(st, m, t.Fleet.Config); err != nil {
		return err
	}
	if !t.Fleet.Sessions.KnowsTrust(m.ID) {
		t.Trust.Note(m.ID)
	}
	st.unsubscribe = t.Jobs.Subscribe(m.ID, st)
	return nil
}

// stop undoes start, if that has succeeded.
func (st *stream) stop() {
	if st.unsubscribe != nil {
		st.unsubscribe()
		st.tenant().Fleet.Sessions.RemoveStream(st, st.minion.ID)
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
	t, c := st.tenant(), st.conn
	m, packed, _ := identify(t, c, hello.Envelope.Bytes("load"), st.old)
	if m == nil {
		return nil, refusal.New(refusal.UnknownKey, "the hello is under no key of this tenant's")
	}
	if int64(len(packed)) > int64(c.limits.MaxClearFrame) {
		return nil, refusal.New(refusal.TooLarge, "a hello is larger than max_clear_frame, %v", c.limits.MaxClearFrame)
	}
	// Jobs and challenges are under the same key, and have a jid. So are requests in envelope version 2, which have a cmd.
	if load, _ := wire.UnmarshalLoad(packed); !load.Has("id") || load.Has("jid") || load.Has("cmd") {
		return nil, refusal.New(refusal.BadFrame, "a box of %s's came as a hello, and holds none", m.ID)
	}
	ctx, cancel := context.WithTimeout(c.active.Context(), requestTimeout)
	defer cancel()
	if err := takeCertificate(ctx, t, c, m); err != nil {
		t.Tenant.Log.Warn("certificate", "cannot take a minion's certificate", err)
	}
	return m, nil
}

// Send implements jobs.Stream.
func (st *stream) Send(job *jobs.Publish) {
	st.mu.Lock()
	full := len(st.backlog) >= maxBacklog
	if !full {
		st.backlog = append(st.backlog, job)
		st.schedule()
	}
	st.mu.Unlock()
	if full {
		st.Drop(refusal.New(refusal.NotReading, "the minion is %d jobs behind", maxBacklog))
	}
}

// BeatIfIdle has a heartbeat sent, unless something was written since a time.
func (st *stream) BeatIfIdle(since time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if time.Since(st.since) > settleTime {
		st.early, st.settled = nil, true
	}
	if st.written.Before(since) {
		st.beat = true
		st.schedule()
	}
}

// Ping implements fleet.Stream.
func (st *stream) Ping(jid string, again bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.ping = challengeJob(st.minion.ID, jid, again)
	st.schedule()
}

func (st *stream) schedule() {
	if !st.writing && st.dropped == nil {
		st.writing = true
		st.tenant().Fleet.Writers.Add(st)
	}
}

// Drop implements fleet.Stream.
func (st *stream) Drop(why error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.dropped == nil {
		st.dropped, st.backlog = why, nil
	}
	st.conn.Close()
}

// Flush sends what is due, and ends when there is no more.
func (st *stream) Flush() {
	st.delayForOldRelease()
	for {
		st.mu.Lock()
		backlog, ping, beat := st.backlog, st.ping, st.beat
		if !st.settled {
			st.early = append(st.early, backlog[:min(len(backlog), maxEarly-len(st.early))]...)
		}
		st.backlog, st.ping, st.beat, st.written = nil, nil, false, time.Now()
		due := len(backlog) > 0 || ping != nil || beat
		st.writing = due
		st.mu.Unlock()
		if !due {
			return
		}

		err := st.conn.checkRequiredTLS()
		switch {
		case err != nil:
		case len(backlog) > 0 || ping != nil:
			err = st.publishAll(backlog, ping)
		case st.epoch != st.minion.Epoch(st.tenant().Clock()):
			// A box under its new key makes the minion sign in now, at its own time of day, and not with everyone
			// else at the next job. There is nothing in it to run.
			err = st.publish(nothing)
		case st.conn.carrier != nil:
			st.conn.carrier.session.Beat() // which leaves only whole messages in the stream
		default:
			err = st.conn.peer.Beat()
		}
		if err != nil {
			st.Drop(err)
		}
	}
}

// publishAll sends some jobs, and then a ping unless that is nil.
func (st *stream) publishAll(backlog []*jobs.Publish, ping *value.Map) error {
	for _, job := range backlog {
		load := job.Load(st.minion.ID)
		if fun := load.Text("fun"); fun == "test.ping" || fun == "saltutil.find_job" { // a minion answers these at once
			st.minion.Contact.Ask()
		}
		if err := st.publish(load); err != nil {
			return err
		}
	}
	if ping == nil {
		return nil
	}
	return st.publish(ping)
}

func (st *stream) publish(load *value.Map) error {
	keys := st.minion.Keys(st.tenant().Clock())
	st.epoch = keys.Epoch
	st.renewTicket(keys)
	return st.sealAndWrite(st.minion, keys, load)
}

func (st *stream) sealAndWrite(to *roster.Member, keys *roster.Keys, load *value.Map) error {
	t := st.tenant()
	if st.conn.carrier == nil { // a carrier knows whose key to try first
		t.Fleet.Roster.Expect(to)
	}
	box := keys.AES.Seal("", load)
	defer spare.Return(box)
	payload := value.MapOf("enc", "aes", "load", box)
	if err := signPublish(st.conn.active.Context(), t, payload, to); err != nil {
		return refusal.New(refusal.Unavailable, "cannot sign a job: %w", err)
	}
	return st.conn.peer.Publish(wire.Marshal(payload))
}

// signPublish costs an RSA signature for each minion and job, so it takes a turn like a render.
func signPublish(ctx context.Context, t *tenant.Handle, payload *value.Map, m *roster.Member) error {
	if wanted, err := t.Fleet.IsOn(ctx, t.Config.SignPublishes, m.ID); !wanted {
		return err
	}
	leave, err := t.Turns.Render(ctx)
	if err != nil {
		return err
	}
	defer leave()
	master, err := t.Keyring.Master(ctx)
	if err != nil {
		return err
	}
	return master.SignPublish(payload, m.Suite())
}
