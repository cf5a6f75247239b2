package runner

import (
	"slices"
	"strconv"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/value"
)

// wheelFunctions are Salt's, but for those that read or write the master's files.
func wheelFunctions() map[string]function {
	const accepting, rejecting = "match include_rejected=False include_denied=False", "match include_accepted=False include_denied=False"
	return map[string]function{
		"key.list_all":      {"", "List all keys, by state.", func(c call) (any, error) { return listStates(c, client.KeyStates) }},
		"key.list":          {"match", "List the keys in one state: accepted, unaccepted, rejected, denied or all.", keyList},
		"key.glob_match":    {"match", "List the keys that match a glob.", keyMatch},
		"key.name_match":    {"match", "The same as key.glob_match.", keyMatch},
		"key.print":         {"match", "Show the public keys that match a glob.", keyPrint},
		"key.key_str":       {"match", "The same as key.print.", keyPrint},
		"key.finger":        {"match hash_type=sha256", "Show the fingerprints of the keys that match a glob.", keyFinger},
		"key.finger_master": {"hash_type=sha256", "Show the fingerprint of the master's key.", keyFingerMaster},
		"key.accept":        {accepting, "Accept the pending keys that match a glob.", keyChange(client.Accept, false)},
		"key.accept_dict":   {accepting, "Accept keys, listed by state as in {minions_pre: [web01]}.", keyChange(client.Accept, true)},
		"key.reject":        {rejecting, "Reject the pending keys that match a glob.", keyChange(client.Reject, false)},
		"key.reject_dict":   {rejecting, "Reject keys, listed by state as in {minions_pre: [web01]}.", keyChange(client.Reject, true)},
		"key.delete":        {"match", "Delete the keys that match a glob.", keyChange(client.Delete, false)},
		"key.delete_dict":   {"match", "Delete keys, listed by state as in {minions: [web01]}.", keyChange(client.Delete, true)},
		"key.gen":           {"id_= keysize=2048", "Make a pair of keys, and store neither.", keyGenerate},
		"key.gen_accept":    {"id_ keysize=2048 force=False", "Make a pair of keys for an id, and accept the public one.", keyGenerateAccepted},
		"minions.connected": {"", "List the minions that are connected.", managePresent},
		"config.values":     {"", "Show the master options that clients go by. None is a secret.", func(c call) (any, error) { return c.PublicOptions() }},
	}
}

func listStates(c call, states []client.KeyState) (any, error) {
	keys, err := c.Keys().Find(ops.KeySearch{Globs: []string{"*"}, States: states})
	if err != nil {
		return nil, err
	}
	listed := client.ListKeys(keys, states, true)
	if len(states) > 1 {
		local, err := c.Keys().Local()
		if err != nil {
			return nil, err
		}
		listed.Set("local", local.Keys())
	}
	return listed, nil
}

func keyList(c call) (any, error) {
	states, _ := client.StatesNamed(c.args.Text("match"))
	return listStates(c, states)
}

func matchKeys(c call, withText bool) ([]client.Key, error) {
	return c.Keys().Find(ops.KeySearch{Globs: field.Words(c.args.Get("match")), WithText: withText})
}

func keyMatch(c call) (any, error) {
	keys, err := matchKeys(c, false)
	return client.ListKeys(keys, client.KeyStates, false), err
}

func keyPrint(c call) (any, error) {
	keys, err := matchKeys(c, true)
	return client.DetailKeys(keys), err
}

func checkHashType(args *value.Map) error {
	if args.Get("hash_type") != "sha256" {
		return refusal.Invalidf("fingerprints are sha256 only")
	}
	return nil
}

func keyFinger(c call) (any, error) {
	if err := checkHashType(c.args); err != nil {
		return nil, err
	}
	keys, err := matchKeys(c, false)
	return client.DetailKeys(keys), err
}

func keyFingerMaster(c call) (any, error) {
	if err := checkHashType(c.args); err != nil {
		return nil, err
	}
	local, err := c.Keys().Local()
	return value.MapOf("local", field.Copy(&value.Map{}, local, "master.pub")), err
}

// keyChange returns a function that acts on the keys that match globs or, byFolder, on ids under the names of their
// states. As in Salt, it returns the states that those ids are in afterwards.
func keyChange(act client.KeyAct, byFolder bool) func(call) (any, error) {
	return func(c call) (any, error) {
		listed := map[client.Key]bool{}
		var wanted ops.KeySearch
		if byFolder {
			for state, folder := range client.KeyFolders {
				for _, id := range c.args.Map("match").List(folder) {
					listed[client.Key{ID: value.Str(id), State: state}], wanted.IDs = true, append(wanted.IDs, value.Str(id))
				}
			}
		} else {
			wanted.Globs = field.Words(c.args.Get("match"))
		}
		keys, err := c.Keys().Find(wanted)
		keys = slices.DeleteFunc(keys, func(key client.Key) bool {
			included := act == client.Delete || key.State == client.Pending || field.IsTrue(c.args.Get("include_"+string(key.State)))
			return !included || byFolder && !listed[client.Key{ID: key.ID, State: key.State}]
		})
		if err == nil && byFolder {
			_, err = c.Keys().ChangeListed(act, keys)
		} else if err == nil {
			_, err = c.Keys().Change(act, keys)
		}
		if err == nil {
			keys, err = c.Keys().Find(wanted)
		}
		return client.ListKeys(keys, client.KeyStates, false), err
	}
}

func keySize(c call) int {
	bits, _ := strconv.Atoi(value.Str(c.args.Get("keysize"))) // 0 is refused
	return bits
}

func keyGenerate(c call) (any, error) { return c.Keys().Generate(keySize(c)) }

func keyGenerateAccepted(c call) (any, error) {
	return c.Keys().GenerateAccepted(value.Str(c.args.Get("id_")), keySize(c), field.IsTrue(c.args.Get("force")))
}
