package console

import (
	"cmp"
	"strings"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/ops"
)

// pageKeys takes state, find, offset and limit.
func pageKeys(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	return r.Caller.Keys().Page(r.Ctx, ops.KeyQuery{
		State: cmp.Or(client.KeyState(r.Query("state")), client.Pending), Find: strings.TrimSpace(r.Query("find")), Offset: w.offset, Limit: w.limit,
	})
}
