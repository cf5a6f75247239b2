package ops

import (
	"context"
	"slices"
)

// Connected returns those of some minions that are connected, and that the caller may know of.
func (f Fleet) Connected(ctx context.Context, ids []string) ([]string, error) {
	op, err := f.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	present, err := op.services.Fleet.Present(ctx)
	if err != nil {
		return nil, err
	}
	return op.inReach(slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, connected := present[id]
		return !connected
	}))
}
