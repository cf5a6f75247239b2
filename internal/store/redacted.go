package store

import (
	"context"
	"errors"

	"strait/internal/redact"
	"strait/internal/value"
	"strait/internal/wire"
)

// Jobs, returns, events, grains, the mine and the audit log never hold a join token or a signed grain. Each is redacted
// when it is written, and again when it is read, since an earlier release may have written it.

// Redacted returns msgpack as the store keeps it. Unless that holds a token or a signed grain, it is returned as it is.
func Redacted(packed []byte) []byte {
	if !redact.Suspect(packed) {
		return packed
	}
	return wire.ReplaceText(packed, redact.Bytes)
}

func (tx *Tx) sealRedacted(purpose string, packed []byte) ([]byte, error) {
	return tx.seal(purpose, Redacted(packed))
}

func (v View) openRedacted(ctx context.Context, purpose string, stored []byte) ([]byte, error) {
	packed, err := v.open(ctx, purpose, stored)
	if err == nil && purpose == inReturns {
		packed, err = unpackReturn(packed)
	}
	return Redacted(packed), err
}

// A job may have to hand a token or a signed grain to a minion. Its stored load then has the field wholeField: the load
// as it was given, in a box under the secret wholeKey. DropWholeLoad deletes that field.
const (
	wholeField = "strait_whole_load"
	wholeKey   = "job-key"
)

// sealLoad returns a job's load as it is to be stored.
func (tx *Tx) sealLoad(job Job) ([]byte, error) {
	packed := wire.Marshal(job.Load)
	if !redact.Suspect(packed) || job.HoldUntil.IsZero() { // a minion's own job is never sent
		return tx.sealRedacted(inJobs, packed)
	}
	key, err := tx.readWholeKey(tx.ctx)
	if errors.Is(err, ErrNotFound) {
		key = wire.RandomKey()
		err = tx.PutSecret(wholeKey, key.Text())
	}
	if err != nil {
		return nil, err
	}
	load := job.Load.Copy()
	load.Set(wholeField, key.Seal("", wire.Packed(packed)))
	return tx.sealRedacted(inJobs, wire.Marshal(load))
}

func (v View) readWholeKey(ctx context.Context) (*wire.Key, error) {
	secret, err := v.Secret(ctx, wholeKey)
	if err != nil {
		return nil, err
	}
	return wire.ParseKey(secret.Value)
}

// openLoad gives a job its Load, and keeps what WholeLoad needs.
func (v View) openLoad(ctx context.Context, job *Job, stored []byte) error {
	packed, err := v.open(ctx, inJobs, stored)
	if err != nil {
		return err
	}
	if job.Load, err = wire.UnmarshalMap(Redacted(packed)); err != nil {
		return err
	}
	job.wholeBox = job.Load.Bytes(wholeField)
	job.Load.Delete(wholeField)
	if redact.Suspect(packed) {
		job.unredacted = packed
	}
	return nil
}

// WholeLoad returns a job's load with its tokens and signed grains. It is for sending the job, and for nothing else.
func (v View) WholeLoad(ctx context.Context, job Job) (*value.Map, error) {
	switch {
	case job.wholeBox != nil:
		key, err := v.readWholeKey(ctx)
		if err != nil {
			return nil, err
		}
		packed, err := key.Open("", job.wholeBox)
		if err != nil {
			return nil, errors.Join(ErrNotFound, err) // trying again cannot help, and would hold up later jobs
		}
		return wire.UnmarshalMap(packed)
	case job.unredacted != nil:
		return wire.UnmarshalMap(job.unredacted)
	}
	return job.Load, nil
}

// DropWholeLoad leaves a job with only its redacted load. Call it once no node may send the job any more.
func (tx *Tx) DropWholeLoad(serial int64) error {
	job, err := optional(tx.Job(tx.ctx, serial))
	if err != nil || job.wholeBox == nil && job.unredacted == nil {
		return err
	}
	load, err := tx.sealRedacted(inJobs, wire.Marshal(job.Load))
	if err != nil {
		return err
	}
	before, err := one(tx.ctx, tx.sql, column[int64], `SELECT length(load) FROM jobs WHERE tenant = $1 AND serial = $2`, tx.tenant, serial)
	if err != nil {
		return err
	}
	tx.grown += int64(len(load)) - before
	return tx.run(`UPDATE jobs SET load = $3 WHERE tenant = $1 AND serial = $2`, tx.tenant, serial, load)
}
