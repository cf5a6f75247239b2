package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"strait/internal/pillar"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

// A Difference is a way in which a minion's pillar here is not Salt's. It names keys, and never quotes a value.
type Difference struct {
	Minion string `json:"minion"`
	Key    string `json:"key"` // with colons between its levels; empty if it is about the whole pillar
	What   string `json:"what"`

	failure   error // of the pillar here
	saltFails bool
}

func (d Difference) String() string {
	if d.Key == "" {
		return d.Minion + ": " + d.What
	}
	return fmt.Sprintf("%s: %q %s", d.Minion, d.Key, d.What)
}

// Compare compiles the pillar of each accepted minion twice, from the grains that it last claimed: here, and with the
// Salt that dir configures. It calls found for each difference, and returns how many minions it compared. If python is
// empty, it is the one that Salt's programs on PATH use.
func Compare(ctx context.Context, t *tenant.Tenant, dir, python string, found func(Difference)) (compared int, err error) {
	salt, err := readSalt(dir, &Report{})
	if err != nil {
		return 0, err
	}
	if python, err = pythonFor(python); err != nil {
		return 0, err
	}
	return compare(ctx, t, salt, python, &value.Map{}, found)
}

// compare is Compare for a Salt whose options are changed by overrides.
func compare(ctx context.Context, t *tenant.Tenant, salt *saltConfig, python string, overrides *value.Map, found func(Difference)) (compared int, err error) {
	scratch, err := os.MkdirTemp("", "strait-salt-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	var gpgDir string
	if exists(salt.gpgDir()) {
		var release func()
		if gpgDir, release, err = borrowGPG(ctx, salt.gpgDir()); err != nil {
			return 0, err
		}
		defer release()
	}
	compiler, err := startCompiler(ctx, python, filepath.Join(salt.dir, "master"), scratch, gpgDir)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(compiler.close(), err) }()
	if err := compiler.send(overrides); err != nil {
		return 0, err
	}

	for row, err := range t.Rows().Minions(ctx) {
		if err == nil && row.State == store.Accepted {
			compared++
			err = compareMinion(ctx, t, compiler, row.ID, found)
		}
		if err != nil {
			return compared, err
		}
	}
	return compared, nil
}

func compareMinion(ctx context.Context, t *tenant.Tenant, compiler *saltCompiler, id string, found func(Difference)) error {
	h, err := t.Acquire(ctx)
	if err != nil {
		return err
	}
	grains, err := h.Trust.Claimed(ctx, id)
	if err != nil {
		return err
	}
	grains.Set("id", id)
	own, err := h.Pillar.Environments(ctx, id)
	if err != nil {
		return err
	}
	answer, err := compiler.compile(id, grains, own)
	if err != nil {
		return errors.Join(errors.New("no answer came from Salt"), err)
	}
	theirs := answer.Map("pillar")
	saltFails := theirs == nil || theirs.Has("_errors")
	ours, err := h.Pillar.Compile(ctx, id, grains, pillar.Query{})
	report := func(key, what string) { found(Difference{id, key, what, err, saltFails}) }
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && saltFails:
		report("", "the pillar fails here, and in Salt too; master pillar says why")
	case err != nil:
		report("", "the pillar fails here, and not in Salt; master pillar says why")
	case saltFails:
		report("", "the pillar fails in Salt, and not here")
	default:
		data := ours.Data.Copy()
		if !theirs.Has("trusted_grains") {
			data.Delete("trusted_grains") // which is ours by design
		}
		differences("", data, theirs, report)
	}
	return nil
}

// differences finds the deepest keys at which two maps part. A list differs as a whole, since its items are values.
func differences(prefix string, ours, theirs *value.Map, found func(key, what string)) {
	for key, their := range theirs.All() {
		name := prefix + value.Str(key)
		our, has := ours.Lookup(key)
		ourMap, _ := our.(*value.Map)
		theirMap, _ := their.(*value.Map)
		switch {
		case !has:
			found(name, "is only in Salt")
		case ourMap != nil && theirMap != nil:
			differences(name+":", ourMap, theirMap, found)
		case !sameValue(our, their):
			found(name, "differs")
		}
	}
	for key := range ours.All() {
		if !theirs.Has(key) {
			found(prefix+value.Str(key), "is only here")
		}
	}
}

// sameValue is stricter than Python's ==, to which true is 1: a template would print the two differently.
func sameValue(a, b any) bool {
	return value.Repr(a) == value.Repr(b) || isNested(a) && value.Equal(a, b)
}
