package settings

import (
	"fmt"
	"slices"

	"strait/internal/tree"
	"strait/internal/value"
)

// A part is so much of a value as shares its secrets, such as one remote.
type part struct {
	value       any
	destination string       // all that decides who gets those secrets
	remote      *tree.Remote // if it is one
}

// mapParts returns a copy of a key's value with each part replaced.
func mapParts(key string, v any, visit func(part) any) any {
	table, _ := v.(*value.Map)
	list, isList := v.([]any)
	switch {
	case isList && (key == "gitfs_remotes" || key == "ext_pillar"):
		mapped := make([]any, len(list))
		for i, item := range list {
			mapped[i] = mapParts(key, item, visit)
		}
		return mapped
	case key == "ext_pillar" && table.Len() == 1 && table.Has("git"):
		return value.MapOf("git", mapParts("gitfs_remotes", table.Get("git"), visit))
	case key == "gitfs_remotes" || key == "policy_remote":
		if remote, err := tree.ParseRemote(v); err == nil {
			return visit(part{value: v, destination: remote.Destination(), remote: &remote})
		}
	case key == "oidc":
		return visit(part{value: v, destination: value.Repr([]any{hide(key, table.Get("issuer")), table.Get("ca_certs")})})
	case key == "salt_options" && table != nil:
		options := &value.Map{}
		for name, option := range table.All() {
			one, _ := mapParts("", value.MapOf(name, option), visit).(*value.Map)
			options.Update(one)
		}
		return options
	}
	// Only Python knows which of these names an address, so all of them count.
	return visit(part{value: v, destination: value.Repr(hide(key, v))})
}

// gitKeys are the keys that hold git remotes, each with the prefix of those that give all its remotes defaults.
var gitKeys = [][2]string{{"gitfs_remotes", "gitfs_"}, {"ext_pillar", "git_pillar_"}}

func remotesIn(settings *value.Map, key string) (remotes []tree.Remote) {
	mapParts(key, settings.Get(key), func(p part) any {
		if p.remote != nil {
			remotes = append(remotes, *p.remote)
		}
		return p.value
	})
	return remotes
}

// Remotes returns the git remotes of the files, the pillar and the policy.
func Remotes(settings *value.Map) (remotes []tree.Remote) {
	for _, key := range []string{"gitfs_remotes", "ext_pillar", "policy_remote"} {
		remotes = append(remotes, remotesIn(settings, key)...)
	}
	return remotes
}

// guardSharedSecrets keeps a secret such as gitfs_password from a remote that it was not given for. Once the last remote
// has gone, the secret goes too.
func (e *editor) guardSharedSecrets(stored *value.Map) error {
	for _, keys := range gitKeys {
		before, after := remotesIn(stored, keys[0]), remotesIn(e.settings, keys[0])
		isNew := func(r tree.Remote) bool {
			return !slices.ContainsFunc(before, func(old tree.Remote) bool { return old.Destination() == r.Destination() })
		}
		otherChecks := slices.ContainsFunc(tree.ServerChecks, func(name string) bool {
			return !value.Equal(hide(name, stored.Get(keys[1]+name)), e.settings.Get(keys[1]+name))
		})
		if otherChecks && len(after) > 0 && LacksSecret(keys[0], e.settings.Get(keys[0])) {
			return fmt.Errorf("%s has secrets that were given with other checks of the server; give them again with this change", keys[0])
		}
		moved := otherChecks || slices.ContainsFunc(after, isNew)
		for _, name := range []string{"password", "privkey", "passphrase"} {
			switch key := keys[1] + name; {
			case len(before) == 0 || !LacksSecret(key, e.settings.Get(key)):
			case len(after) == 0:
				e.settings.Delete(key)
				e.note(key)
			case moved:
				return fmt.Errorf("%s was given for other remotes, or with other checks of them; give it again with this change, or unset it", key)
			}
		}
	}
	return nil
}
