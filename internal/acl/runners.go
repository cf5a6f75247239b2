package acl

import (
	"strings"

	"strait/internal/value"
)

// RunnerRights is the setting peer_run. It is written as [MinionRights] is, but its functions are runners.
type RunnerRights struct{ minions MinionRights }

// UnmarshalTOML takes a table of lists.
func (r *RunnerRights) UnmarshalTOML(data any) error {
	return r.minions.unmarshal(data, func(entries []any) (*List, error) {
		lifted := make([]any, len(entries))
		for i, entry := range entries {
			lifted[i] = underRunner(entry)
		}
		return Parse(lifted)
	})
}

// underRunner puts a function below the right to runners. An entry that names a right stays as it is.
func underRunner(entry any) any {
	name := entry
	if limited, _ := entry.(*value.Map); limited.Len() == 1 {
		name = limited.Keys()[0]
	}
	if strings.HasPrefix(value.Str(name), "@") {
		return entry
	}
	return value.MapOf(string(Runner), []any{entry})
}

// Of returns the rights of the minion id while it calls a runner, or nil if no pattern matches the id. The runner may know of
// every minion, and may start the jobs that peer lets the minion publish.
func (r RunnerRights) Of(id string, peer MinionRights) *List {
	all := r.minions.Of(id)
	if all == nil {
		return nil
	}
	all.reachesAll = true
	if published := peer.Of(id); published != nil {
		all.entries = append(all.entries, published.entries...) // by which a batch checks its later groups
		for _, rule := range published.rules {
			if rule.right == "" {
				all.rules = append(all.rules, rule)
			}
		}
	}
	return all
}
