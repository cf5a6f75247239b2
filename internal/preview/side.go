package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"strait/internal/fileserver"
	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/tenant"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// A side is one version of the tenant.
type side struct {
	*tenant.Handle
	snapshot *tree.Snapshot // of the files; empty if they cannot be read
	envs     []string       // whose files are compared
	states   *stateIndex
	hidePath func(string) string
	heldBack sync.Map // by minion, what its Python last asked for in vain
}

func (r *run) openSides(served, candidate *tenant.Handle) error {
	envs := []string{"base"}
	open := func(h *tenant.Handle) (s *side, err error) {
		s = &side{hidePath: h.Setup.PathHider()}
		s.Handle = h.Guarded(s.guard)
		if s.snapshot, err = h.Files.Snapshot(); err != nil { // treeFaults tells of it
			s.snapshot = tree.Empty()
		}
		byBackend, _ := h.Files.EnvsByBackend()
		envs = append(envs, byBackend["roots"]...) // git may have thousands of tags, which no push changes
		s.states, err = newStateIndex(s.snapshot)
		return s, err
	}
	var errBefore, errAfter error
	r.before, errBefore = open(served)
	r.after, errAfter = open(candidate)
	slices.Sort(envs)
	envs = slices.Compact(envs)
	r.before.envs, r.after.envs = envs, envs
	return errors.Join(errBefore, errAfter)
}

// policyFaults has the failures of the policy's own tests, too.
func (s *side) policyFaults() []fault {
	_, err := s.Policy()
	return faultsIn("policy", cmp.Or(s.Setup.PolicySource.Fault(), err))
}

// treeFaults returns what is wrong whatever the minions are.
func (s *side) treeFaults(ctx context.Context) []fault {
	_, errFiles := s.Files.Check()
	faults := slices.Concat(faultsIn("policy", s.Setup.CheckPeers()), faultsIn("states", errFiles))
	for _, name := range s.Setup.AutomationNames() {
		if file, isReactor := strings.CutPrefix(name, tenant.ReactorPrefix); isReactor && file != "" && errFiles == nil {
			_, errs := s.Setup.Reactions.Check(ctx, file)
			for _, err := range errs {
				faults = append(faults, fault{area: "reactors", err: err, at: file})
			}
		}
	}
	return faults
}

// reviewPillar returns what would fail for any minion that an entry of the top file matched.
func (s *side) reviewPillar(ctx context.Context, refuses bool) (faults []fault) {
	found, _, err := s.Setup.ReviewPillar(ctx, target.Minion{ID: standIn, Grains: value.MapOf("id", standIn)})
	if faults = faultsIn("pillar", err); found != nil {
		for _, warning := range found.Warnings {
			if _, fails := errors.AsType[pillar.Failures](warning); fails {
				faults = append(faults, faultsIn("pillar", warning)...)
			}
		}
	}
	faults = slices.DeleteFunc(faults, func(f fault) bool { return f.names(standIn) || f.mayBeOnlyInReview() })
	for i := range faults {
		if !refuses {
			faults[i].excuse = "no minion gets this file now"
		}
	}
	return faults
}

// A minion is what the store has of one, read once so that both sides go by the same.
type minion struct {
	id      string
	claimed *value.Map
	envs    store.Environments
}

func readMinion(ctx context.Context, h *tenant.Handle, id string) (m minion, err error) {
	m.id = id
	if m.claimed, err = h.Trust.Claimed(ctx, id); err == nil {
		m.envs, err = h.Pillar.Environments(ctx, id)
	}
	return m, err
}

func (m minion) hasGrains() bool { return m.claimed.Len() > 0 }

// An outcome is what one side gives one minion.
type outcome struct {
	faults []fault
	doubts []finding

	pillar      *value.Map // nil if it fails
	pillarKnown bool       // no callback was held back
	pillarEnvs  []string   // that it may ask for

	states      []state
	statesKnown bool // the top gave an answer, if only an empty one
	topIsItsOwn bool // it gave none, since the minion evaluates it
	visible     fileserver.Visible
	seesFiles   bool // visible is set
}

// outcomeFor fails only for what is no fault of the tree's.
func (s *side) outcomeFor(ctx context.Context, m minion) (o outcome, _ error) {
	s.heldBack.Delete(m.id)
	o.faults = s.compile(ctx, m, &o)
	asked, heldBack := s.heldBack.LoadAndDelete(m.id)
	if o.pillarKnown = !heldBack; heldBack {
		text := fmt.Sprintf("Python asks for %s, which a check does not run; what rests on that is not checked", asked)
		o.doubts = append(o.doubts, finding{"pillar", "", text})
		o.faults = slices.DeleteFunc(o.faults, fault.mayBePythonsInput)
	}
	for i, f := range o.faults {
		if refusal.Is(f.err, refusal.Busy) {
			return o, f.err
		}
		if !m.hasGrains() && f.mayBeForLackOfGrains() {
			o.faults[i].excuse = "this may be only because the minion has sent no grains"
		}
	}
	if m.id == standIn { // a file of its own is missing, or trusted_command does not know it
		o.faults = slices.DeleteFunc(o.faults, func(f fault) bool { return f.area == "trust" || f.names(standIn) })
	}
	return o, ctx.Err()
}

// compile fills in o as far as it can.
func (s *side) compile(ctx context.Context, m minion, o *outcome) []fault {
	p, err := s.Policy()
	if err != nil {
		return faultsIn("policy", err)
	}
	belief, err := s.Trust.Evaluate(ctx, m.id, m.claimed)
	if err != nil {
		return faultsIn("trust", err)
	}
	for _, env := range s.Setup.PillarEnvs() {
		if decision, err := p.PillarEnv(belief.Minion(), env); err == nil && decision.Allowed { // Compile has the error
			o.pillarEnvs = append(o.pillarEnvs, env)
		}
	}
	var errPillar error
	o.pillar, errPillar = s.compilePillar(ctx, m)

	asker, err := s.FileMinion(ctx, m.id)
	if err != nil {
		return faultsIn("trust", err)
	}
	asker.SaltEnv, asker.PillarEnv = m.envs.SaltEnv, m.envs.PillarEnv
	asker.AllGrains = func(context.Context) (*value.Map, error) { return belief.Grains, nil }
	asker.Pillar = func(context.Context) (*value.Map, error) { return o.pillar, errPillar }
	return slices.Concat(faultsIn("pillar", errPillar), s.evaluateTop(ctx, asker, o))
}

func (s *side) compilePillar(ctx context.Context, m minion) (*value.Map, error) {
	result, err := s.Pillar.Compile(ctx, m.id, m.claimed, pillar.Query{SaltEnv: m.envs.SaltEnv, PillarEnv: m.envs.PillarEnv, AsGiven: true})
	if err != nil {
		return nil, err
	}
	return cmp.Or(result.Data, &value.Map{}), nil
}

func (s *side) evaluateTop(ctx context.Context, asker fileserver.Minion, o *outcome) (faults []fault) {
	var err error
	if o.visible, err = s.Files.Visible(ctx, asker, s.envs); err != nil {
		return faultsIn("states", err)
	}
	o.seesFiles = true
	if o.topIsItsOwn = !s.evaluatesTop(); o.topIsItsOwn {
		return nil
	}
	matched, err := s.Files.StateTop(ctx, asker, "")
	if _, ofPillar := errors.AsType[pillar.Failures](err); ofPillar { // which has faults of its own
		return nil
	} else if err != nil {
		return faultsIn("states", err)
	}
	for _, doubt := range faultsIn("states", errors.Join(matched.Doubts...)) {
		found := doubt.describe(s, false)
		found.text = "only the minion can evaluate all of this top file, so it may get other states than are shown"
		o.doubts = append(o.doubts, found)
	}
	o.topIsItsOwn = len(matched.Doubts) > 0 && len(matched.Matches) == 0
	o.statesKnown = !o.topIsItsOwn
	for _, entry := range matched.Matches {
		for _, ref := range entry.SLS {
			faults = append(faults, s.assign(ctx, asker, ref, o)...)
		}
	}
	return faults
}

func (s *side) evaluatesTop() bool {
	setting := s.Config.StateTopOnMaster
	return setting == nil || *setting
}

// assign adds the states that ref names to o, and returns why the minion could not run them.
func (s *side) assign(ctx context.Context, asker fileserver.Minion, ref top.Ref, o *outcome) (faults []fault) {
	isGlob := strings.ContainsAny(ref.Name, "*?[")
	names := []string{ref.Name}
	if isGlob {
		names = top.Files{s.snapshot.Env(ref.Env)}.Glob(ref.Name)
	}
	for _, name := range names {
		assigned := state{env: ref.Env, name: name}
		file, problem, err := s.find(ctx, asker, o.visible, assigned)
		switch {
		case err != nil:
			faults = append(faults, faultsIn("states", err)...)
		case problem != "" && isGlob:
			continue
		case problem != "":
			faults = append(faults, fault{area: "states", err: fmt.Errorf("%s: the state %q %s", ref.Place, name, problem)})
		default:
			faults = append(faults, s.states.reach(ctx, file).faults...)
		}
		assigned.path = file.Path
		o.states = append(o.states, assigned)
	}
	return faults
}

// find returns the file of a state, or why the minion cannot fetch it.
func (s *side) find(ctx context.Context, asker fileserver.Minion, visible fileserver.Visible, st state) (_ tree.Name, problem string, _ error) {
	paths := pathsOfState(st.name)
	if i := slices.IndexFunc(paths, func(path string) bool { return visible.Has(st.env, path) }); i >= 0 {
		return tree.Name{Env: st.env, Path: paths[i]}, "", nil
	}
	problem = "is not in the environment " + st.env
	for _, path := range paths { // it may be in a mount, or in another environment of git's
		why, err := s.Files.Explain(ctx, asker, st.env, path)
		if err != nil || why.Served {
			return tree.Name{Env: st.env, Path: path}, "", err
		} else if why.Origin != "" {
			problem = "is assigned to minions that the policy hides it from"
		}
	}
	return tree.Name{}, problem, nil
}
