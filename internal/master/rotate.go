package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"strait/internal/daemon"
	"strait/internal/policy"
	"strait/internal/store"
	straittls "strait/tls"
)

// A tenantKey is a secret as operators know it.
type tenantKey struct {
	name, secret string
	plan         func(*live, context.Context, *Rotation) error
}

var tenantKeys = []tenantKey{
	{"ca", CAKey, (*live).planCA},
	{"master-key", MasterKey, (*live).planMasterKey},
	{"signing-key", SigningKey, (*live).planSigningKey},
	{"grain-key", GrainKey, (*live).planGrainKey},
	{"tenant-secret", TenantSecret, (*live).planTenantSecret},
}

// StoreKeyName is what operators call the key of the database.
const StoreKeyName = "store-key"

// KeyNames returns the names of the keys that can be rotated.
func KeyNames() (names []string) {
	for _, key := range tenantKeys {
		names = append(names, key.name)
	}
	return append(names, StoreKeyName)
}

// A Rotation is a change of key that has been thought through, and not yet made.
type Rotation struct {
	// Effects say what will happen, in sentences.
	Effects []string
	// Minions would need a hand, which Hand describes.
	Minions []string
	Hand    string

	// Do makes the change, and returns what is left for the operator to do, if anything.
	Do func(ctx context.Context, actor string) (next string, err error)

	until time.Time // the end of the overlap; zero for none
	old   store.Secret
	keep  []byte                 // of the old secret, for the overlap
	make  func() ([]byte, error) // the new secret
	also  func(*store.Tx) error  // whatever else changes with it
}

func (r *Rotation) say(format string, a ...any) {
	r.Effects = append(r.Effects, fmt.Sprintf(format, a...))
}

func when(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 MST") }

// PlanRotation prepares to replace one of the tenant's keys. Where the protocol allows, the old one is honoured for the
// overlap, which may be zero.
func (t *Tenant) PlanRotation(ctx context.Context, name string, overlap time.Duration) (*Rotation, error) {
	i := slices.IndexFunc(tenantKeys, func(key tenantKey) bool { return key.name == name })
	if i < 0 {
		return nil, invalidf("a tenant has no key %q", name)
	}
	key := tenantKeys[i]
	if key.secret == SigningKey && (t.Config().SignKey != "" || t.Config().KeySignature != "") {
		return nil, invalidf("the signing key is a file of yours: replace it, give minions its public half, and reload")
	}
	secrets, err := t.rows.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	r := &Rotation{old: secrets[key.secret], make: func() ([]byte, error) { return t.newSecret(key.secret) }}
	if r.old.Value == nil {
		return nil, invalidf("the tenant's %s has not been made yet, so there is nothing to replace", name)
	}
	if running := overlapOf(secrets, key.secret); overlap > 0 && !running.IsZero() {
		return nil, invalidf("the overlap of the last %s runs until %s; wait for that, or end both with --now", name, when(running))
	}
	if overlap > 0 {
		r.until = time.Now().Add(overlap)
	}
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	r.Do = func(ctx context.Context, actor string) (string, error) { return "", t.rotate(ctx, actor, name, r) }
	return r, key.plan(l, ctx, r)
}

func (t *Tenant) rotate(ctx context.Context, actor, name string, r *Rotation) error {
	fresh, err := r.make()
	if err != nil {
		return err
	}
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		if current, err := tx.Secret(tx.Context(), r.old.Name); err != nil {
			return err
		} else if !bytes.Equal(current.Value, r.old.Value) {
			return invalidf("somebody else has just replaced the %s", name)
		}
		record := store.Record{Actor: actor, Action: "pki.rotate", Subject: name, Detail: "with no overlap"}
		err := errors.Join(tx.RotateSecret(r.old.Name, fresh), tx.DeleteSecret(previous(r.old.Name)))
		if err == nil && !r.until.IsZero() {
			record.Detail = "with an overlap until " + when(r.until)
			err = tx.KeepSecret(store.Secret{Name: previous(r.old.Name), Value: r.keep, Created: r.old.Created, Expires: r.until})
		}
		if err == nil && r.also != nil {
			err = r.also(tx)
		}
		return errors.Join(err, tx.Audit(record))
	})
}

func (t *live) planCA(ctx context.Context, r *Rotation) error {
	old, err := straittls.ParseCA(r.old.Value)
	if err != nil {
		return err
	}
	if c := t.Config(); c.Cert != "" || c.ACME {
		r.until = time.Time{}
		r.say("The tenant's certificate does not come from its own CA, so no minion will notice.")
		return nil
	}
	r.Minions = t.roster.Accepted()
	r.Hand = "if it connects by TLS, give it the new ca.crt or ca_fingerprint"
	if r.until.IsZero() {
		r.say("From its next connection, a minion that trusts only the old CA will refuse the master.")
	} else {
		r.keep, r.make = old.CertPEM(), func() ([]byte, error) { return old.Successor(t.name, r.until) }
		r.say("The old CA vouches for the new one until %s. Until then, minions may trust either.", when(r.until))
	}
	tokens, err := t.rows.Tokens(ctx)
	tokens = slices.DeleteFunc(tokens, func(token store.Token) bool { return token.UsesLeft == 0 || token.Expires.Before(time.Now()) })
	if len(tokens) > 0 {
		r.say("Join tokens that can still be used, of which there are %d, name the old CA and end with it.", len(tokens))
	}
	return err
}

// verifying splits the minions into those that are sent a signed master key, and the rest.
func (t *live) verifying(ctx context.Context) (signed, others []string, err error) {
	for _, id := range t.roster.Accepted() {
		switch on, err := t.isOn(ctx, t.Config().SignMasterKey, id); {
		case err != nil:
			return nil, nil, err
		case on:
			signed = append(signed, id)
		default:
			others = append(others, id)
		}
	}
	return signed, others, nil
}

func (t *live) planMasterKey(ctx context.Context, r *Rotation) error {
	signed, others, err := t.verifying(ctx)
	// Without a new sign-in, a minion would go on checking its pillar against the old key.
	r.until, r.also = time.Time{}, (*store.Tx).NewSalts
	r.Minions, r.Hand = others, "delete its minion_master.pub, and restart it"
	r.say("A minion knows one master key at a time, so there is no overlap: every minion signs in again now.")
	r.say("Minions that verify the master key's signature, of which there are %d, follow by themselves.", len(signed))
	r.say("Any minion that has master_finger set needs the new fingerprint.")
	if t.Config().KeySignature != "" {
		r.say("Those that verify must wait until you have made a new master_pubkey_signature, and reloaded.")
	}
	return err
}

func (t *live) planSigningKey(ctx context.Context, r *Rotation) (err error) {
	r.until, r.Hand = time.Time{}, "give it the new master_sign.pub"
	r.Minions, _, err = t.verifying(ctx)
	r.say("A reply carries one signature, so there is no overlap.")
	r.say("A minion that checks the signature at every sign-in fails at its next. The others fail when the master key changes.")
	return err
}

func (t *live) planGrainKey(_ context.Context, r *Rotation) error {
	r.keep, r.Hand = r.old.Value, "sign its grains again, with "+daemon.Command("master trust sign")
	r.Minions = slices.DeleteFunc(t.roster.Accepted(), func(id string) bool { return len(t.grantsFrom(policy.FromSigned, id)) == 0 })
	end := r.until
	if end.IsZero() {
		end = time.Now()
		r.say("Every grain that has been signed is void at once.")
	} else {
		r.say("Grains that have been signed hold until %s, at the latest.", when(end))
	}
	r.also = func(tx *store.Tx) error { return tx.LimitGrants(policy.FromSigned, end) }
	return nil
}

func (t *live) planTenantSecret(_ context.Context, r *Rotation) error {
	period := time.Duration(*t.Config().KeyPeriod)
	if r.until.IsZero() || period == 0 {
		r.until, r.also = time.Time{}, (*store.Tx).NewSalts
		r.say("Every minion gets new AES keys now, and signs in again by itself.")
		return nil
	}
	r.keep, r.until = r.old.Value, time.Now().Add(secretDelay+period)
	r.say("Each minion moves to the new secret at its next regular change of AES keys; the last by %s.", when(r.until))
	return nil
}
