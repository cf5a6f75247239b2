package trust

import (
	"context"
	"sync"
	"time"

	"strait/internal/policy"
)

// MaxCommands bounds how many of a tenant's trusted_command run at once.
const MaxCommands = 16

// A CommandCache keeps trusted_command's answers for trusted_command_ttl, since a state run asks for hundreds of files.
type CommandCache struct {
	mu      sync.Mutex
	answers map[string]commandAnswer
	running chan struct{}
}

type commandAnswer struct {
	policy.GrantedGrains
	source  *policy.Source
	expires time.Time
}

func (c *CommandCache) ask(ctx context.Context, s *Service, id string) (policy.GrantedGrains, error) {
	c.mu.Lock()
	if c.answers == nil {
		c.answers, c.running = map[string]commandAnswer{}, make(chan struct{}, MaxCommands)
	}
	known := c.answers[id]
	c.mu.Unlock()
	if known.source == s.Source && time.Now().Before(known.expires) {
		return known.GrantedGrains, nil
	}

	select {
	case c.running <- struct{}{}:
	case <-ctx.Done():
		return policy.GrantedGrains{}, context.Cause(ctx)
	}
	grant, err := s.Source.RunCommand(ctx, id)
	<-c.running
	if err == nil {
		c.mu.Lock()
		c.answers[id] = commandAnswer{grant, s.Source, time.Now().Add(time.Duration(*s.Config.TrustedCommandTTL))}
		c.mu.Unlock()
	}
	return grant, err
}

// forget makes the next request of a minion ask afresh.
func (c *CommandCache) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.answers, id)
}
