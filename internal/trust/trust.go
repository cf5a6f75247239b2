// Package trust decides which of a minion's grains the master takes to be true. It stores what the minion claims,
// collects what operators, join tokens, certificates, signed grains and trusted_command grant it, and has the policy
// set the two against each other.
//
//	err := service.Set(ctx, actor, "db01", value.MapOf("roles", "db"))
//	known, err := service.Of(ctx, "db01")
package trust

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"strait/internal/config"
	"strait/internal/fleet/roster"
	"strait/internal/keyring"
	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
	straittls "strait/tls"
)

// Config is a tenant's settings for trust, beyond those of its policy.
type Config struct {
	ClientCA          string            `toml:"client_ca"`
	ClientCRL         string            `toml:"client_crl"`
	CertGrains        map[string]string `toml:"cert_grains"` // by OID
	TrustedCommandTTL *config.Duration  `toml:"trusted_command_ttl"`
	MaxGrainsSize     config.Size       `toml:"max_grains_size"`
	MaxGrants         int64             `toml:"max_grants"` // of those that operators give
}

// Puppet's pp_role and pp_environment.
var defaultCertGrains = map[string]string{"1.3.6.1.4.1.34380.1.1.13": "roles", "1.3.6.1.4.1.34380.1.1.12": "stage"}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	if c.CertGrains == nil {
		c.CertGrains = defaultCertGrains
	}
	c.TrustedCommandTTL = cmp.Or(c.TrustedCommandTTL, new(config.Duration(time.Second)))
	c.MaxGrainsSize = cmp.Or(c.MaxGrainsSize, 4<<20)
	c.MaxGrants = cmp.Or(c.MaxGrants, 1_000_000)
}

// A Service knows what one tenant's minions are trusted with.
type Service struct {
	Config   *Config
	Grains   []string // trusted_grains
	Policy   func() (*policy.Policy, error)
	Source   *policy.Source      // for trusted_command
	ClientCA *straittls.ClientCA // nil without client_ca
	Rows     *store.Tenant
	Roster   *roster.Roster
	Keyring  *keyring.Keyring
	Commands *CommandCache
	Sessions Sessions
}

// Sessions remember what each connected minion was last trusted with.
type Sessions interface {
	SwapTrust(id, digest string) (changed bool)
}

// Claimed returns the grains that a minion last claimed. Nothing has checked them.
func (s *Service) Claimed(ctx context.Context, id string) (*value.Map, error) {
	row, err := s.Rows.Grains(ctx, id)
	if err != nil || len(row.Claimed) == 0 {
		return &value.Map{}, err
	}
	return wire.UnmarshalMap(row.Claimed)
}

// Of returns what the master takes to be true of a minion, given what it last claimed. The id need not be enrolled.
func (s *Service) Of(ctx context.Context, id string) (*policy.Belief, error) {
	claimed, err := s.Claimed(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.Evaluate(ctx, id, claimed)
}

// Evaluate collects a minion's grants from every source, and has the policy set them against its claims.
func (s *Service) Evaluate(ctx context.Context, id string, claimed *value.Map) (*policy.Belief, error) {
	p, err := s.Policy()
	if err != nil {
		return nil, err
	}
	grants, err := s.storedGrants(id)
	if err != nil {
		return nil, err
	}
	if s.Source.HasCommand() {
		grant, err := s.Commands.ask(ctx, s, id)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	return p.Believe(id, claimed, grants)
}

// storedGrants returns those of an id's grants that still hold.
func (s *Service) storedGrants(id string) (grants []policy.GrantedGrains, err error) {
	for _, g := range s.Roster.Grants(id) {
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

func (s *Service) grantsFrom(source, id string) []*roster.CachedGrant {
	return slices.DeleteFunc(slices.Clone(s.Roster.Grants(id)), func(g *roster.CachedGrant) bool { return g.Source != source })
}

// HasSignedGrains reports whether a minion has presented any.
func (s *Service) HasSignedGrains(id string) bool {
	return len(s.grantsFrom(policy.FromSigned, id)) > 0
}

// GainsOfID returns the trusted grains that a minion with a join token's grains has because of its id, and that a
// minion with any other id would lack.
func (s *Service) GainsOfID(ctx context.Context, id string, tokenGrains *value.Map) ([]policy.Fact, error) {
	if len(s.Grains) == 0 {
		return nil, nil
	}
	p, err := s.Policy()
	if err != nil {
		return nil, err
	}
	stored, err := s.storedGrants(id)
	if err != nil {
		return nil, err
	}
	common := []policy.GrantedGrains{{Source: policy.FromToken, Grains: tokenGrains}}
	grants := slices.Concat(stored, common)
	if s.Source.HasCommand() {
		own, err := s.Commands.ask(ctx, s, id)
		s.Commands.forget(id) // the id may never enrol
		if err != nil {
			return nil, err
		}
		grants = append(grants, own)
		// A command that fails for an id that it does not know gives nothing to every id.
		if forAll, err := s.Commands.ask(ctx, s, unknownID); err == nil {
			common = append(common, forAll)
		}
	}
	return p.Gains(id, grants, common)
}

// unknownID is what trusted_command is asked about, to learn what it gives to every id.
const unknownID = "no-such-minion.invalid"

// trustDigest is a short name for what a minion is trusted with. It leaves out trusted_command, which is too costly to poll.
func (s *Service) trustDigest(id string) (string, error) {
	p, errPolicy := s.Policy()
	grants, errGrants := s.storedGrants(id)
	if err := errors.Join(errPolicy, errGrants); err != nil {
		return "", err
	}
	known, err := p.Believe(id, nil, grants)
	if err != nil {
		return "", err
	}
	return digest(known.Trusted), nil
}

// Note records what a minion is trusted with now, and reports whether that has changed since it was last noted.
func (s *Service) Note(id string) (changed bool) {
	if len(s.Grains) == 0 {
		return s.Sessions.SwapTrust(id, "")
	}
	now, err := s.trustDigest(id)
	return err == nil && s.Sessions.SwapTrust(id, now)
}

// digest is a short name for a map's content, and empty for an empty map.
func digest(m *value.Map) string {
	if m.Len() == 0 {
		return ""
	}
	sum := sha256.Sum256(wire.Marshal(m))
	return hex.EncodeToString(sum[:16])
}
