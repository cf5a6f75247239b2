package master

import (
	"context"
	"errors"
	"time"

	"strait/auth"
	"strait/internal/master/roster"
	"strait/internal/spare"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// signInAgain, sent without a box, makes a minion sign in and repeat its request.
	signInAgain = "bad load"
	// requestPatience is how long a minion waits for an answer.
	requestPatience = 60 * time.Second
)

// A request is a load from a minion that has proven who it is. Handlers take the minion from here, never from the load.
type request struct {
	minion *roster.Member
	load   *value.Map

	conn    *conn
	key     *wire.Key // that the request came under, and its reply goes under
	lent    []byte    // a spare slice that the answer refers to
	size    int
	version int
	suite   auth.Suite
}

// dispatch answers an envelope. A nil reply is no answer, and an error ends the connection.
func (t *live) dispatch(c *conn, envelope *value.Map) (reply any, err error) {
	if t.ctx.Err() != nil {
		return nil, errQuiet
	}
	if envelope.Text("enc") != "aes" {
		if name := envelope.Map("load").Text("cmd"); name == "ping" {
			return t.answerPing(), nil
		} else if name != "_auth" {
			return nil, refuse(clearCommand, "only _auth and ping may be sent without a box, not %.64q", name)
		}
		if c.reserved.frame != nil && len(wire.Marshal(envelope)) > int(c.limits.MaxClearFrame) { // it passed for a box, by saying only afterwards that it has none
			return nil, refuse(tooLarge, "a sign-in is larger than max_clear_frame, %v", c.limits.MaxClearFrame)
		}
		return t.signIn(c, envelope)
	}
	r, err := t.prove(c, envelope)
	if refusedFor(err, noRoom) || errors.Is(err, errQuiet) {
		return nil, err
	} else if err != nil {
		c.report(err)
		return signInAgain, nil
	}
	c.reserved.releaseFrame()

	name := r.load.Text("cmd")
	cmd, known := commands[name]
	if !known {
		c.report(refuse(unknownCommand, "there is no command %.64q", name))
		return r.seal(false), nil
	}
	t.server.metrics.requests.WithLabelValues(t.name, name).Inc()
	c.done = cmd.kind == reportKind
	ctx, cancel := context.WithTimeout(c.asks(t.ctx), requestPatience)
	defer cancel()

	answer, err := t.run(ctx, cmd, r)
	defer spare.Return(r.lent)
	if errors.Is(err, errQuiet) {
		return nil, err
	} else if why, named := errors.AsType[*refusal](err); named && why.reason != busy {
		c.report(err)
		answer = cmd.refused
	} else if err != nil {
		if !named {
			err = refuse(unavailable, "%s: %w", name, err)
		}
		c.report(err)
		if answer = cmd.failed; answer == nil {
			return nil, nil // any answer could be taken for absence, or for an acknowledgement
		}
	}
	switch {
	case cmd.kind == pillarKind:
		return t.sealPillar(ctx, r, answer.(*value.Map))
	case err != nil && cmd.kind == fileKind:
		return signInAgain, nil // the one refusal that no minion takes for a missing file
	}
	return r.seal(answer), nil
}

func (r *request) seal(answer any) []byte {
	return r.conn.boxer.Seal(r.key, r.load.Text("nonce"), answer)
}

// prove opens an envelope's box, which shows whose it is. This is the only place where a request gets its identity.
func (t *live) prove(c *conn, envelope *value.Map) (*request, error) {
	r := &request{conn: c, version: min(int(envelope.Int("version")), 3)}
	box, clock := envelope.Bytes("load"), t.clock()
	var packed []byte
	if r.version == 3 {
		r.minion = t.roster.Lookup(envelope.Text("id"))
		packed, r.key = c.openSession(r.minion, box, clock)
	} else {
		r.minion, packed, r.key = t.identify(c, box, true)
	}
	if r.key == nil {
		return nil, refuse(unknownKey, "the box is under no key of this tenant's; the minion is told to sign in")
	}
	if err := t.checkVersion(r.minion, r.version); err != nil {
		return nil, err
	}
	if err := t.reserveLoad(r, packed); err != nil {
		return nil, err
	}
	var errLoad, errSuite error
	r.load, errLoad = wire.UnmarshalLoad(packed)
	r.suite, errSuite = auth.ParseSuite(envelope.Text("enc_algo"), envelope.Text("sig_algo"))
	if err := errors.Join(errLoad, errSuite); err != nil {
		return nil, refuse(badFrame, "from %s: %w", r.minion.ID, err)
	}
	// Jobs are under the same key as requests in version 2, and anyone who claims the name on ZeroMQ is sent some.
	if !r.load.Has("cmd") {
		return nil, refuse(badFrame, "a box of %s's came as a request, and holds none", r.minion.ID)
	}
	if r.load.Text("cmd") == "minion_pub" && len(packed) > alwaysLight && !looksLikePublish(packed) {
		return nil, refuse(badFrame, "a publish of %s's spells its command so that it was weighed as another", r.minion.ID)
	}
	r.size = len(packed)
	t.seats.requested(c, r.minion, t.Config().MaxStreamsPerMinion)
	return r, nil
}

func (c *conn) openSession(m *roster.Member, box []byte, clock roster.Clock) ([]byte, *wire.Key) {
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
func (t *live) run(ctx context.Context, cmd command, r *request) (any, error) {
	if err := t.server.store.Fresh(); err != nil {
		return nil, err
	}
	if id, named := r.load.Lookup("id"); named && value.Str(id) != r.minion.ID {
		return nil, refuse(wrongID, "the load claims to be from %.255q", value.Str(id))
	}
	if err := t.checkAge(r); err != nil {
		return nil, err
	}
	if err := t.checkSignature(ctx, cmd.kind, r); err != nil {
		return nil, err
	}
	if err := t.learn(ctx, r); err != nil {
		return nil, err
	}
	handle := func() (any, error) { return cmd.handle(t, ctx, r) }
	if cmd.kind != reportKind && cmd.kind != actionKind {
		return handle()
	}
	answer, err := r.minion.Once(t.clock(), r.load.Text("nonce"), r.load.Int("ts"), handle)
	if errors.Is(err, roster.ErrReplayed) {
		err = refuse(replayed, "%w", err)
	}
	return answer, err
}

// checkAge goes by when the request began to arrive, since the master may have made it wait.
func (t *live) checkAge(r *request) error {
	ttl := time.Duration(t.Config().RequestTTL)
	if age := r.conn.begun.Sub(time.Unix(r.load.Int("ts"), 0)); ttl > 0 && r.version >= 3 && age > ttl {
		return refuse(replayed, "the request is %v old, by the minion's clock, which is beyond request_server_ttl", age.Round(time.Second))
	}
	return nil
}

// checkSignature refuses a bad signature always, and a missing one where the tenant demands it. With envelope version
// 2, a stock minion signs only its reports.
func (t *live) checkSignature(ctx context.Context, kind kind, r *request) error {
	if r.load.Has("sig") {
		key, err := r.minion.RSA()
		if err == nil && !auth.VerifyRequest(key, r.suite, r.load, r.version) {
			return refuse(badSignature, "the signature of %s is not this minion's", r.load.Text("cmd"))
		}
		return err
	}
	var demand Switch
	if kind == fileKind {
		demand = t.Config().RequireSignedFiles
	} else if kind == reportKind || kind == actionKind && r.version >= 3 {
		demand = t.Config().RequireSigned
	}
	demanded, err := t.isOn(ctx, demand, r.minion.ID)
	if demanded {
		return refuse(badSignature, "%s must be signed, and is not", r.load.Text("cmd"))
	}
	return err
}

// learn stores what a valid box shows of its minion: how it speaks, and that the connection's certificate is its own.
func (t *live) learn(ctx context.Context, r *request) error {
	if m := r.minion; r.version > m.Version() || r.suite != m.Suite() {
		err := t.updateFor(ctx, m, func(tx *store.Tx) error { return tx.RecordVersion(m.ID, r.version, int(r.suite)) })
		if err != nil {
			return err
		}
	}
	return t.takeCertificate(ctx, r.conn, r.minion)
}

// updateFor changes a minion's rows, unless its key has been deleted since it asked. Otherwise a request that was
// under way could leave data behind for the id's next owner.
func (t *live) updateFor(ctx context.Context, m *roster.Member, change func(*store.Tx) error) error {
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		row, err := tx.Minion(tx.Context(), m.ID)
		if errors.Is(err, store.ErrNotFound) || err == nil && (row.State != store.Accepted || row.PublicKey != m.PublicKey) {
			return refuse(unknownKey, "the key is no longer accepted")
		}
		if err != nil {
			return err
		}
		return change(tx)
	})
}
