// Package fleet knows one tenant's minions on one node: which there are, which are connected, and which a target matches.
//
//	compiled, err := f.Compile(fleet.Selector{Target: "roles:db", Kind: "grain"})
//	ids, err := f.Resolve(ctx, compiled)
//
// It knows connections only through [Conn] and [Stream].
package fleet

import (
	"cmp"
	"context"
	"sync"
	"time"

	"strait/internal/attempts"
	"strait/internal/config"
	"strait/internal/fleet/challenge"
	"strait/internal/fleet/grainindex"
	"strait/internal/fleet/roster"
	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/trust"
	"strait/internal/value"
)

// Config is a tenant's limits on streams, and says when a minion with a stream counts as connected.
type Config struct {
	MaxStreams          int `toml:"max_streams"`
	MaxStreamsPerMinion int `toml:"max_streams_per_minion"`

	PresenceInterval *config.Duration `toml:"presence_interval"` // no pings if zero
	PresenceTimeout  config.Duration  `toml:"presence_timeout"`
}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	c.MaxStreams = cmp.Or(c.MaxStreams, 1_000_000)
	c.MaxStreamsPerMinion = cmp.Or(c.MaxStreamsPerMinion, 32)
	c.PresenceInterval = cmp.Or(c.PresenceInterval, new(config.Duration(3*time.Minute)))
	c.PresenceTimeout = cmp.Or(c.PresenceTimeout, config.Duration(30*time.Second))
}

// State is what a node keeps of a tenant's minions while the tenant is in use. It outlasts changes of settings.
type State struct {
	Roster     *roster.Roster
	Sessions   *Sessions
	Challenges *challenge.Tracker
	Reconnects *Reconnects
	Writers    *Writers
	Claims     *grainindex.Index
}

// NewState returns the state for a roster, with nobody connected. Goroutines that write to streams are added to tasks.
func NewState(minions *roster.Roster, rows *store.Tenant, tasks *sync.WaitGroup) *State {
	f := &State{Roster: minions, Sessions: &Sessions{}, Reconnects: &Reconnects{}, Writers: &Writers{tasks: tasks}, Claims: grainindex.New(rows)}
	f.Challenges = challenge.NewTracker(f.absentAt)
	return f
}

// A Fleet is a State under one version of the tenant's settings and policy.
type Fleet struct {
	*State
	Targets
	Config     *Config
	PillarEnvs []string // those that the pillar roots name
	Rows       *store.Tenant
	Trust      *trust.Service
	Log        *attempts.Log
	Store      *store.Store
	NodeID     string
	// Pillar compiles a pillar to match against. Broken says that the error is a fault in the tenant's tree.
	Pillar func(ctx context.Context, known *policy.Belief, envs store.Environments, depth int) (data *value.Map, broken bool, err error)
}

// AcceptedKeys returns the public keys of those of ids that are accepted.
func (f *Fleet) AcceptedKeys(ids []string) map[string]string {
	keys := make(map[string]string, len(ids))
	for _, id := range ids {
		if m := f.Roster.Lookup(id); m.Accepted() {
			keys[id] = m.PublicKey
		}
	}
	return keys
}

// StoreMoves saves where the roster has found minions. Without that, each would be looked for among all the others after a
// restart, and whenever its hello goes to another node than its sign-in did.
func (f *Fleet) StoreMoves(ctx context.Context) error {
	return f.Rows.PutAddresses(ctx, f.Roster.TakeMoves())
}

// NoteStart follows a minion's start event, which says that its daemon listens for jobs.
func (f *State) NoteStart(id string) {
	reconnecting, streams := f.Reconnects.started(id), f.Sessions.StreamsOf(id)
	if reconnecting && len(streams) > 0 {
		streams[len(streams)-1].ReportReconnects(id, false)
	}
	for _, st := range streams {
		st.Listening()
	}
}
