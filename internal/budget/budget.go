// Package budget makes work wait until there is memory for it.
//
//	r, err := memory.Reserve(ctx, size,
//		budget.Limit{Name: "tenant acme", Bytes: 64 << 20},
//		budget.Limit{Name: "all", Bytes: 1 << 30})
//	if err != nil {
//		return err
//	}
//	defer r.Release()
//
// A reservation can shrink but never grow, so two of them cannot wait for each other's memory. The package only counts;
// it allocates nothing.
package budget

import (
	"container/list"
	"context"
	"sync"
)

// A Limit bounds the total of the reservations that name it. A reservation larger than the limit is granted when no
// other is held, so a limit of zero bytes admits one at a time.
type Limit struct {
	Name  string
	Bytes int64
	// MaxCharge, unless zero, is the most that one reservation counts for. It keeps a few large ones from holding up
	// all the small ones.
	MaxCharge int64
}

func (l Limit) charge(bytes int64) int64 {
	if l.MaxCharge > 0 {
		return min(bytes, l.MaxCharge)
	}
	return bytes
}

// A Budget counts reservations against their limits. The zero Budget is ready to use.
type Budget struct {
	mu       sync.Mutex
	accounts map[string]*account // of the limits that are in use
	waiting  int
}

type account struct {
	charged int64
	holders int
	queue   list.List // of *claim, oldest first
}

// A claim is a reservation's part in one account.
type claim struct {
	Limit
	account *account
	charged int64
	granted chan struct{}
}

// A Reservation is memory that is counted as in use. A nil one holds nothing.
type Reservation struct {
	budget *Budget
	claims []*claim
}

// Reserve waits for bytes under each of the limits in turn, behind those who came earlier. Callers must all give their
// limits in the same order, from the narrowest to the widest. A narrow limit then also bounds how much of a wide one's
// queue its reservations can fill.
func (b *Budget) Reserve(ctx context.Context, bytes int64, limits ...Limit) (*Reservation, error) {
	r := &Reservation{budget: b}
	for _, limit := range limits {
		c := &claim{Limit: limit, charged: limit.charge(bytes), granted: make(chan struct{})}
		if err := b.await(ctx, c); err != nil {
			r.Release()
			return nil, err
		}
		r.claims = append(r.claims, c)
	}
	return r, nil
}

func (b *Budget) await(ctx context.Context, c *claim) error {
	place := b.enqueue(c)
	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-c.granted:
		return nil
	default:
	}
	c.account.queue.Remove(place)
	b.waiting--
	b.grant(c.Name)
	return context.Cause(ctx)
}

func (b *Budget) enqueue(c *claim) *list.Element {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts == nil {
		b.accounts = map[string]*account{}
	}
	if b.accounts[c.Name] == nil {
		b.accounts[c.Name] = &account{}
	}
	c.account = b.accounts[c.Name]
	place := c.account.queue.PushBack(c)
	b.waiting++
	b.grant(c.Name)
	return place
}

// grant admits the claims at the front of an account's queue that fit, and forgets an account that is no longer in use.
func (b *Budget) grant(name string) {
	a := b.accounts[name]
	for a.queue.Len() > 0 {
		c := a.queue.Front().Value.(*claim)
		if a.holders > 0 && (c.Bytes == 0 || a.charged+c.charged > c.Bytes) {
			return
		}
		a.queue.Remove(a.queue.Front())
		a.charged += c.charged
		a.holders++
		b.waiting--
		close(c.granted)
	}
	if a.holders == 0 {
		delete(b.accounts, name)
	}
}

// Waiting returns how many callers wait in Reserve.
func (b *Budget) Waiting() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting
}

// ShrinkTo gives back whatever the reservation holds beyond so many bytes.
func (r *Reservation) ShrinkTo(bytes int64) {
	if r == nil {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	for _, c := range r.claims {
		freed := max(0, c.charged-bytes)
		c.charged -= freed
		c.account.charged -= freed
		r.budget.grant(c.Name)
	}
}

// Release gives back everything. It is safe to call twice.
func (r *Reservation) Release() {
	if r == nil {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	for _, c := range r.claims {
		c.account.charged -= c.charged
		c.account.holders--
		r.budget.grant(c.Name)
	}
	r.claims = nil
}

// Contended reports whether anyone waits under one of the reservation's limits.
func (r *Reservation) Contended() bool {
	if r == nil {
		return false
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	for _, c := range r.claims {
		if c.account.queue.Len() > 0 {
			return true
		}
	}
	return false
}
