package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// These bound the functions in a minion's compound job, and the keywords whose text it wants kept.
const (
	maxPeerCalls   = 64
	maxPeerNoParse = 64
)

// MinionRights is a setting such as peer or mine_get: for the minions whose whole id matches a regular expression, a list
// of what they may do.
type MinionRights []minionRight

type minionRight struct {
	ids  acl.Names
	list *acl.List
}

// UnmarshalTOML takes a table of lists.
func (m *MinionRights) UnmarshalTOML(data any) error {
	table, ok := fromTOML(data).(*value.Map)
	if !ok {
		return errors.New(`expected a table such as { "web.*" = ["test.ping"] }`)
	}
	*m = MinionRights{}
	for pattern := range table.All() {
		entries, isList := table.Get(pattern).([]any)
		if !isList {
			return fmt.Errorf("%q needs a list of functions; quote a pattern that has a dot", pattern)
		}
		ids, errIDs := acl.ParseNames(pattern)
		list, errList := acl.Parse(entries)
		if err := errors.Join(errIDs, errList); err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
		*m = append(*m, minionRight{ids, list})
	}
	return nil
}

func fromTOML(data any) any {
	switch data := data.(type) {
	case map[string]any:
		m := &value.Map{}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			m.Set(key, fromTOML(data[key]))
		}
		return m
	case []map[string]any:
		return fromTOML(value.List(data))
	case []any:
		list := make([]any, len(data))
		for i, item := range data {
			list[i] = fromTOML(item)
		}
		return list
	}
	return data
}

// where returns the minions on which the minion id may make a call.
func (m MinionRights) where(id string, call acl.Call) (scope acl.Scope) {
	for _, right := range m {
		if right.ids.Contains(id) {
			scope = scope.Or(right.list.Where(call))
		}
	}
	return scope
}

// CheckPeers finds the targets under peer and mine_get that can give no rights.
func (t *Tenant) CheckPeers() error {
	c := t.Config()
	for key, rights := range map[string]MinionRights{"peer": c.Peer, "mine_get": c.MineGet} {
		for _, right := range rights {
			if err := t.CheckScopes(right.list); err != nil {
				return c.errorf(key, "%w", err)
			}
		}
	}
	return nil
}

// publishForPeer starts a job for publish.publish, if peer allows each of its functions on each of its minions.
func (t *live) publishForPeer(ctx context.Context, r *request) (any, error) {
	id := r.minion.ID
	if !slices.ContainsFunc(t.Config().Peer, func(right minionRight) bool { return right.ids.Contains(id) }) {
		return nil, refuse(notAllowed, "peer does not let it publish") // before its arguments are read as YAML
	}
	if err := t.checkAllowance(ctx, r, 1); err != nil {
		return nil, err
	}
	r.stores(0)
	call, calls, err := peerCall(r.load)
	if err != nil {
		return nil, refuse(notAllowed, "publishing: %w", err)
	}
	scopes := make([]acl.Scope, len(calls))
	for i, each := range calls {
		if scopes[i] = t.Config().Peer.where(id, each); scopes[i].Empty() || strings.HasPrefix(each.Fun, "publish.") {
			return nil, refuse(notAllowed, "peer does not let it publish this call of %.100q", each.Fun)
		}
	}
	compiled, err := t.compileForMinion(call.Selector)
	if err != nil {
		return nil, refuse(notAllowed, "publishing: %w", err)
	}
	minions, err := t.Resolve(ctx, compiled)
	if err != nil || len(minions) == 0 {
		return nothing, err
	}
	for i, scope := range scopes {
		if inside, err := t.Within(ctx, scope, minions); err != nil {
			return nil, err
		} else if len(inside) < len(minions) {
			return nil, refuse(notAllowed, "peer does not let it publish %.100q to all of %.200s", calls[i].Fun, value.Repr(call.Target))
		}
	}
	call.User, call.Peer = "minion:"+id, id
	job, err := t.Publish(ctx, call, minions)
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
		Selector: Selector{Target: load.Get("tgt"), Kind: ExactPillar(load.Text("tgt_type"))},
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

// returnsForPeer gives the returns so far to the minion that published the job. To any other, and to a later
// owner of its id, there is no such job.
func (t *live) returnsForPeer(ctx context.Context, r *request) (any, error) {
	jid := value.Str(r.load.Get("jid"))
	key, err := t.rows.Minion(ctx, r.minion.ID)
	if err != nil {
		return nil, err
	}
	var job store.Job
	serial, err := jobs.Serial(jid)
	if err == nil {
		job, err = t.rows.Job(ctx, serial)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && (job.Peer != r.minion.ID || serial < key.Changed.UnixMicro()) {
		return nil, refuse(notAllowed, "it asked for the returns of %.40q, which it did not publish", jid)
	} else if err != nil {
		return nil, err
	}
	returns, err := t.buildAnswer(ctx, r, func(ctx context.Context, maxSize int) (*value.Map, error) {
		return t.packReturns(ctx, serial, maxSize)
	})
	if errors.Is(err, errAnswerTooLarge) {
		return nil, refuse(overQuota, "the returns of job %s: %w", jid, err)
	}
	return returns, err
}

func (t *live) packReturns(ctx context.Context, serial int64, maxSize int) (*value.Map, error) {
	returns, size := &value.Map{}, 0
	for outcome, err := range t.jobs.Outcomes(ctx, serial) {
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
		if size += len(outcome.Minion) + len(packed) + entryOverhead; size > maxSize {
			return nil, errAnswerTooLarge
		}
		returns.Set(outcome.Minion, wire.Packed(packed))
	}
	return returns, nil
}
