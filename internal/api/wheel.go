package api

import (
	"crypto/rand"
	"crypto/rsa"
	"slices"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

// wheel has Salt's functions for keys. Its others write the master's files, and are left out.
func wheel() client {
	const accepting, rejecting = "match include_rejected=False include_denied=False", "match include_accepted=False include_denied=False"
	return client{"wheel", "salt/wheel/", acl.Wheel, map[string]function{
		"key.list_all":      {call: func(r *request, _ *value.Map) (any, error) { return r.listStates(KeyStates) }},
		"key.list":          {params: "match", call: keyList},
		"key.glob_match":    {params: "match", call: keyMatch},
		"key.name_match":    {params: "match", call: keyMatch},
		"key.print":         {params: "match", call: keyPrint},
		"key.finger":        {params: "match hash_type=sha256", call: keyFinger},
		"key.finger_master": {params: "hash_type=sha256", call: keyFingerMaster},
		"key.accept":        {params: accepting, call: keyChange(master.Accept, false)},
		"key.accept_dict":   {params: accepting, call: keyChange(master.Accept, true)},
		"key.reject":        {params: rejecting, call: keyChange(master.Reject, false)},
		"key.reject_dict":   {params: rejecting, call: keyChange(master.Reject, true)},
		"key.delete":        {params: "match", call: keyChange(master.Delete, false)},
		"key.delete_dict":   {params: "match", call: keyChange(master.Delete, true)},
		"key.gen":           {params: "id_= keysize=2048", call: func(r *request, args *value.Map) (any, error) { return r.generateKey(args) }},
		"key.gen_accept":    {params: "id_ keysize=2048 force=False", call: keyGenerateAccepted},
	}}
}

func (r *request) listStates(states []store.KeyState) (any, error) {
	keys, err := r.findKeys(func(string) bool { return true }, false)
	if err != nil {
		return nil, err
	}
	listed := ListKeys(keys, states, true)
	if len(states) > 1 {
		local, err := r.localKeys()
		if err != nil {
			return nil, err
		}
		listed.Set("local", local.Keys())
	}
	return listed, nil
}

func keyList(r *request, args *value.Map) (any, error) {
	states, _ := StatesNamed(args.Text("match"))
	return r.listStates(states)
}

func keyMatch(r *request, args *value.Map) (any, error) {
	keys, err := r.matchKeys(words(args.Get("match")), false)
	return ListKeys(keys, KeyStates, false), err
}

func keyPrint(r *request, args *value.Map) (any, error) {
	keys, err := r.matchKeys(words(args.Get("match")), true)
	return DetailKeys(keys), err
}

func checkHashType(args *value.Map) error {
	if args.Get("hash_type") != "sha256" {
		return invalid("fingerprints are sha256 only")
	}
	return nil
}

func keyFinger(r *request, args *value.Map) (any, error) {
	if err := checkHashType(args); err != nil {
		return nil, err
	}
	keys, err := r.matchKeys(words(args.Get("match")), false)
	return DetailKeys(keys), err
}

func keyFingerMaster(r *request, args *value.Map) (any, error) {
	if err := checkHashType(args); err != nil {
		return nil, err
	}
	local, err := r.localKeys()
	return value.MapOf("local", copyFields(&value.Map{}, local, "master.pub")), err
}

// keyChange returns a function that acts on the keys that match globs or, byFolder, on ids under the names of their
// states. As in Salt, it returns the states that those ids are in afterwards.
func keyChange(act master.Act, byFolder bool) func(*request, *value.Map) (any, error) {
	return func(r *request, args *value.Map) (any, error) {
		listed := map[Key]bool{}
		wanted, err := matchGlobs(words(args.Get("match")))
		if err != nil && !byFolder {
			return nil, err
		}
		if byFolder {
			for state, folder := range folders {
				for _, id := range args.Map("match").List(folder) {
					listed[Key{ID: value.Str(id), State: state}], listed[Key{ID: value.Str(id)}] = true, true
				}
			}
			wanted = func(id string) bool { return listed[Key{ID: id}] }
		}
		keys, err := r.findKeys(wanted, false)
		keys = slices.DeleteFunc(keys, func(key Key) bool {
			included := act == master.Delete || key.State == store.Pending || isTrue(args.Get("include_"+string(key.State)))
			return !included || byFolder && !listed[Key{ID: key.ID, State: key.State}]
		})
		if err == nil && !byFolder {
			err = r.authorizeKeys(act, keys)
		}
		if err == nil {
			_, err = r.changeKeys(act, keys)
		}
		if err == nil {
			keys, err = r.findKeys(wanted, false)
		}
		return ListKeys(keys, KeyStates, false), err
	}
}

func (r *request) generateKey(args *value.Map) (*value.Map, error) {
	bits, ok := map[string]int{"2048": 2048, "3072": 3072, "4096": 4096}[value.Str(args.Get("keysize"))]
	if !ok {
		return nil, invalid("keysize must be 2048, 3072 or 4096")
	}
	if err := r.server.keyMakers.Acquire(r.ctx, 1); err != nil {
		return nil, err
	}
	defer r.server.keyMakers.Release(1)
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return nil, err
	}
	return value.MapOf("priv", string(auth.PrivateText(key)), "pub", auth.PublicText(&key.PublicKey)), nil
}

// keyGenerateAccepted returns an empty map if the id has a key already, unless force has it deleted first.
func keyGenerateAccepted(r *request, args *value.Map) (any, error) {
	id := value.Str(args.Get("id_"))
	if err := auth.CheckID(id); err != nil {
		return nil, invalid("%v", err)
	}
	pair, err := r.generateKey(args)
	if err != nil {
		return nil, err
	}
	if isTrue(args.Get("force")) {
		old, err := r.findKeys(func(other string) bool { return other == id }, false)
		if err == nil {
			_, err = r.changeKeys(master.Delete, old)
		}
		if err != nil {
			return nil, err
		}
	}
	err = r.tenant.Rows().Update(r.ctx, func(tx *store.Tx) error {
		if _, err := tx.Minion(tx.Context(), id); err == nil || ignoreNotFound(err) != nil {
			return err
		}
		return tx.PutMinion(id, store.Pending, pair.Text("pub"))
	})
	if err != nil {
		return nil, err
	}
	accepted, err := r.tenant.ChangeKeys(r.ctx, r.who.name, master.Accept, []master.Key{{ID: id, State: store.Pending, PublicKey: pair.Text("pub")}})
	if len(accepted) == 0 {
		return &value.Map{}, err
	}
	return pair, err
}
