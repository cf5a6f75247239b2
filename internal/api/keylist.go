package api

import (
	"cmp"
	"strings"

	"strait/internal/store"
	"strait/internal/value"
)

// KeyStates are in the order in which Salt lists them.
var KeyStates = []store.KeyState{store.Pending, store.Rejected, store.Accepted, store.Denied}

// folders has Salt's name for the keys in each state.
var folders = map[store.KeyState]string{
	store.Accepted: "minions", store.Pending: "minions_pre", store.Rejected: "minions_rejected", store.Denied: "minions_denied",
}

// StatesNamed returns the states that a word stands for after salt-key's --list.
func StatesNamed(word string) ([]store.KeyState, bool) {
	for prefix, states := range map[string][]store.KeyState{
		"acc": {store.Accepted}, "pre": {store.Pending}, "pen": {store.Pending}, "un": {store.Pending},
		"rej": {store.Rejected}, "den": {store.Denied}, "all": KeyStates,
	} {
		if strings.HasPrefix(word, prefix) {
			return states, true
		}
	}
	return nil, false
}

// ListKeys returns the ids of the keys in some states, as Salt gives them.
func ListKeys(keys []Key, states []store.KeyState, keepEmpty bool) *value.Map {
	listed := &value.Map{}
	for _, state := range states {
		ids := []any{}
		for _, key := range keys {
			if key.State == state {
				ids = append(ids, key.ID)
			}
		}
		if keepEmpty || len(ids) > 0 {
			listed.Set(folders[state], ids)
		}
	}
	return listed
}

// DetailKeys returns the text of each key or, where that was not fetched, its fingerprint, as Salt gives them.
func DetailKeys(keys []Key) *value.Map {
	detailed := &value.Map{}
	for _, state := range KeyStates {
		byID := &value.Map{}
		for _, key := range keys {
			if key.State == state {
				byID.Set(key.ID, cmp.Or(key.PublicKey, key.Fingerprint))
			}
		}
		if byID.Len() > 0 {
			detailed.Set(folders[state], byID)
		}
	}
	return detailed
}
