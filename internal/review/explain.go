package review

import (
	"context"
	"errors"
	"slices"

	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/target"
	"strait/internal/tenant"
	"strait/internal/top"
	"strait/internal/value"
)

// A Minion is what the master takes an id for: all that rules and top files decide by.
type Minion struct {
	Trust
	Accepted bool    `json:"accepted"`
	Groups   []Group `json:"groups"` // that it is in
}

// A Group is a group's name, and where it is defined: nowhere, if in the configuration.
type Group struct {
	Name   string          `json:"name"`
	Target string          `json:"target"`
	Rule   policy.Position `json:"rule,omitzero"`
}

// An Entry is an entry of a top file that matched.
type Entry struct {
	Place   string   `json:"place"` // file and line
	Env     string   `json:"env"`
	Name    string   `json:"name,omitempty"` // in the named form
	Matcher string   `json:"matcher"`
	Target  string   `json:"target"`
	SLS     []string `json:"sls"`
	// Claimed lists the grains that it rests on for which there is only the minion's word.
	Claimed []string `json:"untrusted_grains,omitempty"`
}

// A PillarEnv says whether a minion may have pillar from an environment.
type PillarEnv struct {
	Env string `json:"env"`
	policy.Decision
}

// An Explanation says what a minion gets, and which lines decided so.
type Explanation struct {
	Minion
	PillarEnvs   []PillarEnv `json:"pillar_envs"`
	Pillar       []Entry     `json:"pillar_top"`
	PillarErrors []string    `json:"pillar_errors,omitempty"`
	Python       []string    `json:"python,omitempty"` // the pillar files and sources that needed it
	FileEnvs     []string    `json:"file_envs"`        // those in which it sees anything
	States       []Entry     `json:"state_top"`
	StateErrors  []string    `json:"state_errors,omitempty"`
	StateDoubts  []string    `json:"state_doubts,omitempty"` // why a real run may have other matches
}

// Explain tells of an id, which need not be enrolled, by the grains that it last claimed.
func Explain(ctx context.Context, t *tenant.Handle, id string, o pillar.Query) (*Explanation, error) {
	s, err := meet(ctx, t, id, o)
	if err != nil {
		return nil, err
	}
	e := &Explanation{Minion: s.Minion, PillarEnvs: []PillarEnv{}, Pillar: []Entry{}, PillarErrors: causes(s.broken), States: []Entry{}, Python: s.python}
	for _, env := range pillarEnvs(t) {
		decision, err := s.policy.PillarEnv(s.target, env)
		if err != nil {
			return nil, err
		}
		e.PillarEnvs = append(e.PillarEnvs, PillarEnv{env, decision})
	}
	if s.pillar != nil {
		e.Pillar = entries(s.policy, s.pillar.Matches)
	}
	if e.FileEnvs, err = t.Files.Envs(ctx, s.fileMinion); err != nil {
		return nil, err
	}
	outcome, err := t.Files.StateTop(ctx, s.fileMinion, o.SaltEnv)
	if e.StateErrors = causes(err); err == nil {
		e.States, e.StateDoubts = entries(s.policy, outcome.Matches), causes(errors.Join(outcome.Doubts...))
	}
	return e, ctx.Err()
}

// A FileExplanation says whether a minion gets a file, and which rules decided so.
type FileExplanation struct {
	Minion
	fileserver.Explanation
}

// ExplainFile tells what would come of the minion asking for a salt:// URL.
func ExplainFile(ctx context.Context, t *tenant.Handle, id, url string) (*FileExplanation, error) {
	env, path, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s, err := meet(ctx, t, id, pillar.Query{})
	if err != nil {
		return nil, err
	}
	why, err := t.Files.Explain(ctx, s.fileMinion, env, path)
	return &FileExplanation{s.Minion, why}, err
}

func parseURL(url string) (env, path string, err error) {
	if env, path, err = policy.ParseURL(url); err != nil {
		err = refusal.Invalidf("%w", err)
	}
	return env, path, err
}

// A subject is a minion as each of the master's services sees it.
type subject struct {
	Minion
	policy     *policy.Policy
	target     target.Minion
	fileMinion fileserver.Minion
	pillar     *pillar.Result // nil if it is broken
	broken     error
	python     []string // what needed it, even in a pillar that is broken
}

func meet(ctx context.Context, t *tenant.Handle, id string, o pillar.Query) (*subject, error) {
	belief, err := t.Trust.Of(ctx, id)
	if err != nil {
		return nil, err
	}
	s := &subject{Minion: Minion{Trust: trustIn(id, belief), Groups: []Group{}}, target: belief.Minion()}
	if s.policy, err = t.Policy(); err != nil {
		return nil, err
	}
	if s.fileMinion, err = t.FileMinionToExplain(ctx, id); err != nil {
		return nil, err
	}
	if s.Accepted, err = isAccepted(ctx, t, id); err != nil {
		return nil, err
	}
	s.pillar, s.broken = t.Pillar.Compile(ctx, id, nil, o)
	if s.pillar != nil {
		s.python = s.pillar.Python
	}
	switch _, inTree := errors.AsType[pillar.Failures](s.broken); {
	case s.broken == nil:
		s.target.Pillar = s.pillar.Data
	case inTree:
		s.pillar = nil
	default:
		return nil, s.broken
	}
	names, err := s.policy.Groups().Of(s.target)
	for _, name := range names {
		definition, at := s.policy.Group(name)
		s.Groups = append(s.Groups, Group{name, value.Str(definition), at})
	}
	return s, err
}

func isAccepted(ctx context.Context, t *tenant.Handle, id string) (bool, error) {
	only, err := t.Fleet.Compile(fleet.Selector{Kind: "list", Target: []any{id}})
	if err != nil {
		return false, err
	}
	ids, err := t.Fleet.Resolve(ctx, only)
	return len(ids) > 0, err
}

func entries(p *policy.Policy, matches []*top.Entry) []Entry {
	all := make([]Entry, len(matches))
	for i, match := range matches {
		e := Entry{Place: match.Place.String(), Env: match.Env, Matcher: match.Kind, Target: match.Target, SLS: []string{}}
		if match.Key != match.Target {
			e.Name = match.Key
		}
		for _, ref := range match.SLS {
			e.SLS = append(e.SLS, ref.Name)
		}
		e.Claimed = slices.DeleteFunc(slices.Clone(match.Facts().Grains), p.Trusts)
		all[i] = e
	}
	return all
}

// A Holder is a minion that can get something.
type Holder struct {
	ID  string `json:"id"`
	Why string `json:"why"`
}

// WhoReads returns the accepted minions that can fetch a salt:// URL.
func WhoReads(ctx context.Context, t *tenant.Handle, url string) ([]Holder, error) {
	env, path, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	return who(ctx, t, func(ctx context.Context, id string) (string, error) {
		fileMinion, err := t.FileMinionToExplain(ctx, id)
		if err != nil {
			return "", err
		}
		why, err := t.Files.Explain(ctx, fileMinion, env, path)
		switch {
		case err != nil || !why.Served:
			return "", err
		case len(why.Steps) == 0 || !why.Steps[0].Allowed:
			return why.Summary, nil
		}
		return why.Steps[0].String(), nil
	})
}

// WhoHasPillar returns the accepted minions whose pillar has a key, such as "db:password", in any environment of
// pillar_roots that they may ask for. It goes by the grains that each last claimed.
func WhoHasPillar(ctx context.Context, t *tenant.Handle, key string) ([]Holder, error) {
	return who(ctx, t, func(ctx context.Context, id string) (string, error) {
		pillars, err := reachable(ctx, t, id)
		for _, p := range pillars {
			if _, has := target.Lookup(p.Data, key, ":"); has && p.env == "" {
				return "in its pillar", nil
			} else if has {
				return "by asking for the pillarenv " + p.env, nil
			}
		}
		return "", err
	})
}

// who returns the minions for which there is a reason.
func who(ctx context.Context, t *tenant.Handle, reason func(context.Context, string) (string, error)) ([]Holder, error) {
	ids, err := accepted(ctx, t)
	if err != nil {
		return nil, err
	}
	reasons, err := forEach(ctx, ids, reason)
	holders := []Holder{}
	for i, why := range reasons {
		if why != "" {
			holders = append(holders, Holder{ids[i], why})
		}
	}
	return holders, err
}
