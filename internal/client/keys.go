package client

import (
	"cmp"
	"strings"
	"time"

	"strait/internal/value"
)

// A KeyState is the state of a minion's key.
type KeyState string

// The states of a key. A denied key is one that came for an id which already had another.
const (
	Pending  KeyState = "pending"
	Accepted KeyState = "accepted"
	Rejected KeyState = "rejected"
	Denied   KeyState = "denied"
)

// A KeyAct is something that is done to a key, by its name in routes and in Salt's events.
type KeyAct string

// The acts.
const (
	Accept KeyAct = "accept"
	Reject KeyAct = "reject"
	Delete KeyAct = "delete"
)

// A Key is a minion's, as the API shows it.
type Key struct {
	ID    string   `json:"id"`
	State KeyState `json:"state"`
	// Fingerprint, in a key that is to be changed, may be empty. If it is not, only that very key is changed.
	Fingerprint string `json:"fingerprint,omitempty"`
	PublicKey   string `json:"pub,omitempty"`
	// Since is when the key entered its state. Only the console's list has it.
	Since time.Time `json:"since,omitzero"`
	// Replaces may be set in a denied key that is to be accepted or rejected. The key is then changed only if the id's
	// present key has this fingerprint or, if it is empty, only if the id has no other key.
	Replaces *string `json:"replaces,omitempty"`
}

// A KeyPage is part of the keys in one state.
type KeyPage struct {
	Counts map[KeyState]int `json:"counts"` // of the keys that the search finds in each state
	Total  int              `json:"total"`
	Keys   []ListedKey      `json:"keys"`
}

// A ListedKey is a key with what the caller may do to it.
type ListedKey struct {
	Key
	May map[KeyAct]bool `json:"may"`
	// Current is, for a denied key, the key that its id has.
	Current *Key `json:"current,omitempty"`
}

// KeyStates are in the order in which Salt lists them.
var KeyStates = []KeyState{Pending, Rejected, Accepted, Denied}

// KeyFolders has Salt's name for the keys in each state.
var KeyFolders = map[KeyState]string{
	Accepted: "minions", Pending: "minions_pre", Rejected: "minions_rejected", Denied: "minions_denied",
}

// StatesNamed returns the states that a word stands for after salt-key's --list.
func StatesNamed(word string) ([]KeyState, bool) {
	for prefix, states := range map[string][]KeyState{
		"acc": {Accepted}, "pre": {Pending}, "pen": {Pending}, "un": {Pending},
		"rej": {Rejected}, "den": {Denied}, "all": KeyStates,
	} {
		if strings.HasPrefix(word, prefix) {
			return states, true
		}
	}
	return nil, false
}

// ListKeys returns the ids of the keys in some states, as Salt gives them.
func ListKeys(keys []Key, states []KeyState, keepEmpty bool) *value.Map {
	listed := &value.Map{}
	for _, state := range states {
		ids := []any{}
		for _, key := range keys {
			if key.State == state {
				ids = append(ids, key.ID)
			}
		}
		if keepEmpty || len(ids) > 0 {
			listed.Set(KeyFolders[state], ids)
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
			detailed.Set(KeyFolders[state], byID)
		}
	}
	return detailed
}
