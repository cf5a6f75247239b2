package master

import (
	"context"
	"errors"
	"time"

	"strait/auth"
	"strait/internal/master/roster"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// signInPatience is a little less than the 5 s that a minion waits for an answer. Work that could not start by then is
// not done, so that a storm of sign-ins drains.
const signInPatience = 4 * time.Second

// signIn answers _auth, which needs no box. Anyone can send one with any public key, so it may enrol a
// new id, but it changes nothing about one that is enrolled. A nil reply is no answer: the minion will ask again.
func (t *live) signIn(c *conn, envelope *value.Map) (reply any, err error) {
	ctx, cancel := context.WithTimeout(c.asks(t.ctx), signInPatience)
	defer cancel()
	t.server.metrics.requests.WithLabelValues(t.name, "_auth").Inc()

	load, attempt := envelope.Map("load"), c.attempt()
	attempt.Version = int(envelope.Int("version"))
	if id := load.Text("id"); auth.CheckID(id) == nil {
		attempt.Minion = id
	}
	request, err := auth.ParseSignIn(load)
	if err == nil {
		attempt.Fingerprint = auth.Fingerprint(auth.PublicText(request.PublicKey))
		reply, err = t.answerSignIn(ctx, c, request, attempt)
	} else if !isAlgorithm(err) {
		return nil, refuse(badSignIn, "%w", err)
	}
	if _, named := errors.AsType[*refusal](err); isAlgorithm(err) {
		reply, err = value.MapOf("enc", "clear", "load", value.MapOf("ret", err.Error())), refuse(badSignIn, "%w", err)
	} else if err != nil && !named {
		err = refuse(unavailable, "%w", err)
	}
	if err != nil {
		t.server.report(t.Tenant, attempt, err)
		return reply, nil
	}
	attempt.Time, attempt.Tenant, attempt.PublishPort = time.Now(), t.name, t.publishPort(c)
	t.signedIn.add(attempt)
	return reply, nil
}

// answerPing answers status.ping_master. A minion with master_failback comes back at any answer, so a node that could not
// sign it in gives none.
func (t *live) answerPing() any {
	if t.server.store.Fresh() != nil {
		return nil
	}
	return value.MapOf("cmd", "ping")
}

func isAlgorithm(err error) bool {
	return errors.Is(err, auth.ErrEncryption) || errors.Is(err, auth.ErrSigning)
}

// answerSignIn returns the reply, if there is one, and also the refusal, if it is one.
func (t *live) answerSignIn(ctx context.Context, c *conn, request *auth.SignIn, attempt Attempt) (any, error) {
	if err := t.server.store.Fresh(); err != nil {
		return nil, err
	}
	if err := t.checkVersion(t.roster.Lookup(request.ID), attempt.Version); err != nil {
		return signInAgain, err
	}
	member, refused := t.enrol(ctx, c, request, attempt)
	why, answerable := errors.AsType[auth.Refusal](refused)
	if refused != nil && !answerable {
		return nil, refused
	}
	ctx, leave, err := t.enterToCompute(ctx, t.server.signIns, t.Config().MaxSignIns)
	if err != nil {
		return nil, err
	}
	defer leave()
	master, err := t.Master(ctx)
	if err != nil {
		return nil, err
	}
	var reply *value.Map
	if refused != nil {
		reply, err = master.Refuse(request, why)
	} else {
		reply, err = t.welcome(ctx, c, master, member, request)
	}
	if err != nil {
		return nil, err
	}
	t.announceSignIn(request, refused)
	return reply, refused
}

func (t *live) welcome(ctx context.Context, c *conn, master *auth.Master, m *roster.Member, request *auth.SignIn) (*value.Map, error) {
	s, keys := t.setup.Load(), m.Keys(t.clock())
	voucher := keys.Voucher.Load()
	if voucher == nil || voucher.Master != master {
		signature, err := master.Vouch(keys.Keys)
		if err != nil {
			return nil, err
		}
		voucher = &roster.Voucher{Master: master, Signature: signature}
		keys.Voucher.Store(voucher)
	}
	w := auth.Welcome{Keys: keys.Keys, Voucher: voucher.Signature, PublishPort: t.publishPort(c)}
	signed, err := t.isOn(ctx, s.SignMasterKey, m.ID)
	if signed {
		w.Endorsement, err = s.endorsement(ctx, t.Tenant)
	}
	if err != nil {
		return nil, err
	}
	t.roster.SignedIn(m, c.source.Addr())
	if wire.IsZeroMQ(c.peer) {
		t.challenges.SignedIn(m, c.source.Addr())
	}
	return master.Accept(request, w)
}

// checkVersion refuses an envelope that is older than the tenant allows, or than the minion has shown that it can send.
func (t *live) checkVersion(m *roster.Member, version int) error {
	if least := max(2, t.Config().MinimumAuthVersion); version < least {
		return refuse(oldVersion, "the envelope has version %d, and the least allowed is %d", version, least)
	}
	if m.Accepted() && version < m.Version() {
		return refuse(oldVersion, "the key has spoken version %d and may not go back to %d; "+
			"if the minion was downgraded, delete its key and accept it again", m.Version(), version)
	}
	return nil
}

// announceSignIn raises salt/auth. Only this node hears it: storing it would let any stranger write to the database.
func (t *live) announceSignIn(request *auth.SignIn, refused error) {
	if !t.events.listening() {
		return
	}
	act := "accept"
	if r, ok := errors.AsType[*refusal](refused); ok {
		act = map[reason]string{keyPending: "pend", keyRejected: "reject", keyDenied: "denied", tenantFull: "full"}[r.reason]
	}
	if act != "" {
		t.events.publish(store.Change{Kind: store.Event, Minion: request.ID, Tag: "salt/auth", Data: stamped(value.MapOf(
			"result", act == "accept" || act == "pend", "act", act, "id", request.ID, "pub", auth.PublicText(request.PublicKey),
		))})
	}
}
