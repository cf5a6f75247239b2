package gateway

import (
	"context"
	"errors"
	"time"

	"strait/auth"
	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/refusal"
	"strait/internal/spare"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// signInAgain, sent without a box, makes a minion sign in and repeat its request.
	signInAgain = "bad load"
	// requestTimeout is how long a minion waits for an answer.
	requestTimeout = 60 * time.Second
)

// A request is a load from a minion that has proven who it is. Handlers take the minion from here, never from the load.
type request struct {
	tenant *tenant.Handle
	minion *roster.Member
	load   *value.Map

	conn    *conn
	key     *wire.Key // that the request came under, and its reply goes under
	lent    []byte    // a spare slice that the answer refers to
	size    int
	version int
	suite   auth.Suite
	relayed bool
	delay   wire.Delay // at the relay
	expired bool       // its key is no longer in use

	reachedFiles bool // any failure from here on is the fileserver's
}

// dispatch answers an envelope. A nil reply is no answer, and an error ends the connection.
func dispatch(c *conn, envelope *value.Map) (reply any, err error) {
	if c.active.Context().Err() != nil {
		return nil, errQuiet
	}
	t := c.active.Handle()
	if envelope.Text("enc") != "aes" {
		if name := envelope.Map("load").Text("cmd"); name == "ping" {
			return answerPing(t), nil
		} else if name != "_auth" {
			return nil, refusal.New(refusal.ClearCommand, "only _auth and ping may be sent without a box, not %.64q", name)
		}
		if c.reserved.frame != nil && len(wire.Marshal(envelope)) > int(c.limits.MaxClearFrame) { // it passed for a box, by saying only afterwards that it has none
			return nil, refusal.New(refusal.TooLarge, "a sign-in is larger than max_clear_frame, %v", c.limits.MaxClearFrame)
		}
		return signIn(t, c, envelope)
	}
	r, err := prove(t, c, envelope)
	if refusal.Is(err, refusal.NoMemory) || errors.Is(err, errQuiet) {
		return nil, err
	} else if err != nil {
		c.Report(err)
		return signInAgain, nil
	}
	c.reserved.releaseFrame()

	name := r.load.Text("cmd")
	cmd, known := commands[name]
	if !known {
		c.Report(refusal.New(refusal.UnknownCommand, "there is no command %.64q", name))
		return r.seal(false), nil
	}
	if refused := refuseLate(cmd, r); refused != nil {
		return refused, nil
	}
	c.gateway.Requests.WithLabelValues(t.Name, name).Inc()
	c.done = cmd.kind == reportKind
	ctx := newRequestContext(c)
	defer ctx.end()

	answer, err := run(ctx, cmd, r)
	defer spare.Return(r.lent)
	if errors.Is(err, errQuiet) {
		return nil, err
	} else if why := refusal.OfMinion(err); why != nil && why.Reason != refusal.Busy {
		c.Report(err)
		answer = cmd.refused
	} else if err != nil {
		notice := r.failureNotice(ctx, err)
		if why == nil {
			err = refusal.New(refusal.Unavailable, "%s: %w", name, err)
		}
		c.Report(err)
		if notice != "" {
			return c.boxer.Seal(r.key, notice, false), nil
		}
		if r.relayed && r.isReturn() {
			return wire.TryLater, nil
		}
		if answer = cmd.failed; answer == nil {
			return nil, nil // any answer could be taken for absence, or for an acknowledgement
		}
	}
	switch {
	case cmd.kind == pillarKind:
		return sealPillar(ctx, r, answer.(*value.Map))
	case err != nil && cmd.kind == fileKind:
		return signInAgain, nil // the one refusal that no minion takes for a missing file
	}
	return r.seal(answer), nil
}

func (r *request) seal(answer any) []byte {
	return r.conn.boxer.Seal(r.key, r.load.Text("nonce"), answer)
}

// prove opens an envelope's box, which shows whose it is. This is the only place where a request gets its identity.
func prove(t *tenant.Handle, c *conn, envelope *value.Map) (*request, error) {
	r := &request{tenant: t, conn: c, version: min(int(envelope.Int("version")), 3)}
	box, clock := envelope.Bytes("load"), t.Clock()
	var packed []byte
	if r.version == 3 {
		r.minion = t.Fleet.Roster.Lookup(envelope.Text("id"))
		packed, r.key = openSession(c, r.minion, box, clock)
	} else {
		r.minion, packed, r.key = identify(t, c, box, true)
	}
	if r.expired = r.key == nil; r.expired {
		r.minion, packed, r.key = openExpired(t, envelope, r.version)
	}
	if r.key == nil {
		return nil, refusal.New(refusal.UnknownKey, "the box is under no key of this tenant's; the minion is told to sign in")
	}
	if err := checkVersion(t, r.minion, r.version); err != nil {
		return nil, err
	}
	if err := reserveLoad(r, packed); err != nil {
		return nil, err
	}
	var errLoad, errSuite error
	r.load, errLoad = wire.UnmarshalLoad(packed)
	r.suite, errSuite = auth.ParseSuite(envelope.Text("enc_algo"), envelope.Text("sig_algo"))
	if err := errors.Join(errLoad, errSuite); err != nil {
		return nil, refusal.New(refusal.BadFrame, "from %s: %w", r.minion.ID, err)
	}
	// Jobs are under the same key as requests in version 2, and anyone who claims the name on ZeroMQ is sent some.
	if !r.load.Has("cmd") {
		return nil, refusal.New(refusal.BadFrame, "a box of %s's came as a request, and holds none", r.minion.ID)
	}
	if r.load.Text("cmd") == "minion_pub" && len(packed) > alwaysLight && !looksLikePublish(packed) {
		return nil, refusal.New(refusal.BadFrame, "a publish of %s's spells its command so that it was weighed as another", r.minion.ID)
	}
	if r.expired && !r.isReturn() {
		return nil, refusal.New(refusal.UnknownKey, "the box is under a key that has expired; the minion is told to sign in")
	}
	note, relayed := wire.RelayNoteOf(envelope)
	r.size, r.relayed, r.delay = len(packed), relayed, note.Delay
	if !r.expired {
		r.minion.Contact.Hear()
		c.joinSession(t, r.minion)
	}
	return r, nil
}

func openSession(c *conn, m *roster.Member, box []byte, clock roster.Clock) ([]byte, *wire.Key) {
	if !m.Accepted() {
		return nil, nil
	}
	for _, keys := range [...]*roster.Keys{m.Keys(clock), m.Previous(clock)} {
		if keys != nil {
			if packed, err := c.boxer.Open(keys.Session, "", box); err == nil {
				return packed, keys.Session
			}
		}
	}
	return nil, nil
}

// run makes the checks that every command shares, and then calls its handler.
func run(ctx context.Context, cmd command, r *request) (any, error) {
	if err := r.tenant.Tenant.Fresh(); err != nil {
		return nil, err
	}
	r.tenant = r.conn.active.Handle()                   // the request may have waited for memory across a reload
	if cmd.kind == fileKind || cmd.kind == pillarKind { // other kinds must not wait for a policy that they seldom need
		r.tenant = r.tenant.Pinned()
	}
	if id, named := r.load.Lookup("id"); named && value.Str(id) != r.minion.ID {
		return nil, refusal.New(refusal.WrongID, "the load claims to be from %.255q", value.Str(id))
	}
	if err := checkAge(r); err != nil {
		return nil, err
	}
	if err := checkSignature(ctx, cmd.kind, r); err != nil {
		return nil, err
	}
	if err := learn(ctx, r); err != nil {
		return nil, err
	}
	handle := func() (any, error) { return cmd.handle(ctx, r) }
	if cmd.kind != reportKind && cmd.kind != actionKind {
		return handle()
	}
	answer, err := once(r, handle)
	if errors.Is(err, roster.ErrReplayed) {
		err = refusal.New(refusal.Replayed, "%w", err)
	}
	if rest, ok := answer.(*followUp); ok {
		return rest.finish()
	}
	return answer, err
}

// checkAge goes by when the request began to arrive, since the master may have made it wait.
func checkAge(r *request) error {
	ttl := r.maxAge()
	if age := r.conn.begun.Sub(time.Unix(r.load.Int("ts"), 0)); ttl > 0 && r.version >= 3 && age > ttl {
		return refusal.New(refusal.Replayed, "the request is %v old, by the minion's clock, which is beyond request_server_ttl", age.Round(time.Second))
	}
	return nil
}

// checkSignature refuses a bad signature always, and a missing one where the tenant demands it. With envelope version
// 2, a stock minion signs only its reports.
func checkSignature(ctx context.Context, kind kind, r *request) error {
	if r.load.Has("sig") {
		key, err := r.minion.RSA()
		if err == nil && !auth.VerifyRequest(key, r.suite, r.load, r.version) {
			return refusal.New(refusal.BadSignature, "the signature of %s is not this minion's", r.load.Text("cmd"))
		}
		return err
	}
	var demand fleet.Switch
	if kind == fileKind {
		demand = r.tenant.Config.RequireSignedFiles
	} else if kind == reportKind || kind == actionKind && r.version >= 3 {
		demand = r.tenant.Config.RequireSigned
	}
	demanded, err := r.tenant.Fleet.IsOn(ctx, demand, r.minion.ID)
	if demanded {
		return refusal.New(refusal.BadSignature, "%s must be signed, and is not", r.load.Text("cmd"))
	}
	return err
}

// learn stores what a valid box shows of its minion: how it speaks, and that the connection's certificate is its own.
func learn(ctx context.Context, r *request) error {
	// join sends selfPing with the key of a minion that may know only an older envelope.
	if r.isLateReturn() || r.load.Text("cmd") == selfPing {
		return nil
	}
	if m := r.minion; r.version > m.Version() || r.suite != m.Suite() {
		if err := r.tenant.Fleet.Roster.RecordVersion(ctx, m, r.version, r.suite); err != nil {
			return err
		}
	}
	return takeCertificate(ctx, r.tenant, r.conn, r.minion)
}

func takeCertificate(ctx context.Context, t *tenant.Handle, c *conn, m *roster.Member) error {
	done, err := t.Trust.TakeCertificate(ctx, m, c.certificates, c)
	if done {
		c.certificates = nil
	}
	return err
}

// identify finds whose a box is, and opens it. It is old if its envelope has version 2. With no match, the member is nil.
func identify(t *tenant.Handle, c *conn, box []byte, old bool) (*roster.Member, []byte, *wire.Key) {
	search := roster.Search{Source: c.Source(), Old: old, Likely: c.likelyMinion()}
	m, packed, key := t.Fleet.Roster.Identify(&search, box, t.Clock())
	c.gateway.KeyTries.WithLabelValues(t.Name).Add(float64(search.Tries))
	return m, packed, key
}
