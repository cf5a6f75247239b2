// Package fair shares work between tenants in turns, so that one tenant's backlog never stands in another's way.
//
//	leave, err := renders.Enter(ctx, fair.Share{Tenant: "acme", Running: 4, Waiting: 1000})
//	if err != nil {
//		return err
//	}
//	defer leave()
package fair

import "slices"

// A Queue gives back each tenant's items in order, one tenant after the other. The zero Queue is empty. It is not
// safe for concurrent use.
type Queue[T any] struct {
	lanes map[string][]T
	turns []string // the tenants that have items, next first
}

// Push adds an item behind the tenant's others.
func (q *Queue[T]) Push(tenant string, item T) {
	if q.lanes == nil {
		q.lanes = map[string][]T{}
	}
	if len(q.lanes[tenant]) == 0 {
		q.turns = append(q.turns, tenant)
	}
	q.lanes[tenant] = append(q.lanes[tenant], item)
}

// Len returns how many items a tenant has.
func (q *Queue[T]) Len(tenant string) int { return len(q.lanes[tenant]) }

// Pop takes the first item of the next tenant for whose first item ready is true. A nil ready takes any.
func (q *Queue[T]) Pop(ready func(T) bool) (item T, ok bool) {
	turn := slices.IndexFunc(q.turns, func(tenant string) bool { return ready == nil || ready(q.lanes[tenant][0]) })
	if turn < 0 {
		return item, false
	}
	tenant := q.turns[turn]
	lane := q.lanes[tenant]
	q.turns = slices.Delete(q.turns, turn, turn+1)
	item, lane[0] = lane[0], item
	if len(lane) == 1 {
		delete(q.lanes, tenant)
	} else {
		q.lanes[tenant], q.turns = lane[1:], append(q.turns, tenant)
	}
	return item, true
}
