// Package treestatus says what each of a tenant's sources serves, since when, and what last went wrong with it.
//
//	sources := treestatus.Read(ctx, setup, false)
package treestatus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"strait/internal/client"
	"strait/internal/tenant"
	"strait/internal/tree"
)

const (
	// readTimeout bounds the wait for a first fetch or a deploy. The source is then told of as it stands.
	readTimeout = 3 * time.Second
	maxCommits  = 100
)

// Times returns when one of [tenant.SourceParts] last changed, and the earliest of its git remotes' last fetches. Either is
// zero if it is not known. It never waits.
func Times(s *tenant.Setup, part string) (changed, fetched time.Time) {
	if s.Push != nil {
		changed = s.Push.Info.ServedAt
	}
	for _, status := range known(s, part) {
		if status.Since.After(changed) {
			changed = status.Since
		}
		if !status.Fetched.IsZero() && (fetched.IsZero() || status.Fetched.Before(fetched)) {
			fetched = status.Fetched
		}
	}
	return changed, fetched
}

// known returns the status of each folder and git remote, as it was when this node last read it.
func known(s *tenant.Setup, part string) (all []tree.Status) {
	for _, source := range s.Sources(part) {
		if reporter, ok := source.(interface{ Status() []tree.Status }); ok {
			all = append(all, reporter.Status()...)
		}
	}
	return all
}

// Read reads the tenant's sources, and describes them. Only an operator is told the host's paths, and whole errors.
func Read(ctx context.Context, s *tenant.Setup, forOperator bool) []client.Source {
	policyRead := refresh(ctx, s)
	d := describer{hidePath: s.PathHider(), forOperator: forOperator}
	all := []client.Source{}
	if s.Push != nil {
		all = append(all, d.push(s))
	}
	for _, part := range tenant.SourceParts {
		for _, status := range known(s, part) {
			all = append(all, d.source(part, status))
		}
	}
	if policyRead && s.Policy != "" && s.Push == nil {
		all = d.withPolicy(all, s)
	}
	return all
}

// refresh has every source read, and reports whether the policy was in time. A reading that is late ends by itself, within
// the source's own limit.
func refresh(ctx context.Context, s *tenant.Setup) (policyRead bool) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var readings sync.WaitGroup
	policy, all := make(chan error, 1), make(chan struct{})
	readings.Go(func() { policy <- s.PolicySource.Fault() })
	for _, part := range tenant.SourceParts {
		for _, source := range s.Sources(part) {
			readings.Go(func() { _, _ = source.Current() }) // its status has the error
		}
	}
	go func() {
		readings.Wait()
		close(all)
	}()
	select {
	case <-all:
	case <-ctx.Done():
	}
	return len(policy) > 0
}

type describer struct {
	hidePath    func(string) string
	forOperator bool
}

// push stands for the states, the pillar and the policy. It fails if the store cannot give its files, or if its policy does not
// fit the tenant's settings any more.
func (d describer) push(s *tenant.Setup) client.Source {
	fault := s.Push.States().Fault()
	if fault != nil && !d.forOperator {
		fault = errors.New("the master cannot read the push from its database; tell its operator")
	} else if fault == nil {
		fault = s.PolicySource.Fault()
	}
	return client.Source{
		Part: "all", Kind: "push", Name: fmt.Sprint("push ", s.Push.Info.Number), Since: s.Push.Info.ServedAt,
		Serving: fault == nil, Failing: fault != nil, LastError: d.fault(fault),
	}
}

func (d describer) source(part string, status tree.Status) client.Source {
	source := client.Source{
		Part: part, Kind: "git", Name: d.text(status.Remote), Serving: status.Serving, Since: status.Since, Fetched: status.Fetched,
		Failing: status.Failing, LastError: d.fault(status.LastFault), LastErrorAt: status.FaultAt,
	}
	if status.Remote == "" {
		source.Kind, source.Name = "folder", d.text(strings.Join(status.Folders, ", "))
	}
	for _, commit := range status.Commits[:min(len(status.Commits), maxCommits)] {
		source.Commits = append(source.Commits, client.Commit(commit))
	}
	return source
}

// withPolicy adds the policy's file. If that is in git, the remote's row stands for it, and is last.
func (d describer) withPolicy(all []client.Source, s *tenant.Setup) []client.Source {
	inputs, fault := s.PolicySource.Inputs()
	if s.PolicyRemote == nil {
		file := client.Source{Part: "policy", Kind: "file", Name: d.text(s.Path(s.Policy))}
		for _, input := range inputs {
			if input != nil && input.ModTime().After(file.Since) {
				file.Since = input.ModTime()
			}
		}
		all = append(all, file)
	}
	row := &all[len(all)-1]
	_, errGood := s.PolicySource.Current()
	if row.Serving = errGood == nil; fault == nil || tree.IsFetchError(fault) {
		return all
	}
	effect := "; the last good policy is in force"
	if !row.Serving {
		effect = "; no files or pillar are served until it is fixed"
	}
	row.Failing, row.LastError, row.LastErrorAt = true, d.fault(fault)+effect, time.Time{}
	row.Commits, row.Since = nil, time.Time{} // they are those of the bad one
	return all
}

func (d describer) text(text string) string {
	if d.forOperator {
		return text
	}
	return d.hidePath(text)
}

// fault has a line for each error that err joins. A server's own words about a failed fetch are for the operator alone.
func (d describer) fault(err error) string {
	if err == nil {
		return ""
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.Join(joined.Unwrap()...).Error() == err.Error() {
		var lines []string
		for _, err := range joined.Unwrap() {
			lines = append(lines, d.fault(err))
		}
		return strings.Join(lines, "\n")
	}
	if !d.forOperator && tree.IsFetchError(err) {
		return tree.SafeText(err)
	}
	return d.text(err.Error())
}

// IsRemoteEnv reports whether a name in a [tree.LostError] is that of an environment in git, and not of a folder.
func IsRemoteEnv(name string) bool {
	return (strings.HasPrefix(name, "gitfs:") || strings.HasPrefix(name, "git:")) && !strings.Contains(name, "..")
}
