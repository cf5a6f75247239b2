package mine

import (
	"context"

	"strait/internal/quota"
	"strait/internal/value"
	"strait/internal/wire"
)

// Entries returns all that a minion has put in the mine, by function and as it was stored, with any allow_tgt.
func (s *Service) Entries(ctx context.Context, id string) (*value.Map, error) {
	funs, err := s.Rows.MineFunctions(ctx, id)
	if err != nil {
		return nil, err
	}
	entries, weight := &value.Map{}, int64(0)
	for _, fun := range funs {
		for row, err := range s.Rows.MineOf(ctx, fun, []string{id}) {
			if err != nil {
				return nil, err
			}
			if weight += wire.Weigh(row.Packed); weight > s.MaxWeight {
				return nil, quota.ErrAnswerTooLarge
			}
			entry, err := wire.Unmarshal(row.Packed)
			if err != nil {
				return nil, err
			}
			entries.Set(fun, entry)
		}
	}
	return entries, nil
}
