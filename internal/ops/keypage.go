package ops

import (
	"context"
	"slices"
	"strings"

	"strait/internal/client"
	"strait/internal/store"
)

// A KeyQuery asks for a page of the keys in one state.
type KeyQuery struct {
	State         client.KeyState
	Find          string // a part of the id, in any letter case
	Offset, Limit int
}

// Page returns a page of keys, each with what the caller may do to it.
func (k Keys) Page(ctx context.Context, q KeyQuery) (*client.KeyPage, error) {
	op, err := k.caller.begin(ctx, mayCall(listKeys, nil))
	if err != nil {
		return nil, err
	}
	if err := checkKeyState(q.State); err != nil {
		return nil, err
	}
	table := KeyTable{op}
	ids, err := table.idsByState(q.Find)
	if err != nil {
		return nil, err
	}
	page := &client.KeyPage{Counts: map[client.KeyState]int{}, Keys: []client.ListedKey{}}
	for _, state := range client.KeyStates {
		page.Counts[state] = len(ids[state])
	}
	shown := ids[q.State]
	page.Total = len(shown)
	for _, id := range shown[min(q.Offset, len(shown)):min(q.Offset+q.Limit, len(shown))] {
		key, err := table.listed(id, q.State)
		if err != nil {
			return nil, err
		}
		if key.State == q.State { // or it has changed just now
			page.Keys = append(page.Keys, key)
		}
	}
	return page, nil
}

// idsByState returns the sorted ids that have some text in them.
func (k KeyTable) idsByState(text string) (map[client.KeyState][]string, error) {
	rows, err := k.op.rows().UnacceptedKeys(k.op.ctx)
	if err != nil {
		return nil, err
	}
	ids := map[client.KeyState][]string{client.Accepted: k.op.services.Fleet.Roster.Accepted()}
	for _, row := range rows {
		state := client.KeyState(row.State)
		ids[state] = append(ids[state], row.ID)
	}
	text = strings.ToLower(text)
	for state := range ids {
		ids[state] = slices.DeleteFunc(ids[state], func(id string) bool { return !strings.Contains(strings.ToLower(id), text) })
	}
	return ids, nil
}

// listed returns the zero key if the id has none.
func (k KeyTable) listed(id string, state client.KeyState) (key client.ListedKey, err error) {
	row, found, err := k.lookUp(id, state)
	if !found {
		return key, err
	}
	key.Key = datedKey(row)
	if state == client.Denied {
		current, found, err := k.lookUp(id, client.Accepted)
		if err != nil {
			return key, err
		} else if found {
			key.Current = new(datedKey(current))
		}
	}
	who := k.op.who.Principal
	key.May = map[client.KeyAct]bool{}
	for act, f := range keyActs {
		key.May[act] = f.allows(who, keyArguments(act, key.Key)) && (key.Current == nil || mayDeleteKey(who, id))
	}
	return key, nil
}

func datedKey(row store.Minion) client.Key {
	key := describeKey(row.ID, row.State, row.PublicKey)
	key.Since = row.Changed
	return key
}
