package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"strait/internal/daemon"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/store"
	straittls "strait/tls"
)

// A tenantKey is a secret as operators know it.
type tenantKey struct {
	name, secret string
	plan         func(*Dependents, context.Context, *Rotation) error
}

var tenantKeys = []tenantKey{
	{"ca", CAKey, (*Dependents).planCA},
	{"master-key", MasterKey, (*Dependents).planMasterKey},
	{"signing-key", SigningKey, (*Dependents).planSigningKey},
	{"grain-key", GrainKey, (*Dependents).planGrainKey},
	{"tenant-secret", TenantSecret, (*Dependents).planTenantSecret},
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

// Dependents is what rests on a tenant's keys, and so decides the effects of a rotation.
type Dependents struct {
	Accepted []string // the minions
	// GetsSignature reports whether a minion is sent the master key's signature.
	GetsSignature   func(ctx context.Context, id string) (bool, error)
	HasSignedGrains func(id string) bool
	ServesOwnCA     bool          // the tenant's certificate comes from its CA
	KeyPeriod       time.Duration // publish_session

	ring   *Keyring
	config *Config
}

// A Rotation is a change of key that is planned, and not yet made.
type Rotation struct {
	// Effects say what will happen, in sentences.
	Effects []string
	// Minions are those that the operator must update, and Hand says how.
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

// Say adds an effect.
func (r *Rotation) Say(format string, a ...any) {
	r.Effects = append(r.Effects, fmt.Sprintf(format, a...))
}

func when(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 MST") }

// PlanRotation prepares to replace one of the tenant's keys. Where the protocol allows, the old one is honoured for the
// overlap, which may be zero. It calls find only if the key can be replaced.
func (k *Keyring) PlanRotation(ctx context.Context, c *Config, name string, overlap time.Duration, find func() (*Dependents, error)) (*Rotation, error) {
	i := slices.IndexFunc(tenantKeys, func(key tenantKey) bool { return key.name == name })
	if i < 0 {
		return nil, refusal.Invalidf("a tenant has no key %q", name)
	}
	key := tenantKeys[i]
	if key.secret == SigningKey && (c.SignKey != "" || c.KeySignature != "") {
		return nil, refusal.Invalidf("the signing key is a file of yours: replace it, give minions its public half, and reload")
	}
	secrets, err := k.rows.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	r := &Rotation{old: secrets[key.secret], make: func() ([]byte, error) { return k.newSecret(key.secret) }}
	if r.old.Value == nil {
		return nil, refusal.Invalidf("the tenant's %s has not been made yet, so there is nothing to replace", name)
	}
	if running := overlapOf(secrets, key.secret); overlap > 0 && !running.IsZero() {
		return nil, refusal.Invalidf("the overlap of the last %s runs until %s; wait for that, or end both with --now", name, when(running))
	}
	if overlap > 0 {
		r.until = time.Now().Add(overlap)
	}
	d, err := find()
	if err != nil {
		return nil, err
	}
	d.ring, d.config = k, c
	r.Do = func(ctx context.Context, actor string) (string, error) { return "", k.rotate(ctx, actor, name, r) }
	return r, key.plan(d, ctx, r)
}

func (k *Keyring) rotate(ctx context.Context, actor, name string, r *Rotation) error {
	fresh, err := r.make()
	if err != nil {
		return err
	}
	return k.rows.Update(ctx, func(tx *store.Tx) error {
		if current, err := tx.Secret(tx.Context(), r.old.Name); err != nil {
			return err
		} else if !bytes.Equal(current.Value, r.old.Value) {
			return refusal.Invalidf("somebody else has just replaced the %s", name)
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

func (d *Dependents) planCA(ctx context.Context, r *Rotation) error {
	old, err := straittls.ParseCA(r.old.Value)
	if err != nil {
		return err
	}
	if !d.ServesOwnCA {
		r.until = time.Time{}
		r.Say("The tenant's certificate does not come from its own CA, so no minion will notice.")
		return nil
	}
	r.Minions = d.Accepted
	r.Hand = "if it connects by TLS, give it the new ca.crt or ca_fingerprint"
	if r.until.IsZero() {
		r.Say("From its next connection, a minion that trusts only the old CA will refuse the master.")
	} else {
		r.keep, r.make = old.CertPEM(), func() ([]byte, error) { return old.Successor(d.ring.tenant, r.until) }
		r.Say("The old CA vouches for the new one until %s. Until then, minions may trust either.", when(r.until))
	}
	tokens, err := d.ring.rows.Tokens(ctx)
	tokens = slices.DeleteFunc(tokens, func(token store.Token) bool { return token.UsesLeft == 0 || token.Expires.Before(time.Now()) })
	if len(tokens) > 0 {
		r.Say("Join tokens that can still be used, of which there are %d, name the old CA and end with it.", len(tokens))
	}
	return err
}

// verifying splits the minions into those that are sent a signed master key, and the rest.
func (d *Dependents) verifying(ctx context.Context) (signed, others []string, err error) {
	for _, id := range d.Accepted {
		switch on, err := d.GetsSignature(ctx, id); {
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

func (d *Dependents) planMasterKey(ctx context.Context, r *Rotation) error {
	signed, others, err := d.verifying(ctx)
	// Without a new sign-in, a minion would go on checking its pillar against the old key.
	r.until, r.also = time.Time{}, (*store.Tx).NewSalts
	r.Minions, r.Hand = others, "delete its minion_master.pub, and restart it"
	r.Say("A minion knows one master key at a time, so there is no overlap: every minion signs in again now.")
	r.Say("Minions that verify the master key's signature, of which there are %d, follow by themselves.", len(signed))
	r.Say("Any minion that has master_finger set needs the new fingerprint.")
	if d.config.KeySignature != "" {
		r.Say("Those that verify must wait until you have made a new master_pubkey_signature, and reloaded.")
	}
	return err
}

func (d *Dependents) planSigningKey(ctx context.Context, r *Rotation) (err error) {
	r.until, r.Hand = time.Time{}, "give it the new master_sign.pub"
	r.Minions, _, err = d.verifying(ctx)
	r.Say("A reply carries one signature, so there is no overlap.")
	r.Say("A minion that checks the signature at every sign-in fails at its next. The others fail when the master key changes.")
	return err
}

func (d *Dependents) planGrainKey(_ context.Context, r *Rotation) error {
	r.keep, r.Hand = r.old.Value, "sign its grains again, with "+daemon.Command("master trust sign")
	r.Minions = slices.DeleteFunc(d.Accepted, func(id string) bool { return !d.HasSignedGrains(id) })
	end := r.until
	if end.IsZero() {
		end = time.Now()
		r.Say("Every grain that has been signed is void at once.")
	} else {
		r.Say("Grains that have been signed hold until %s, at the latest.", when(end))
	}
	r.also = func(tx *store.Tx) error { return tx.LimitGrants(policy.FromSigned, end) }
	return nil
}

func (d *Dependents) planTenantSecret(_ context.Context, r *Rotation) error {
	period := d.KeyPeriod
	if r.until.IsZero() || period == 0 {
		r.until, r.also = time.Time{}, (*store.Tx).NewSalts
		r.Say("Every minion gets new AES keys now, and signs in again by itself.")
		return nil
	}
	r.keep, r.until = r.old.Value, time.Now().Add(secretDelay+period)
	r.Say("Each minion moves to the new secret at its next regular change of AES keys; the last by %s.", when(r.until))
	return nil
}
