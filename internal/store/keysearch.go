package store

import (
	"context"
	"iter"
	"strings"
)

// KeysStarting yields the keys in all four states whose ids start with a prefix, the denied ones last. It reads at most two
// pages of others. Unless accepted is set it leaves the accepted keys out, and does not read them either.
func (v View) KeysStarting(ctx context.Context, prefix string, accepted bool) iter.Seq2[Minion, error] {
	condition := ""
	if !accepted {
		condition = `AND state <> 'accepted'`
	}
	return func(yield func(Minion, error) bool) {
		for _, rows := range []iter.Seq2[Minion, error]{v.minionsFrom(ctx, prefix, condition), v.deniedFrom(ctx, prefix)} {
			for row, err := range rows {
				if err == nil && !strings.HasPrefix(row.ID, prefix) {
					break
				}
				if !yield(row, err) || err != nil {
					return
				}
			}
		}
	}
}

// KeysOf returns the keys of an id: none, or its own, or a denied one, or both in that order.
func (v View) KeysOf(ctx context.Context, id string) (keys []Minion, _ error) {
	for _, find := range []func(context.Context, string) (Minion, error){v.Minion, v.DeniedKey} {
		row, err := optional(find(ctx, id))
		if err != nil {
			return nil, err
		}
		if row.ID == id && id != "" { // what is not text is looked up as another id
			keys = append(keys, row)
		}
	}
	return keys, nil
}
