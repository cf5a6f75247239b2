package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"slices"
	"strings"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/enrol"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// maxKeyMakers bounds the RSA keys that are made at once. Each may take a core for seconds, outside any tenant's share.
const maxKeyMakers = 1

// The operations on keys need the rights to these functions of the wheel, whichever front end asks.
var (
	listKeys = Function{Table: Wheel, Name: "key.list_all"}
	keyActs  = map[client.KeyAct]Function{
		client.Accept: {Table: Wheel, Name: "key.accept", Params: []string{"match", "include_rejected", "include_denied"}},
		client.Reject: {Table: Wheel, Name: "key.reject", Params: []string{"match", "include_accepted", "include_denied"}},
		client.Delete: {Table: Wheel, Name: "key.delete", Params: []string{"match"}},
	}
)

// Keys are the operations on minions' keys.
type Keys struct{ caller *Caller }

// Keys returns the operations on minions' keys.
func (c *Caller) Keys() Keys { return Keys{c} }

// List is [KeyTable.Find].
func (k Keys) List(ctx context.Context, search KeySearch) ([]client.Key, error) {
	op, err := k.caller.begin(ctx, mayCall(listKeys, nil))
	if err != nil {
		return nil, err
	}
	return KeyTable{op}.Find(search)
}

// Local is [KeyTable.Local]. Any user may ask, as any minion may.
func (k Keys) Local(ctx context.Context) (*value.Map, error) {
	op, err := k.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	return KeyTable{op}.Local()
}

// Change is [KeyTable.Change].
func (k Keys) Change(ctx context.Context, act client.KeyAct, keys []client.Key) ([]client.Key, error) {
	op, err := k.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	return KeyTable{op}.Change(act, keys)
}

func describeKey(id string, state store.KeyState, publicKey string) client.Key {
	return client.Key{ID: id, State: client.KeyState(state), Fingerprint: auth.Fingerprint(publicKey)}
}

// A KeyTable is a tenant's keys, within an operation that has begun.
type KeyTable struct{ op *operation }

// A KeySearch picks the keys whose id is one of IDs, or matches one of Globs.
type KeySearch struct {
	IDs, Globs []string
	States     []client.KeyState // empty for all
	WithText   bool
}

// Find returns keys in salt-key's order, which ignores letter case.
func (k KeyTable) Find(q KeySearch) ([]client.Key, error) {
	search := enrol.Search{IDs: q.IDs, Globs: q.Globs}
	for _, state := range q.States {
		if err := checkKeyState(state); err != nil {
			return nil, err
		}
		search.States = append(search.States, store.KeyState(state))
	}
	found := []client.Key{}
	err := k.op.services.Enrol.FindKeys(k.op.ctx, search, func(key enrol.Key) {
		shown := describeKey(key.ID, key.State, key.PublicKey)
		if q.WithText {
			shown.PublicKey = key.PublicKey
		}
		found = append(found, shown)
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(found, func(a, b client.Key) int {
		return cmp.Or(strings.Compare(strings.ToLower(a.ID), strings.ToLower(b.ID)), strings.Compare(a.ID, b.ID))
	})
	return found, nil
}

func checkKeyState(state client.KeyState) error {
	if !slices.Contains(client.KeyStates, state) {
		return refusal.Invalidf("state must be one of %v, not %.40q", client.KeyStates, state)
	}
	return nil
}

// Local returns the fingerprints of the tenant's own public keys, by the names of Salt's files.
func (k KeyTable) Local() (*value.Map, error) {
	m, err := k.op.services.Keyring.Master(k.op.ctx)
	if err != nil {
		return nil, err
	}
	keys := value.MapOf("master.pub", auth.Fingerprint(m.PublicText()))
	if k.op.tenant.Config().SignMasterKey.Used() {
		if signer, err := k.op.services.Setup.Signer.PublicKey(k.op.ctx); err == nil { // one that is kept offline may be unknown
			keys.Set("master_sign.pub", auth.Fingerprint(auth.PublicText(signer)))
		}
	}
	return keys, nil
}

// Change accepts, rejects or deletes those of the keys that are still as described, and returns them. It needs the right
// that changing each key alone would need, so a rule about the match holds for every id, whichever glob has picked it.
func (k KeyTable) Change(act client.KeyAct, keys []client.Key) ([]client.Key, error) {
	f, known := keyActs[act]
	if !known {
		return nil, refusal.Invalidf("%.40q is not something to do to a key", act)
	}
	for _, key := range keys {
		if err := mayCall(f, keyArguments(act, key))(k.op); err != nil {
			return nil, err
		}
	}
	return k.ChangeListed(act, keys)
}

// keyArguments returns the arguments with which the wheel would do an act to one key.
func keyArguments(act client.KeyAct, key client.Key) *value.Map {
	given := value.MapOf("match", key.ID)
	if act != client.Delete && key.State != client.Pending {
		given.Set("include_"+string(key.State), true)
	}
	return given
}

// ChangeListed is Change for a function whose own arguments list the ids, and so have been checked with its call.
func (k KeyTable) ChangeListed(act client.KeyAct, keys []client.Key) ([]client.Key, error) {
	var exact []enrol.Key
	for _, key := range keys {
		row, found, err := k.lookUp(key.ID, key.State)
		if err != nil {
			return nil, err
		}
		if !found || key.Fingerprint != "" && key.Fingerprint != auth.Fingerprint(row.PublicKey) {
			continue
		}
		if key.State == client.Denied && act != client.Delete {
			replaced, err := k.authorizeReplacing(key.ID)
			if err != nil {
				return nil, err
			}
			if key.Replaces != nil && *key.Replaces != replaced {
				continue
			}
		}
		exact = append(exact, enrol.Key{ID: key.ID, State: store.KeyState(key.State), PublicKey: row.PublicKey})
	}
	done, err := k.op.services.Enrol.ChangeKeys(k.op.ctx, k.op.who.Actor(), enrol.Act(act), exact)
	changed := make([]client.Key, len(done))
	for i, key := range done {
		changed[i] = describeKey(key.ID, key.State, key.PublicKey)
	}
	return changed, err
}

// lookUp returns an id's denied key or, for any other state, its main one.
func (k KeyTable) lookUp(id string, state client.KeyState) (_ store.Minion, found bool, _ error) {
	if auth.CheckID(id) != nil {
		return store.Minion{}, false, nil
	}
	find := k.op.rows().Minion
	if state == client.Denied {
		find = k.op.rows().DeniedKey
	}
	row, err := find(k.op.ctx, id)
	return row, err == nil, ignoreNotFound(err)
}

// authorizeReplacing needs the right to delete an id's key, if it has one, before another takes its place. It returns
// that key's fingerprint.
func (k KeyTable) authorizeReplacing(id string) (fingerprint string, _ error) {
	row, found, err := k.lookUp(id, client.Accepted)
	if !found {
		return "", err
	}
	if !mayDeleteKey(k.op.who.Principal, id) {
		return "", k.op.forbid("this would replace the key of %s, which needs the right to call key.delete", id)
	}
	return auth.Fingerprint(row.PublicKey), nil
}

func mayDeleteKey(who Principal, id string) bool {
	return keyActs[client.Delete].allows(who, value.MapOf("match", id))
}

// Generate returns a new pair of keys, as priv and pub.
func (k KeyTable) Generate(bits int) (*value.Map, error) {
	if bits != 2048 && bits != 3072 && bits != 4096 {
		return nil, refusal.Invalidf("keysize must be 2048, 3072 or 4096")
	}
	if err := k.op.keyMakers.Acquire(k.op.ctx, 1); err != nil {
		return nil, err
	}
	defer k.op.keyMakers.Release(1)
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return nil, err
	}
	return value.MapOf("priv", string(auth.PrivateText(key)), "pub", auth.PublicText(&key.PublicKey)), nil
}

// GenerateAccepted gives an id a new, accepted key, and returns the pair. It returns an empty map if the id has a key
// already, unless force has that deleted first.
func (k KeyTable) GenerateAccepted(id string, bits int, force bool) (*value.Map, error) {
	if err := auth.CheckID(id); err != nil {
		return nil, refusal.Invalidf("%v", err)
	}
	pair, err := k.Generate(bits)
	if err != nil {
		return nil, err
	}
	if force {
		old, err := k.Find(KeySearch{IDs: []string{id}})
		if err == nil {
			_, err = k.Change(client.Delete, old)
		}
		if err != nil {
			return nil, err
		}
	}
	err = k.op.rows().Update(k.op.ctx, func(tx *store.Tx) error {
		if _, err := tx.Minion(tx.Context(), id); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return tx.PutMinion(id, store.Pending, pair.Text("pub"))
	})
	if err != nil {
		return nil, err
	}
	fresh := []client.Key{describeKey(id, store.Pending, pair.Text("pub"))}
	accepted, err := k.ChangeListed(client.Accept, fresh)
	if err != nil { // nobody will hold its private half, so the key must not stay pending
		_, errDelete := k.ChangeListed(client.Delete, fresh)
		return nil, cmp.Or(errDelete, err)
	}
	if len(accepted) == 0 {
		return &value.Map{}, nil
	}
	return pair, nil
}
