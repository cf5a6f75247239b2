package store

import (
	"context"
	"crypto/rand"
	"iter"
	"time"
)

// A KeyState is one of Salt's four.
type KeyState string

// An id has one key that is pending, accepted or rejected, and may have another that is denied.
const (
	Pending  KeyState = "pending"
	Accepted KeyState = "accepted"
	Rejected KeyState = "rejected"
	Denied   KeyState = "denied"
)

// A Minion is an id and a key.
type Minion struct {
	ID        string
	State     KeyState
	PublicKey string
	// Salt goes into the minion's AES keys. It is drawn anew at each change of state.
	Salt []byte
	// Version is the highest envelope version in which the key has sent a valid box, and Suite is the last box's.
	Version, Suite int
	Changed        time.Time
	// Address is where a box under the key last came from, or empty.
	Address string
}

const minionColumns = `SELECT id, state, public_key, salt, version, suite, changed, address FROM minions `

func minionFields(m *Minion) []any {
	return []any{&m.ID, &m.State, &m.PublicKey, &m.Salt, &m.Version, &m.Suite, timeIn{&m.Changed}, &m.Address}
}

// Minion returns the pending, accepted or rejected key of an id, or ErrNotFound.
func (v View) Minion(ctx context.Context, id string) (Minion, error) {
	return one(ctx, v.sql, minionFields, minionColumns+`WHERE tenant = $1 AND id = $2`, v.tenant, id)
}

// Minions yields the pending, accepted and rejected keys.
func (v View) Minions(ctx context.Context) iter.Seq2[Minion, error] {
	return v.minionsFrom(ctx, "", "")
}

// minionsFrom yields the keys that meet a further condition, from an id on.
func (v View) minionsFrom(ctx context.Context, first, condition string) iter.Seq2[Minion, error] {
	return paged(func(after Minion) ([]Minion, error) {
		return all(ctx, v.sql, minionFields, minionColumns+`WHERE tenant = $1 AND id >= $2 AND id <> $3 `+condition+` ORDER BY id LIMIT $4`,
			v.tenant, max(first, after.ID), after.ID, pageSize)
	})
}

// PutMinion gives an id a pending, accepted or rejected key, in place of any that it had.
func (tx *Tx) PutMinion(id string, state KeyState, publicKey string) error {
	tx.note(Change{Kind: MinionChanged, Minion: id})
	err := tx.run(`INSERT INTO minions VALUES ($1, $2, $3, $4, $5, 0, 0, $6, '')
		ON CONFLICT (tenant, id) DO UPDATE SET
			version = CASE WHEN minions.public_key = excluded.public_key THEN minions.version ELSE 0 END,
			state = excluded.state, public_key = excluded.public_key, salt = excluded.salt, changed = excluded.changed`,
		tx.tenant, id, string(state), publicKey, newSalt(), micros(time.Now()))
	if err != nil || state != Rejected {
		return err
	}
	return tx.withdraw(keyRows, "id", id)
}

func newSalt() []byte {
	salt := make([]byte, 16)
	rand.Read(salt)
	return salt
}

// NewSalts ends the AES keys of all the tenant's minions, so that each must sign in again.
func (tx *Tx) NewSalts() error {
	tx.note(Change{Kind: Everything})
	ids, err := all(tx.ctx, tx.sql, column[string], `SELECT id FROM minions WHERE tenant = $1`, tx.tenant)
	if err != nil {
		return err
	}
	var b batch
	for _, id := range ids {
		b.add(`UPDATE minions SET salt = $3 WHERE tenant = $1 AND id = $2`, tx.tenant, id, newSalt())
	}
	return tx.runAll(b)
}

// RecordVersion notes how a minion spoke. A version is never lowered.
func (tx *Tx) RecordVersion(id string, version, suite int) error {
	tx.note(Change{Kind: MinionChanged, Minion: id})
	return tx.run(`UPDATE minions SET version = $3, suite = $4 WHERE tenant = $1 AND id = $2 AND version <= $3`,
		tx.tenant, id, version, suite)
}

// DeleteMinion deletes an id's key, with all that the key had earned: grains, mine, last highstate, grants and signed
// grains. If the key was never accepted, the operator's grant stays: it waits for the id's real owner, and keeps an open token from
// enrolling that id.
func (tx *Tx) DeleteMinion(id string) error {
	key, err := optional(tx.Minion(tx.ctx, id))
	if err != nil {
		return err
	}
	keptSource := ""
	if key.State == Pending || key.State == Rejected && key.Version == 0 {
		keptSource = "operator"
	}
	const ofMinion = ` WHERE tenant = $1 AND minion = $2`
	bytes, err := one(tx.ctx, tx.sql, column[int64], `SELECT COALESCE(SUM(size), 0) FROM (SELECT length(claimed) AS size FROM grains`+ofMinion+`
		UNION ALL SELECT length(failures) FROM highstates`+ofMinion+` UNION ALL SELECT `+storedMineSize+` FROM mine`+ofMinion+`) AS sizes`, tx.tenant, id)
	if err != nil {
		return err
	}
	var b batch // since every other update waits for each round trip
	b.add(keyRows.withdrawal("id"), tx.tenant, id, micros(time.Now()))
	b.add(trustRows.withdrawal("minion"), tx.tenant, id, micros(time.Now()))
	b.add(`DELETE FROM minions WHERE tenant = $1 AND id = $2`, tx.tenant, id)
	b.add(`DELETE FROM grants`+ofMinion+` AND source <> $3`, tx.tenant, id, keptSource)
	for _, table := range []string{"grains", "highstates", "mine", "pillars", "last_seen"} {
		b.add(`DELETE FROM `+table+ofMinion, tx.tenant, id)
	}
	b.add(nextGeneration, tx.tenant, id)
	tx.grown -= bytes
	tx.note(Change{Kind: ClaimsChanged, Minion: id})
	tx.note(Change{Kind: MinionChanged, Minion: id})
	return tx.runAll(b)
}

const deniedColumns = `SELECT minion, public_key, changed FROM denied_keys `

func deniedFields(m *Minion) []any {
	m.State = Denied
	return []any{&m.ID, &m.PublicKey, timeIn{&m.Changed}}
}

// DeniedKey returns the denied key of an id, or ErrNotFound.
func (v View) DeniedKey(ctx context.Context, id string) (Minion, error) {
	return one(ctx, v.sql, deniedFields, deniedColumns+`WHERE tenant = $1 AND minion = $2`, v.tenant, id)
}

// DeniedKeys yields the denied keys.
func (v View) DeniedKeys(ctx context.Context) iter.Seq2[Minion, error] { return v.deniedFrom(ctx, "") }

func (v View) deniedFrom(ctx context.Context, first string) iter.Seq2[Minion, error] {
	return paged(func(after Minion) ([]Minion, error) {
		return all(ctx, v.sql, deniedFields, deniedColumns+`WHERE tenant = $1 AND minion >= $2 AND minion <> $3 ORDER BY minion LIMIT $4`,
			v.tenant, max(first, after.ID), after.ID, pageSize)
	})
}

// PutDeniedKey notes a key that was offered for an id that has another.
func (tx *Tx) PutDeniedKey(id, publicKey string) error {
	return tx.run(`INSERT INTO denied_keys VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, minion) DO UPDATE SET public_key = excluded.public_key, changed = excluded.changed`,
		tx.tenant, id, publicKey, micros(time.Now()))
}

// DeleteDeniedKey forgets an id's denied key.
func (tx *Tx) DeleteDeniedKey(id string) error {
	return tx.run(`DELETE FROM denied_keys WHERE tenant = $1 AND minion = $2`, tx.tenant, id)
}
