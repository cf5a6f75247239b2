package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/fleet"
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

// NoParse returns the keywords whose text a minion wants kept as it is.
func NoParse(load *value.Map) (names []string, _ error) {
	if len(load.List("no_parse")) > maxPeerNoParse {
		return nil, fmt.Errorf("no_parse may have at most %d names", maxPeerNoParse)
	}
	for _, name := range load.List("no_parse") {
		names = append(names, value.Str(name))
	}
	return names, nil
}

// ParsePeer reads a minion's publish.publish. It types the arguments before anything is checked, so that what is allowed is what is sent.
func ParsePeer(load *value.Map) (Call, error) {
	noParse, err := NoParse(load)
	if err != nil {
		return Call{}, err
	}
	call := Call{
		Selector: fleet.Selector{Target: load.Get("tgt"), Kind: load.Text("tgt_type")},
		Fun:      load.Text("fun"), Extra: value.MapOf("ret", load.Text("ret")), Async: true,
	}
	if funs := strings.SplitN(load.Text("fun"), ",", maxPeerCalls+1); len(funs) > maxPeerCalls {
		return call, fmt.Errorf("a compound job may have at most %d functions", maxPeerCalls)
	} else if len(funs) > 1 {
		call.Fun = value.List(funs)
		for _, words := range load.List("arg") {
			call.Arg = append(call.Arg, jobarg.Join(jobarg.Parse(strings.Fields(value.Str(words)), noParse)))
		}
	} else {
		call.Arg = jobarg.Join(jobarg.Parse(load.List("arg"), noParse))
	}
	if slices.ContainsFunc(value.AsList(call.Fun), func(fun any) bool { return strings.HasPrefix(value.Str(fun), "publish.") }) {
		return call, errors.New("a minion may not have others publish")
	}
	return call, nil
}

// PackReturns returns a job's returns so far as pub_ret gives them, each after redact, unless they take more than maxSize bytes.
func (s *Service) PackReturns(ctx context.Context, serial int64, maxSize int, redact func(*value.Map) *value.Map) (*value.Map, error) {
	returns, size := &value.Map{}, 0
	for outcome, err := range s.Jobs.Outcomes(ctx, serial) {
		if err != nil {
			return nil, err
		}
		if outcome.Result == nil || outcome.Minion == "serial" { // a minion would take that key for a job's
			continue
		}
		one := value.MapOf("ret", redact(outcome.Result).Get("return"))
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
