// Package publish starts jobs on a tenant's minions, for users and for other minions. It checks the quota and the disk,
// gives the job the form that minions expect, and audits it. Package jobs then delivers it and collects its returns.
//
//	job, err := service.Start(ctx, publish.Call{Selector: selector, Fun: "test.ping", User: name}, minions)
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"strait/internal/acl"
	"strait/internal/config"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// Config is a tenant's settings for starting jobs.
type Config struct {
	Timeout       config.Duration  `toml:"timeout"`
	GatherTimeout config.Duration  `toml:"gather_job_timeout"`
	Peer          acl.MinionRights `toml:"peer"`
	PeerRun       acl.RunnerRights `toml:"peer_run"`
}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	c.Timeout = cmp.Or(c.Timeout, config.Duration(5*time.Second))
	c.GatherTimeout = cmp.Or(c.GatherTimeout, config.Duration(10*time.Second))
}

// A Service starts one tenant's jobs.
type Service struct {
	Config *Config
	Store  *store.Store
	Rows   *store.Tenant
	Fleet  *fleet.Fleet
	Jobs   *jobs.Service
	Quota  *quota.Service
}

// passedOn lists the fields of a job that reach the minion as the caller gave them.
var passedOn = []string{"ret", "ret_config", "ret_kwargs", "metadata", "module_executors", "executor_opts", "start_event"}

// OptionsIn names the fields of a job's load, beside its target and its functions, that change whom it reaches or what it does.
func OptionsIn(load *value.Map) []string {
	names := append([]string{"delimiter"}, passedOn...)
	return slices.DeleteFunc(names, func(name string) bool { return name == "metadata" || !load.Has(name) })
}

// A Call is the one form of a job: as it is asked for, published and read back.
type Call struct {
	fleet.Selector
	// Fun is a function's name and Arg its arguments or, in a compound job, each is a list with one for each function.
	Fun any
	Arg []any
	// Extra may have Salt's ret, ret_config, ret_kwargs, metadata, module_executors, executor_opts and start_event.
	Extra *value.Map
	User  string
	Peer  string // the minion that asks, if it is one
	Cause jobs.Cause
	// JID is the one that the caller asks for, if any. Start goes by Serial, which is what jobs.ChosenSerial makes of it.
	JID    string
	Serial int64
	// Alongside, if set, runs in the transaction that stores the job.
	Alongside func(*store.Tx) error
	// Keys, if set, is what AcceptedKeys returned when the minions were chosen. If one of them has another key by now, no job
	// starts, and the error wraps a jobs.KeysChanged.
	Keys map[string]string
	// Timeout and Gather are the tenant's timeout and gather_job_timeout, if zero.
	Timeout, Gather time.Duration

	// These say how package ops runs the job. Start takes no notice of them.
	Async     bool
	Subset    int
	Batch     string // a number, or a percentage
	BatchWait time.Duration
	FailHard  bool
}

// Start starts a job on the given minions, which the caller has resolved from the call's selector, and authorised.
func (s *Service) Start(ctx context.Context, call Call, minions []string) (jobs.Job, error) {
	return s.start(ctx, call, minions, nil)
}

// StartBatch is Start for a call that has a Batch, which runs on those of the minions that are waiting. No group starts
// before [jobs.Service.Drive].
func (s *Service) StartBatch(ctx context.Context, call Call, minions, waiting []string, starter *value.Map) (jobs.Job, error) {
	size, err := batchSize(call.Batch, len(waiting))
	if err != nil {
		return jobs.Job{}, err
	}
	plan := jobs.Plan{Size: size, Asked: call.Batch, Wait: call.BatchWait, FailHard: call.FailHard}
	return s.start(ctx, call, minions, &jobs.BatchRequest{Plan: plan, Waiting: waiting, Starter: starter})
}

// CheckRoom refuses if the tenant's quota or the disk has no room for more returns.
func (s *Service) CheckRoom(ctx context.Context) error {
	if err := s.Quota.CheckTenant(quota.Strict); err != nil {
		return err
	}
	return s.Store.CheckSpace(ctx)
}

func (s *Service) start(ctx context.Context, call Call, minions []string, batch *jobs.BatchRequest) (jobs.Job, error) {
	if err := s.CheckRoom(ctx); err != nil {
		return jobs.Job{}, err
	}
	if !value.Truth(call.Fun) || len(minions) == 0 {
		return jobs.Job{}, refusal.Invalidf("a job needs a function, and a minion to run it")
	}
	kind := cmp.Or(call.Kind, "glob")
	load := value.MapOf("fun", call.Fun, "arg", call.Arg, "tgt", call.Target, "tgt_type", kind, "user", call.User)
	call.Cause.Mark(load)
	if call.Delimiter != "" && call.Delimiter != ":" {
		load.Set("delimiter", call.Delimiter)
	}
	if call.Peer != "" {
		load.Set("id", call.Peer) // the function gets it as __pub_id
	}
	for _, name := range passedOn {
		if v := call.Extra.Get(name); value.Truth(v) {
			load.Set(name, v)
		}
	}
	// Jobs go out in order, so one that cannot be read back would hold up all that follow.
	if _, err := wire.Unmarshal(wire.Marshal(load)); err != nil {
		return jobs.Job{}, refusal.Invalidf("the job cannot be sent: %w", err)
	}
	c, minions := s.Config, slices.Clone(minions)
	slices.Sort(minions)
	minions = slices.Compact(minions)
	job, err := s.Jobs.Start(ctx, jobs.Request{
		Load: load, Minions: minions, Keys: call.Keys, Serial: call.Serial, Peer: call.Peer, Alongside: call.Alongside, Batch: batch,
		Connecting: s.Fleet.AnyConnecting(minions),
		Timeout:    cmp.Or(call.Timeout, time.Duration(c.Timeout)), Gather: cmp.Or(call.Gather, time.Duration(c.GatherTimeout)),
		// The arguments may be secrets, so the audit log does without them.
		Audit: &store.Record{Actor: call.User, Action: "job.run", Detail: call.Cause.Explain(fmt.Sprintf("%s on %d minions, by the %s target %.200s",
			value.Str(call.Fun), len(minions), kind, value.Str(call.Target)))},
	})
	if _, changed := errors.AsType[jobs.KeysChanged](err); changed {
		err = refusal.Invalidf("%w", err)
	}
	return job, err
}

// RefreshPillars tells those of the minions whose trust has changed, from whatever source, to fetch their pillar again.
func (s *Service) RefreshPillars(ctx context.Context, ids []string) error {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !s.Fleet.Trust.Note(id) })
	if len(ids) == 0 {
		return nil
	}
	c := s.Config
	_, err := s.Jobs.Start(ctx, jobs.Request{
		Load:    value.MapOf("fun", "saltutil.refresh_pillar", "arg", []any{}, "tgt", ids, "tgt_type", "list", "user", "strait"),
		Minions: ids, Timeout: time.Duration(c.Timeout), Gather: time.Duration(c.GatherTimeout),
	})
	return err
}
