package gateway

import (
	"context"
	"errors"
	"time"

	"strait/auth"
	"strait/internal/attempts"
	"strait/internal/enrol"
	"strait/internal/fleet/roster"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/turns"
	"strait/internal/value"
	"strait/internal/wire"
)

// signInTimeout is a little less than the 5 s that a minion waits for an answer. Work that could not start by then is
// not done, so that a storm of sign-ins drains.
const signInTimeout = 4 * time.Second

// signIn answers _auth, which needs no box. Anyone can send one with any public key, so it may enrol a
// new id, but it changes nothing about one that is enrolled. A nil reply is no answer: the minion will ask again.
func signIn(t *tenant.Handle, c *conn, envelope *value.Map) (reply any, err error) {
	ctx, cancel := context.WithTimeout(turns.WithCaller(c.active.Context(), c), signInTimeout)
	defer cancel()
	c.gateway.Requests.WithLabelValues(t.Name, "_auth").Inc()

	load, attempt := envelope.Map("load"), c.attempt()
	attempt.Version = int(envelope.Int("version"))
	if id := load.Text("id"); auth.CheckID(id) == nil {
		attempt.Minion = id
	}
	request, err := auth.ParseSignIn(load)
	if err == nil {
		attempt.Fingerprint = auth.Fingerprint(auth.PublicText(request.PublicKey))
		reply, err = answerSignIn(ctx, t, c, request, attempt)
	} else if !isAlgorithm(err) {
		return nil, refusal.New(refusal.BadSignIn, "%w", err)
	}
	if isAlgorithm(err) {
		reply, err = value.MapOf("enc", "clear", "load", value.MapOf("ret", err.Error())), refusal.New(refusal.BadSignIn, "%w", err)
	} else if err != nil && refusal.OfMinion(err) == nil {
		err = refusal.New(refusal.Unavailable, "%w", err)
	}
	if err != nil {
		t.Tenant.Log.Refused(attempt, err)
		return reply, nil
	}
	attempt.PublishPort = publishPort(t, c)
	t.Tenant.Log.SignedIn(attempt)
	return reply, nil
}

// answerPing answers status.ping_master. A minion with master_failback comes back at any answer, so a node that could not
// sign it in gives none.
func answerPing(t *tenant.Handle) any {
	if t.Tenant.Fresh() != nil {
		return nil
	}
	return value.MapOf("cmd", "ping")
}

func isAlgorithm(err error) bool {
	return errors.Is(err, auth.ErrEncryption) || errors.Is(err, auth.ErrSigning)
}

// answerSignIn returns the reply, if there is one, and also the refusal, if it is one.
func answerSignIn(ctx context.Context, t *tenant.Handle, c *conn, request *auth.SignIn, attempt attempts.Attempt) (any, error) {
	if err := t.Tenant.Fresh(); err != nil {
		return nil, err
	}
	if err := checkVersion(t, t.Fleet.Roster.Lookup(request.ID), attempt.Version); err != nil {
		return signInAgain, err
	}
	member, refused := t.Enrol.Enrol(ctx, enrol.Request{SignIn: request, Certificates: c.certificates, Attempt: attempt})
	why, answerable := errors.AsType[auth.Refusal](refused)
	if refused != nil && !answerable {
		return nil, refused
	}
	reply, err := signReply(ctx, t, c, request, member, why)
	if err == nil {
		err = t.Events.AnnounceSignIn(ctx, request, refused) // it may wait for the store, so it holds no core
	}
	if err != nil {
		return nil, err
	}
	return reply, refused
}

// signReply waits for a core, and welcomes a member or, if that is nil, tells why the key is refused.
func signReply(ctx context.Context, t *tenant.Handle, c *conn, request *auth.SignIn, member *roster.Member, why auth.Refusal) (*value.Map, error) {
	leave, err := t.Turns.SignIn(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	master, err := t.Keyring.Master(ctx)
	if err != nil {
		return nil, err
	}
	if member == nil {
		return master.Refuse(request, why)
	}
	return welcome(ctx, t, c, master, member, request)
}

func welcome(ctx context.Context, t *tenant.Handle, c *conn, master *auth.Master, m *roster.Member, request *auth.SignIn) (*value.Map, error) {
	keys := m.Keys(t.Clock())
	voucher := keys.Voucher.Load()
	if voucher == nil || voucher.Master != master {
		signature, err := master.Vouch(keys.Keys)
		if err != nil {
			return nil, err
		}
		voucher = &roster.Voucher{Master: master, Signature: signature}
		keys.Voucher.Store(voucher)
	}
	w := auth.Welcome{Keys: keys.Keys, Voucher: voucher.Signature, PublishPort: publishPort(t, c)}
	signed, err := t.Fleet.IsOn(ctx, t.Config.SignMasterKey, m.ID)
	if signed {
		w.Endorsement, err = t.Setup.Signer.Endorsement(ctx)
	}
	if err != nil {
		return nil, err
	}
	t.Fleet.Roster.SignedIn(m, c.Source())
	c.carrier.note(m)
	if wire.IsZeroMQ(c.peer) || c.carrier != nil { // a relay speaks tcp for a ZeroMQ minion too
		t.Fleet.Challenges.SignedIn(m, c.origin(len(m.ID)))
	}
	return master.Accept(request, w)
}

// checkVersion refuses an envelope that is older than the tenant allows, or than the minion has shown that it can send.
func checkVersion(t *tenant.Handle, m *roster.Member, version int) error {
	if least := max(2, t.Config.MinimumAuthVersion); version < least {
		return refusal.New(refusal.OldVersion, "the envelope has version %d, and the least allowed is %d", version, least)
	}
	if m.Accepted() && version < m.Version() {
		return refusal.New(refusal.OldVersion, "the key has spoken version %d and may not go back to %d; "+
			"if the minion was downgraded, delete its key and accept it again", m.Version(), version)
	}
	return nil
}
