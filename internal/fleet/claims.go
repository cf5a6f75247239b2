package fleet

import (
	"context"
	"iter"
	"slices"

	"strait/internal/store"
	"strait/internal/target"
)

// largeFleet is the number of minions from which claims are cached. Those of fewer are quickly read from the store.
const largeFleet = 2000

func (f *Fleet) cachesClaims() bool { return f.Roster.Count(store.Accepted) >= largeFleet }

// FillClaims brings the cache of a large fleet's claims up to date, so that a search need not wait for that.
func (f *Fleet) FillClaims(ctx context.Context) error {
	if !f.cachesClaims() {
		f.Claims.Reset()
		return nil
	}
	return f.Claims.Fill(ctx, f.Roster.Accepted())
}

// Search is Resolve for a list on a screen. It may go by grains that have changed a moment ago.
func (f *Fleet) Search(ctx context.Context, compiled *target.Target) ([]string, error) {
	if _, spelt := compiled.IDs(); spelt {
		return f.Resolve(ctx, compiled)
	}
	m := f.matcher(compiled, 0)
	m.mayUseCache = true
	resolution, err := m.resolve(ctx, f.Roster.Accepted())
	return resolution.Minions, err
}

// SomeClaims yields the packed grains of those of some minions that have any. They may have only the grains that are wanted,
// and are as recent as those of Search.
func (f *Fleet) SomeClaims(ctx context.Context, ids []string, wanted func(key string) bool) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if len(ids) >= largeFleet { // or this would read the same rows as a fill that is under way
			if err := f.FillClaims(ctx); err != nil {
				yield(nil, err)
				return
			}
		}
		for some := range slices.Chunk(ids, claimsAtOnce) {
			claims, err := f.readSomeClaims(ctx, some, wanted)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, packed := range claims {
				if !yield(packed, nil) {
					return
				}
			}
		}
	}
}

func (f *Fleet) readSomeClaims(ctx context.Context, ids []string, wanted func(key string) bool) (map[string][]byte, error) {
	if f.cachesClaims() {
		return f.Claims.Read(ctx, ids, wanted)
	}
	return f.Rows.ClaimsOf(ctx, ids)
}
