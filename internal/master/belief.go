package master

import (
	"context"
	"errors"
	"sync"
	"time"

	"strait/internal/master/roster"
	"strait/internal/policy"
	"strait/internal/value"
	"strait/internal/wire"
	straittls "strait/tls"
)

// maxCommands bounds how many of a tenant's trusted_command run at once.
const maxCommands = 16

// Claimed returns the grains that a minion last claimed. They are only its word.
func (t *Tenant) Claimed(ctx context.Context, id string) (*value.Map, error) {
	row, err := t.rows.Grains(ctx, id)
	if err != nil || len(row.Claimed) == 0 {
		return &value.Map{}, err
	}
	return wire.UnmarshalMap(row.Claimed)
}

// Belief returns what the master takes to be true of a minion, given what it last claimed. The id need not be enrolled.
func (t *Tenant) Belief(ctx context.Context, id string) (*policy.Belief, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	claimed, err := t.Claimed(ctx, id)
	if err != nil {
		return nil, err
	}
	return l.believe(ctx, id, claimed)
}

// believe collects a minion's grants from every source, and has the policy set them against its claims.
func (t *live) believe(ctx context.Context, id string, claimed *value.Map) (*policy.Belief, error) {
	s := t.setup.Load()
	p, err := s.policy.Current()
	if err != nil {
		return nil, err
	}
	grants, err := t.storedGrants(s, id)
	if err != nil {
		return nil, err
	}
	if s.policy.HasCommand() {
		grant, err := t.commands.ask(ctx, s, id)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	return p.Believe(id, claimed, grants)
}

// storedGrants returns those of an id's grants that still hold.
func (t *live) storedGrants(s *setup, id string) (grants []policy.GrantedGrains, err error) {
	for _, g := range t.roster.Grants(id) {
		grains := g.Grains
		if g.Source == policy.FromCertificate {
			if grains, err = s.certified(g); err != nil {
				return nil, err
			}
		}
		if g.Expires.IsZero() || time.Now().Before(g.Expires) {
			grants = append(grants, policy.GrantedGrains{Source: g.Source, Grains: grains})
		}
	}
	return grants, nil
}

// certified returns the grains of a stored certificate under today's CA, CRL and cert_grains: none if it has lapsed.
func (s *setup) certified(g *roster.Grant) (grains *value.Map, err error) {
	if s.clientCA == nil {
		return nothing, nil
	}
	client := g.Certificate.Load()
	if client != nil {
		err = s.clientCA.Recheck(client)
	} else if client, err = s.clientCA.VerifyDER(g.Proof); err == nil {
		g.Certificate.Store(client)
	}
	switch {
	case errors.Is(err, straittls.ErrUnavailable):
		return nil, err
	case err != nil:
		return nothing, nil // it is expired or revoked, which is an answer
	}
	return s.certGrains(client), nil
}

// commandCache keeps trusted_command's answers for trusted_command_ttl, since a state run asks for hundreds of files.
type commandCache struct {
	mu      sync.Mutex
	answers map[string]commandAnswer
	places  chan struct{}
}

type commandAnswer struct {
	policy.GrantedGrains
	source  *policy.Source
	expires time.Time
}

func (c *commandCache) ask(ctx context.Context, s *setup, id string) (policy.GrantedGrains, error) {
	c.mu.Lock()
	if c.answers == nil {
		c.answers, c.places = map[string]commandAnswer{}, make(chan struct{}, maxCommands)
	}
	known := c.answers[id]
	c.mu.Unlock()
	if known.source == s.policy && time.Now().Before(known.expires) {
		return known.GrantedGrains, nil
	}

	select {
	case c.places <- struct{}{}:
	case <-ctx.Done():
		return policy.GrantedGrains{}, context.Cause(ctx)
	}
	grant, err := s.policy.RunCommand(ctx, id)
	<-c.places
	if err == nil {
		c.mu.Lock()
		c.answers[id] = commandAnswer{grant, s.policy, time.Now().Add(time.Duration(*s.TrustedCommandTTL))}
		c.mu.Unlock()
	}
	return grant, err
}

// forget makes the next request of a minion ask afresh.
func (c *commandCache) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.answers, id)
}
