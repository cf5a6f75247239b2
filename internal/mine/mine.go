// Package mine is one tenant's Salt mine: data that minions store for each other.
//
//	err := service.Put(ctx, member, load, size)
//	found, err := service.Get(ctx, mine.Query{Selector: fleet.Selector{Target: "db*"}, Fun: "network.ip_addrs", Reader: id})
package mine

import (
	"context"

	"strait/internal/acl"
	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxFunctions bounds the functions in one request, and maxName the name of each.
	maxFunctions = 1024
	maxName      = 512
)

// An entry that has mineACL is a map of the data and of who may read it.
const (
	mineACL  = "__saltmine_acl__"
	mineData = "__data__"
)

// Config says which minions may read what.
type Config struct {
	MineGet acl.MinionRights `toml:"mine_get"`
}

// A Service keeps one tenant's mine.
type Service struct {
	Config    *Config
	Rows      *store.Tenant
	Fleet     *fleet.Fleet
	Quota     *quota.Service
	MaxWeight int64 // the memory that one unpacked answer may take
}

// Put stores the entries in a minion's load, which has that size and holds no credentials.
func (s *Service) Put(ctx context.Context, m *roster.Member, load *value.Map, size int) error {
	if err := s.Quota.Check(ctx, m, quota.Strict); err != nil {
		return err
	}
	entries := map[string][]byte{}
	for name, entry := range load.Map("data").All() {
		fun := value.Str(name)
		if entries[fun] = wire.Marshal(entry); len(entries) > maxFunctions || len(fun) > maxName {
			return refusal.New(refusal.OverQuota, "the mine takes %d functions at once, with names of %d bytes", maxFunctions, maxName)
		}
	}
	quota.Count(m, size, len(entries)*store.MineOverhead)
	return s.Fleet.Roster.UpdateFor(ctx, m, func(tx *store.Tx) (err error) {
		if value.Truth(load.Get("clear")) {
			err = tx.FlushMine(m.ID)
		}
		for fun, packed := range entries {
			if err == nil {
				err = tx.PutMine(m.ID, fun, packed)
			}
		}
		return err
	})
}

// Delete deletes a minion's entry for a function.
func (s *Service) Delete(ctx context.Context, m *roster.Member, fun string) error {
	return s.Fleet.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error { return tx.DeleteMine(m.ID, fun) })
}

// Flush deletes all of a minion's entries.
func (s *Service) Flush(ctx context.Context, m *roster.Member) error {
	return s.Fleet.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error { return tx.FlushMine(m.ID) })
}
