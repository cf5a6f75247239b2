package review

import (
	"slices"
	"sync"

	"strait/internal/top"
)

// slips looks once at each entry of the top files, however many minions meet it.
type slips struct {
	mu      sync.Mutex
	speller *top.Speller
	seen    map[writtenEntry]bool
}

type writtenEntry struct {
	place          top.Place
	area, env, key string
}

// checkPolicyTargets prepares checkSpelling, and looks for the same slips in the policy's targets.
func (c *check) checkPolicyTargets() {
	s := &c.slips
	s.speller, s.seen = top.NewSpeller(c.ids, c.tenant.Config.TrustedGrains), map[writtenEntry]bool{}
	for at, target := range c.policy.Targets() {
		for _, slip := range s.speller.TargetSlips(target) {
			c.add(true, "policy", "", at.String()+": "+slip)
		}
	}
}

// checkSpelling adds an error for each slip in entries, which are of a tree with the environments envs.
func (c *check) checkSpelling(area string, entries []*top.Entry, envs []string) {
	s := &c.slips
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		written := writtenEntry{entry.Place, area, entry.Env, entry.Key}
		if s.seen[written] {
			continue
		}
		s.seen[written] = true
		// The environment of its own file exists, though it may come from git.
		for _, slip := range s.speller.Slips(entry, append(slices.Clip(envs), entry.Place.Env)) {
			c.fail(area, "", slip)
		}
	}
}
