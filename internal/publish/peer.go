package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"strait/internal/acl"
	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// These bound the functions in a minion's compound job, and the keywords whose text it wants kept.
const (
	maxPeerCalls   = 64
	maxPeerNoParse = 64
)

// ForPeer starts a job for publish.publish, if peer allows each of its functions on each of its minions. The load has
// that size.
func (s *Service) ForPeer(ctx context.Context, m *roster.Member, load *value.Map, size int) (*value.Map, error) {
	id := m.ID
	if !s.Config.Peer.Has(id) {
		return nil, refusal.New(refusal.NotAllowed, "peer does not let it publish") // before its arguments are read as YAML
	}
	if err := s.Quota.CheckMinion(ctx, m, quota.Strict); err != nil {
		return nil, err
	}
	quota.Count(m, size, 0)
	call, calls, err := peerCall(load)
	if err != nil {
		return nil, refusal.New(refusal.NotAllowed, "publishing: %w", err)
	}
	scopes := make([]acl.Scope, len(calls))
	for i, each := range calls {
		if scopes[i] = s.Config.Peer.Where(id, each); scopes[i].Empty() || strings.HasPrefix(each.Fun, "publish.") {
			return nil, refusal.New(refusal.NotAllowed, "peer does not let it publish this call of %.100q", each.Fun)
		}
	}
	compiled, err := s.Fleet.CompileForMinion(call.Selector)
	if err != nil {
		return nil, refusal.New(refusal.NotAllowed, "publishing: %w", err)
	}
	minions, err := s.Fleet.Resolve(ctx, compiled)
	if err != nil || len(minions) == 0 {
		return &value.Map{}, err
	}
	for i, scope := range scopes {
		if inside, err := s.Fleet.Within(ctx, scope, minions); err != nil {
			return nil, err
		} else if len(inside) < len(minions) {
			return nil, refusal.New(refusal.NotAllowed, "peer does not let it publish %.100q to all of %.200s", calls[i].Fun, value.Repr(call.Target))
		}
	}
	call.User, call.Peer = "minion:"+id, id
	job, err := s.Start(ctx, call, minions)
	return value.MapOf("jid", jobs.JID(job.Serial), "minions", minions), err
}

// peerCall types the arguments before anything is checked, so that what is allowed is what is sent.
func peerCall(load *value.Map) (Call, []acl.Call, error) {
	if len(load.List("no_parse")) > maxPeerNoParse {
		return Call{}, nil, fmt.Errorf("no_parse may have at most %d names", maxPeerNoParse)
	}
	var noParse []string
	for _, name := range load.List("no_parse") {
		noParse = append(noParse, value.Str(name))
	}
	call := Call{
		Selector: fleet.Selector{Target: load.Get("tgt"), Kind: fleet.ExactPillar(load.Text("tgt_type"))},
		Fun:      load.Text("fun"), Extra: value.MapOf("ret", load.Text("ret")),
	}
	if funs := strings.SplitN(load.Text("fun"), ",", maxPeerCalls+1); len(funs) > maxPeerCalls {
		return call, nil, fmt.Errorf("a compound job may have at most %d functions", maxPeerCalls)
	} else if len(funs) > 1 {
		call.Fun = value.List(funs)
		for _, words := range load.List("arg") {
			call.Arg = append(call.Arg, jobarg.Join(jobarg.Parse(strings.Fields(value.Str(words)), noParse)))
		}
	} else {
		call.Arg = jobarg.Join(jobarg.Parse(load.List("arg"), noParse))
	}
	calls, err := acl.Calls(call.Fun, call.Arg)
	return call, calls, err
}

// PackReturns returns a job's returns so far as pub_ret gives them, unless they take more than maxSize bytes.
func (s *Service) PackReturns(ctx context.Context, serial int64, maxSize int) (*value.Map, error) {
	returns, size := &value.Map{}, 0
	for outcome, err := range s.Jobs.Outcomes(ctx, serial) {
		if err != nil {
			return nil, err
		}
		if outcome.Result == nil || outcome.Minion == "serial" { // a minion would take that key for a job's
			continue
		}
		one := value.MapOf("ret", outcome.Result.Get("return"))
		if out, ok := outcome.Result.Lookup("out"); ok {
			one.Set("out", out)
		}
		packed := wire.Marshal(one)
		if size += len(outcome.Minion) + len(packed) + quota.EntryOverhead; size > maxSize {
			return nil, quota.ErrAnswerTooLarge
		}
		returns.Set(outcome.Minion, wire.Packed(packed))
	}
	return returns, nil
}

// PeerJob returns the serial of a job that the minion id has published. It refuses any other minion, and a later owner of the id.
func (s *Service) PeerJob(ctx context.Context, id, jid string) (int64, error) {
	key, err := s.Rows.Minion(ctx, id)
	if err != nil {
		return 0, err
	}
	var job store.Job
	serial, err := jobs.Serial(jid)
	if err == nil {
		job, err = s.Rows.Job(ctx, serial)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && (job.Peer != id || serial < key.Changed.UnixMicro()) {
		return 0, refusal.New(refusal.NotAllowed, "it asked for the returns of %.40q, which it did not publish", jid)
	}
	return serial, err
}
