package gateway

import (
	"bytes"
	"context"
	"errors"

	"strait/internal/budget"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// lightWeight is the weight up to which a request needs no reservation. Any connection may have one under way.
	lightWeight = 1 << 20
	// alwaysLight is the size up to which a load cannot weigh more.
	alwaysLight = lightWeight / wire.MostWeight
	// lightAnswer is the size up to which an answer from the store needs none.
	lightAnswer = 256 << 10
)

// MemoryBudgets are what a large request waits for on its way through the master. It may hold a reservation of one while
// it waits for a later one, and never the reverse, so there is no deadlock.
//
// Each budget gives a minion one reservation at a time, and a tenant a part, so that neither can keep the others out.
type MemoryBudgets struct {
	Frames   budget.Budget // boxes that are arriving, or have yet to be unpacked: max_unverified
	Requests budget.Budget // heavy loads: three quarters of max_request_memory
	Answers  budget.Budget // large answers from the store: the other quarter
}

// Waiting returns how many requests wait for memory.
func (m *MemoryBudgets) Waiting() int {
	return m.Frames.Waiting() + m.Requests.Waiting() + m.Answers.Waiting()
}

// reservations are what a connection holds of each budget.
type reservations struct{ frame, request, answer *budget.Reservation }

func (r *reservations) releaseFrame() {
	r.frame.Release()
	r.frame = nil
}

func (r *reservations) release() {
	r.frame.Release()
	r.request.Release()
	r.answer.Release()
	*r = reservations{}
}

// shrinkToReply gives back all but what it takes to write a reply, which a minion may be slow to read.
func (r *reservations) shrinkToReply(reply any) {
	box, _ := reply.([]byte)
	if pillar, ok := reply.(*value.Map); ok && r.request != nil {
		box = pillar.Bytes("pillar")
	}
	r.request.ShrinkTo(2 * int64(len(box)))
	r.answer.ShrinkTo(2 * int64(len(box)))
}

func oneAtATime(t *tenant.Handle, minion string) budget.Limit {
	return budget.Limit{Name: "minion " + t.Name + "/" + minion}
}

// reserve waits for as long as the connection is open. A peer that has sent all it had and hung up is still served.
func (c *conn) reserve(from *budget.Budget, size int64, limits ...budget.Limit) (*budget.Reservation, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	c.endWait.Store(&cancel)
	defer c.endWait.Store(nil)
	if c.closed.Load() {
		return nil, errQuiet
	}
	return from.Reserve(ctx, size, limits...)
}

// reserveFrame waits for the memory for a whole box, and meanwhile leaves the box with its sender. The start of a box
// shows whether a minion sent it. Those that do not show it share half of the budget, so strangers hold up no minion.
func reserveFrame(c *conn, size int64, start []byte) (err error) {
	t := c.active.Handle()
	all := int64(c.limits.MaxUnverified)
	var limits []budget.Limit
	most, key := all, "max_unverified"
	if m := t.Fleet.Roster.Recognize(start, c.likelyMinion(), c.Source(), t.Clock()); m != nil {
		limits = []budget.Limit{oneAtATime(t, m.ID), {Name: "tenant " + t.Name, Bytes: all / 12, MaxCharge: all / 96}}
	} else {
		perSource := int64(c.limits.MaxUnverifiedPerSource)
		limits = []budget.Limit{{Name: "source " + sourceOf(c.Source()).String(), Bytes: perSource}, {Name: "strangers", Bytes: all / 2}}
		if perSource < all {
			most, key = perSource, "max_unverified_per_source"
		}
	}
	if size > most {
		return refusal.New(refusal.OverBudget, "a box of %d bytes is larger than %s, %d", size, key, most)
	}
	c.reserved.frame, err = c.reserve(&c.gateway.Memory.Frames, size, append(limits, budget.Limit{Name: "all", Bytes: all})...)
	return err
}

// reserveLoad waits for the memory that a load takes once it is unpacked. Until then its frame still counts.
func reserveLoad(r *request, packed []byte) error {
	if len(packed) <= alwaysLight {
		return nil
	}
	weight := wire.Weigh(packed)
	if looksLikePublish(packed) {
		weight += int64(len(packed)) * wire.MostWeight // a peer's arguments are read as YAML, in which any byte may be a value
	}
	if weight <= lightWeight {
		return nil
	}
	t, size := r.tenant, r.conn.gateway.host().MaxRequestMemory
	all := int64(size)
	if weight > all/2 {
		return refusal.New(refusal.NoMemory, "a request of %s's needs %d MiB, which is more than half of max_request_memory, %v", r.minion.ID, weight>>20, size)
	}
	var err error
	r.conn.reserved.request, err = r.conn.reserve(&r.conn.gateway.Memory.Requests, weight,
		oneAtATime(t, r.minion.ID),
		// More at once would be no quicker, since all wait for the cores and the store. The rest is for the few that are huge.
		budget.Limit{Name: "usual " + t.Name, Bytes: all / 32, MaxCharge: all / 128},
		budget.Limit{Name: "tenant " + t.Name, Bytes: all / 2},
		budget.Limit{Name: "all", Bytes: all - all/4})
	return err
}

func looksLikePublish(packed wire.Packed) bool {
	return bytes.Equal(packed.Field("cmd"), wire.Marshal("minion_pub"))
}

// buildAnswer makes an answer whose size is known only once it is read. It tries with the size of a light one. If that is
// too little, it waits for the memory for the largest, and starts again.
func buildAnswer(ctx context.Context, r *request, build func(ctx context.Context, maxSize int) (*value.Map, error)) (*value.Map, error) {
	answer, err := inReadersTurn(ctx, r.tenant, lightAnswer, build)
	if !errors.Is(err, quota.ErrAnswerTooLarge) {
		return answer, err
	}
	t, all := r.tenant, int64(r.conn.gateway.host().MaxRequestMemory)
	maxSize := min(wire.DefaultBoxed, all/12)
	r.conn.reserved.answer, err = r.conn.reserve(&r.conn.gateway.Memory.Answers, 2*maxSize, // the answer, and its box
		oneAtATime(t, r.minion.ID), budget.Limit{Name: "tenant " + t.Name, Bytes: all / 8}, budget.Limit{Name: "all", Bytes: all / 4})
	if err != nil {
		return nil, err
	}
	afresh := newRequestContext(r.conn) // the wait does not count
	defer afresh.end()
	return inReadersTurn(afresh, r.tenant, int(maxSize), build)
}

func inReadersTurn(ctx context.Context, t *tenant.Handle, maxSize int, build func(context.Context, int) (*value.Map, error)) (*value.Map, error) {
	leave, err := t.Turns.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	return build(ctx, maxSize)
}
