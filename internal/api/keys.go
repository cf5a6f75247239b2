package api

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"strait/auth"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

func keyRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/keys", anyUser, listKeys},
		{"GET /v1/tenants/{tenant}/keys/local", anyUser, listLocalKeys},
		{"POST /v1/tenants/{tenant}/keys/{act}", anyUser, changeKeys},
	}
}

// A Key is a minion's, as the API shows it.
type Key struct {
	ID    string         `json:"id"`
	State store.KeyState `json:"state"`
	// Fingerprint, in a key that is to be changed, may be empty. If it is not, only that very key is changed.
	Fingerprint string `json:"fingerprint,omitempty"`
	PublicKey   string `json:"pub,omitempty"`
}

// listKeys takes match, which is globs joined by commas, and pub=true for the text of each key.
func listKeys(r *request) (any, error) {
	if err := r.requireCall(wheel(), "key.list_all", nil); err != nil {
		return nil, err
	}
	query := r.http.URL.Query()
	return r.matchKeys(strings.Split(cmp.Or(query.Get("match"), "*"), ","), query.Get("pub") == "true")
}

func (r *request) matchKeys(globs []string, withText bool) ([]Key, error) {
	wanted, err := matchGlobs(globs)
	if err != nil {
		return nil, err
	}
	return r.findKeys(wanted, withText)
}

// findKeys returns keys in salt-key's order, which ignores letter case.
func (r *request) findKeys(wanted func(id string) bool, withText bool) ([]Key, error) {
	found := []Key{}
	for key, err := range r.tenant.Keys(r.ctx) {
		if err != nil {
			return nil, err
		}
		if !wanted(key.ID) {
			continue
		}
		shown := Key{ID: key.ID, State: key.State, Fingerprint: auth.Fingerprint(key.PublicKey)}
		if withText {
			shown.PublicKey = key.PublicKey
		}
		found = append(found, shown)
	}
	slices.SortStableFunc(found, func(a, b Key) int { return strings.Compare(strings.ToLower(a.ID), strings.ToLower(b.ID)) })
	return found, nil
}

// listLocalKeys returns the fingerprints of the tenant's own public keys, by the names of Salt's files.
func listLocalKeys(r *request) (any, error) { return r.localKeys() }

func (r *request) localKeys() (*value.Map, error) {
	m, err := r.tenant.Master(r.ctx)
	if err != nil {
		return nil, err
	}
	keys := value.MapOf("master.pub", auth.Fingerprint(m.PublicText()))
	if r.tenant.Config().SignMasterKey.Used() {
		if signer, err := r.tenant.SigningPublicKey(r.ctx); err == nil { // one that is kept offline may be unknown
			keys.Set("master_sign.pub", auth.Fingerprint(auth.PublicText(signer)))
		}
	}
	return keys, nil
}

// changeKeys accepts, rejects or deletes those of the given keys that are still as described, and returns them.
func changeKeys(r *request) (any, error) {
	var keys []Key
	if err := r.decode(&keys); err != nil {
		return nil, err
	}
	act := master.Act(r.http.PathValue("act"))
	if err := r.authorizeKeys(act, keys); err != nil {
		return nil, err
	}
	return r.changeKeys(act, keys)
}

// authorizeKeys asks for the right that changing each key alone would need through the wheel. A rule about the match
// thus holds for every id, whichever glob or list has picked it.
func (r *request) authorizeKeys(act master.Act, keys []Key) error {
	client := wheel()
	for _, key := range keys {
		given := value.MapOf("match", key.ID)
		if act != master.Delete && key.State != store.Pending {
			given.Set("include_"+string(key.State), true)
		}
		if err := r.requireCall(client, "key."+string(act), given); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) changeKeys(act master.Act, keys []Key) ([]Key, error) {
	var exact []master.Key
	for _, key := range keys {
		find := r.tenant.Rows().Minion
		if key.State == store.Denied {
			find = r.tenant.Rows().DeniedKey
		}
		if auth.CheckID(key.ID) != nil {
			continue
		}
		row, err := find(r.ctx, key.ID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		if err == nil && (key.Fingerprint == "" || key.Fingerprint == auth.Fingerprint(row.PublicKey)) {
			exact = append(exact, master.Key{ID: key.ID, State: key.State, PublicKey: row.PublicKey})
		}
	}
	done, err := r.tenant.ChangeKeys(r.ctx, r.who.name, act, exact)
	changed := make([]Key, len(done))
	for i, key := range done {
		changed[i] = Key{ID: key.ID, State: key.State, Fingerprint: auth.Fingerprint(key.PublicKey)}
	}
	return changed, err
}
