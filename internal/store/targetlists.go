package store

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// The cache of target lists has these bounds. A list goes once it has been unused for keepTargetLists.
	maxCachedTargets = 4 << 20
	maxCachedLists   = 256
	keepTargetLists  = 10 * time.Minute
)

// TargetList returns the sorted ids of a job's minions, which the caller must not change. A node that has asked for them
// takes the job's returns without reading its pages again.
func (v View) TargetList(ctx context.Context, serial int64) ([]string, error) {
	job, err := v.layout(ctx, serial)
	if err != nil {
		return nil, err
	}
	cache, key := &v.sql.store.lists, listKey{v.tenant, job.list}
	if minions := cache.get(key); minions != nil {
		return minions, nil
	}
	minions := make([]string, 0, job.minions)
	for pages, err := range v.allPages(ctx, job) {
		if err != nil {
			return nil, err
		}
		for _, p := range pages {
			minions = append(minions, p.minions...)
		}
	}
	if len(minions) > maxListed && len(minions) == job.minions { // fewer are left of a job that is expiring
		cache.add(key, minions)
	}
	return minions, nil
}

// targetsCovering returns a sorted list that has those of the minions that are a job's targets, and no id that is not one.
func (v View) targetsCovering(ctx context.Context, job layout, minions []string) (targets []string, err error) {
	if cached := v.sql.store.lists.get(listKey{v.tenant, job.list}); cached != nil {
		return cached, nil
	}
	matches, err := v.findPages(ctx, job, minions)
	for _, m := range matches {
		for _, i := range m.places {
			targets = append(targets, m.minions[i])
		}
	}
	return targets, err
}

// targetLists is a cache that cannot be stale: a list's ids never change, and its number is never used again.
type targetLists struct {
	mu    sync.Mutex
	lists []cachedList // the least recently used first
	size  int
}

type listKey struct {
	tenant string
	list   int64
}

type cachedList struct {
	key     listKey
	minions []string
	used    time.Time
}

func (c *targetLists) get(key listKey) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, cached := range slices.Backward(c.lists) {
		if cached.key == key {
			c.lists = append(slices.Delete(c.lists, i, i+1), cachedList{key, cached.minions, time.Now()})
			return cached.minions
		}
	}
	return nil
}

func (c *targetLists) add(key listKey, minions []string) {
	c.mu.Lock()
	c.lists, c.size = append(c.lists, cachedList{key, minions, time.Now()}), c.size+len(minions)
	c.mu.Unlock()
	c.trim()
}

func (c *targetLists) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.lists) > 0 && (c.size > maxCachedTargets || len(c.lists) > maxCachedLists || time.Since(c.lists[0].used) > keepTargetLists) {
		c.size -= len(c.lists[0].minions)
		c.lists = slices.Delete(c.lists, 0, 1)
	}
}
