package fleet

import (
	"bytes"

	"github.com/tinylib/msgp/msgp"

	"strait/internal/target"
	"strait/internal/value"
	"strait/internal/wire"
)

// These bound the different claims that an unpacker keeps, and their packed bytes.
const (
	maxKept      = 4096
	maxKeptBytes = 256 << 10
)

// unpackedClaims are those of a minion's claims that a target may read.
type unpackedClaims struct {
	grains *value.Map
	empty  bool
	memo   *target.Memo // nil unless other minions may share them
}

// An unpacker unpacks claims for one matcher. What many minions claim alike is unpacked, and searched, only once.
type unpacker struct {
	plan      *plan
	keys      map[string]any             // the plan's, each ready to be a map's key
	kept      map[string]*unpackedClaims // by their packed form
	keptBytes int
	spare     unpackedClaims
}

func newUnpacker(p *plan) *unpacker {
	u := &unpacker{plan: p, keys: map[string]any{}, kept: map[string]*unpackedClaims{}, spare: unpackedClaims{grains: &value.Map{}}}
	for _, key := range p.keys {
		u.keys[key] = key
	}
	return u
}

// unpack returns claims that are valid until the next call.
func (u *unpacker) unpack(packed []byte) (_ *unpackedClaims, err error) {
	if kept := u.kept[string(packed)]; kept != nil {
		return kept, nil
	}
	claimed := &u.spare
	if u.plan.indexed && len(u.kept) < maxKept && u.keptBytes+len(packed) <= maxKeptBytes {
		packed = bytes.Clone(packed) // which unpacked values may refer to
		claimed = &unpackedClaims{grains: &value.Map{}, memo: &target.Memo{Same: u.plan.policy.BelievesClaim}}
		u.kept[string(packed)], u.keptBytes = claimed, u.keptBytes+len(packed)
	}
	switch claimed.grains.Clear(); {
	case len(packed) == 0:
	case u.plan.allGrains:
		claimed.grains, err = wire.UnmarshalMap(packed)
	default:
		err = u.unpackKeys(packed, claimed.grains)
	}
	claimed.empty = claimed.grains.Len() == 0
	return claimed, err
}

// unpackKeys is [wire.UnmarshalKeys] for the plan's keys, and allocates only their values.
func (u *unpacker) unpackKeys(packed []byte, into *value.Map) error {
	count, rest, err := msgp.ReadMapHeaderBytes(packed)
	for ; count > 0 && err == nil; count-- {
		key, start, notText := msgp.ReadStringZC(rest)
		if notText != nil {
			if start, err = msgp.Skip(rest); err != nil {
				return err
			}
		}
		rest, err = msgp.Skip(start)
		if name, wanted := u.keys[string(key)]; wanted && notText == nil && err == nil {
			var grain any
			grain, err = wire.Unmarshal(start[:len(start)-len(rest)])
			into.Set(name, grain)
		}
	}
	return err
}
