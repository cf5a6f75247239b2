package tree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"strait/internal/egress"
)

// A Probe asks a confined remote for its refs, to learn whether a fetch would be let in and find its branch.
type Probe struct{ mirror *mirror }

// Probes returns a Probe for each remote of the files and of the pillar, held to reach. It leaves out those that could not be opened.
func Probes(files GitConfig, pillar GitPillarConfig, pillarRemotes []Remote, reach egress.List) (probes []Probe) {
	add := func(defaults settings, remotes []Remote) {
		for _, remote := range remotes {
			if m, err := newMirror(remote.Confined(reach), defaults, GitOptions{}); err == nil {
				m.ownEnvs = remote.options["saltenv"] != nil // also for an only remote, or removing the others could be refused
				probes = append(probes, Probe{m})
			}
		}
	}
	add(files.defaults(), files.Remotes)
	add(pillar.defaults(), pillarRemotes)
	return probes
}

// ProbeChanged runs, all at once, each probe of after that asks what none of before does. [SafeText] describes its error.
func ProbeChanged(ctx context.Context, before, after []Probe) error {
	asked := map[string]bool{}
	for _, p := range before {
		asked[p.question()] = true
	}
	errs := make([]error, len(after))
	var asking sync.WaitGroup
	for i, p := range after {
		if question := p.question(); !asked[question] {
			asked[question] = true
			asking.Go(func() { errs[i] = p.run(ctx) })
		}
	}
	asking.Wait()
	return errors.Join(errs...)
}

// question is all that decides the outcome on our side. It holds secrets.
func (p Probe) question() string {
	m, e := p.mirror, p.mirror.endpoint
	return fmt.Sprintf("%#v", []any{
		e.url, e.user, e.password, e.privkey, e.passphrase, e.knownHosts, e.caCerts, e.sslVerify,
		p.required(), m.allEnvs, m.fallback, m.refTypes,
	})
}

// required returns the ref of each environment that the configuration says the remote has.
func (p Probe) required() map[string]string {
	w := &viewer{mirror: p.mirror}
	wanted := w.mapping(nil, nil, "")
	maps.DeleteFunc(wanted, func(env, _ string) bool { return !w.requires(env) || w.single() && w.followsHead })
	return wanted
}

func (p Probe) run(ctx context.Context) error {
	m := p.mirror
	listed, err := m.endpoint.list(ctx)
	if err != nil {
		return m.endpoint.fetchFailed(err)
	}
	for _, pin := range m.commitRefs() { // only a fetch can tell that a commit is missing
		listed[plumbing.ReferenceName(commitPrefix+pin)] = plumbing.Hash{1}
	}
	w, required := &viewer{mirror: m, byName: m.namesOf(listed)}, p.required()
	for _, env := range slices.Sorted(maps.Keys(required)) {
		if w.commitOf(required[env]).IsZero() {
			text := m.noRef(env, required[env]).Error()
			return &fetchError{text, text}
		}
	}
	return nil
}
