package top

import (
	"errors"
	"fmt"

	"strait/internal/target"
	"strait/internal/value"
)

// ExternalPlace stands for the modules of master_tops, where a file would be named.
var ExternalPlace = Place{Env: "base", Path: "master_tops"}

// External returns what the modules of master_tops gave a minion, as an entry for each environment.
func External(id string, answer any) ([]*Entry, error) {
	states, isMap := answer.(*value.Map)
	if !isMap {
		return nil, &Error{ExternalPlace, errors.New("the modules gave no dict of environments")}
	}
	only, err := target.Compile("list", []any{id}, target.Options{})
	if err != nil {
		return nil, err
	}
	var entries []*Entry
	for key, names := range states.All() {
		entry := &Entry{Place: ExternalPlace, Env: value.Str(key), Key: id, Kind: "list", Target: id, target: only}
		list, isList := names.([]any)
		for _, item := range list {
			name, isText := item.(string)
			isList = isList && isText
			entry.SLS = append(entry.SLS, Ref{entry.Env, name, ExternalPlace})
		}
		if !isList {
			return nil, &Error{ExternalPlace, fmt.Errorf("the environment %.60q must have a list of sls names", entry.Env)}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
