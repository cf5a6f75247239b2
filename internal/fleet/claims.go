package fleet

import (
	"context"
	"iter"
	"slices"

	"strait/internal/fleet/grainindex"
	"strait/internal/store"
)

// largeFleet is the number of minions from which claims are indexed. Those of fewer are quickly read from the store.
const largeFleet = 2000

// FillClaims brings the index of a large fleet's claims up to date, so that a target need not wait for that.
func (f *Fleet) FillClaims(ctx context.Context) error {
	if f.Roster.Count(store.Accepted) < largeFleet {
		f.Claims.Reset()
		return nil
	}
	return f.Claims.Fill(ctx, f.Roster.Accepted())
}

// prepareIndex reports whether the claims of so many minions are to be read through the index. If so, it has every change
// that was committed before the call. Otherwise the store has them, so no failure here is an error.
func (f *Fleet) prepareIndex(ctx context.Context, minions int) bool {
	accepted := f.Roster.Count(store.Accepted)
	if accepted < largeFleet || minions <= grainindex.ReadAtOnce {
		return false
	}
	// A fill is most likely under way, and the caller would read the same rows.
	if minions > accepted/2 && !f.Claims.Filled() && f.FillClaims(ctx) != nil {
		return false
	}
	return f.Claims.CatchUp(ctx) == nil
}

// A claimReader is [grainindex.Reader.Read], or the same from the store.
type claimReader func(ctx context.Context, ids []string) ([][]byte, error)

func (f *Fleet) newClaimReader(indexed bool, keys []string) claimReader {
	if indexed {
		return f.Claims.NewReader(keys).Read
	}
	return func(ctx context.Context, ids []string) ([][]byte, error) {
		byID, err := f.Rows.ClaimsOf(ctx, ids)
		claims := make([][]byte, len(ids))
		for i, id := range ids {
			claims[i] = byID[id]
		}
		return claims, err
	}
}

// SomeClaims yields the packed grains of each of some minions. They may have only the given keys, and are valid until the next.
func (f *Fleet) SomeClaims(ctx context.Context, ids, keys []string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		read := f.newClaimReader(f.prepareIndex(ctx, len(ids)), keys)
		for some := range slices.Chunk(ids, grainindex.ReadAtOnce) {
			claims, err := read(ctx, some)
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
