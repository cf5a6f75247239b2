package ops

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/fleet"
	"strait/internal/jobarg"
	"strait/internal/pillar"
	"strait/internal/publish"
	"strait/internal/pyworker"
	"strait/internal/ratelimit"
	"strait/internal/tenant"
	"strait/internal/value"
)

// A Script is the Python that runs for a caller: a runner, or part of a pillar. It has the caller's rights, as they are at
// each thing that it asks for, and beyond the caller's operations it has those that stand in for salt-master's caches.
type Script struct {
	*Caller
	jid string // of its runner; empty in a pillar
}

// PillarScript returns the Python in a minion's pillar, which is inside depth renders. It has the tenant's automation_rights.
func (s *Service) PillarScript(h *tenant.Handle, minion string, depth int) Script {
	c := s.Automation(h.Name, "pillar:"+minion, h.Config.AutomationRights.List, Cause{})
	c.Depth, c.inPillar = depth, true
	return Script{Caller: c}
}

// HasPython reports whether the tenant may run Python.
func (c *Caller) HasPython() bool {
	t, err := c.findTenant()
	return err == nil && t.Setup().Python.Enabled()
}

// InPillar reports whether the caller is a pillar that is being compiled.
func (c *Caller) InPillar() bool { return c.inPillar }

// IsPillarOf reports whether the caller is the pillar of that minion.
func (c *Caller) IsPillarOf(minion string) bool { return c.inPillar && c.Name == "pillar:"+minion }

// unbounded start the names of Salt's runners that read secrets, or run whatever their caller gives them on the master, where
// it can read the pillar's files.
var unbounded = strings.Fields(`salt.cmd state.orchestrate_single state.orchestrate_high test.get_opts manage.bootstrap
	state.orchestrate_show_sls state.orch_show_sls cache. cloud. config. http. nacl. pillar. queue. sdb. ssh. winrepo.`)

// Python returns the tenant's workers, and the script for the runner that has this name.
func (i Invocation) Python(name string) (*pyworker.Pool, Script, error) {
	op := i.op
	if op.who.Kind != Minion && slices.ContainsFunc(unbounded, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		if err := op.require(acl.Pillar, ""); err != nil {
			return nil, Script{}, err
		}
	}
	who := *op.who
	if i.Job == nil { // it has a worker that pillars could be waiting for
		who.Depth++
	}
	return op.services.Python, Script{&who, i.JID}, nil
}

// repeatsAudit reports whether a pillar has had the same record made in the last minute. A fleet's pillars would otherwise push
// everything else out of the audit log.
func (op *operation) repeatsAudit(action, subject string) bool {
	key := op.who.about + " " + action + " " + subject
	return op.who.inPillar && op.pillarAudits.Take(ratelimit.Limit{Key: key, Burst: 1, Interval: time.Minute}) != nil
}

// RunJob is [Jobs.Run]. A minion's job is marked as that minion's, as if it had published the job itself.
func (s Script) RunJob(ctx context.Context, job publish.Call, observer Observer) error {
	if s.Kind == Minion {
		job.Peer = s.Name
	}
	return s.Jobs().Run(ctx, job, observer)
}

// AbandonBatch stops a batch that the script no longer follows, unless every minion has had its turn.
func (s Script) AbandonBatch(ctx context.Context, jid string) error {
	history, err := s.Jobs().Visible(ctx)
	if err != nil {
		return err
	}
	job, err := history.Job(jid)
	if err != nil || !slices.ContainsFunc(job.Minions, func(o Outcome) bool { return o.State == client.Waiting }) {
		return err
	}
	return history.Stop(jid, false)
}

// Match returns the minions that a target matches, of those that the caller may know of.
func (s Script) Match(ctx context.Context, target fleet.Selector) ([]string, error) {
	op, err := s.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	return op.matchWhole(target)
}

// Connected returns the addresses of the minions that are connected, of those that the caller may know of.
func (s Script) Connected(ctx context.Context) (map[string]netip.Addr, error) {
	op, err := s.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	minions, addresses, err := Invocation{op: op}.Presence(publish.EveryMinion)
	connected := map[string]netip.Addr{}
	for _, id := range minions {
		if address, ok := addresses[id]; ok {
			connected[id] = address
		}
	}
	return connected, err
}

// aboutMinion begins an operation on one accepted minion that the caller may know of. For any other id, op is nil.
func (s Script) aboutMinion(ctx context.Context, id string) (*operation, error) {
	op, err := s.begin(ctx, anyCaller)
	if err != nil || !op.services.Fleet.Roster.Lookup(id).Accepted() {
		return nil, err
	}
	if known, err := op.covers(op.who.rights.Reach(), id); !known {
		return nil, err
	}
	return op, nil
}

// Grains returns the grains that the master believes of a minion, or nil. They always have the trusted ones, since the tenant's
// own code decides by them.
func (s Script) Grains(ctx context.Context, id string) (*value.Map, error) {
	op, err := s.aboutMinion(ctx, id)
	if op == nil {
		return nil, err
	}
	return op.believedGrains(id, true)
}

// Mine returns all that a minion has put in the mine, or nil.
func (s Script) Mine(ctx context.Context, id string) (*value.Map, error) {
	op, err := s.aboutMinion(ctx, id)
	if op == nil {
		return nil, err
	}
	return op.services.Mine.Entries(ctx, id)
}

// Pillar is [Invocation.Pillar], but two pillars need no right: that of the minion that asks, and the master's own, with which
// an orchestration is rendered. The id must be the one in the worker's options, end in _master, and be no minion's.
func (s Script) Pillar(ctx context.Context, id string, isWorkersID bool, grains *value.Map, q pillar.Query) (*pillar.Result, error) {
	op, err := s.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	isMaster := isWorkersID && strings.HasSuffix(id, "_master") && auth.CheckID(id) == nil && !op.services.Fleet.Roster.Lookup(id).Accepted()
	if isMaster || s.Kind == Minion && s.Name == id {
		return readPillarWith(op, id, grains, q)
	}
	return Invocation{op: op}.Pillar(id, grains, q, false)
}

// FindKeys returns the keys of one id with their texts or, if that is empty, all keys without. Without the right to list keys,
// the caller gets only the accepted ones of the minions that it may know of.
func (s Script) FindKeys(ctx context.Context, id string) ([]client.Key, error) {
	op, err := s.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	search, known := KeySearch{Globs: []string{"*"}}, publish.EveryMinion
	if id != "" {
		search, known = KeySearch{IDs: []string{id}, WithText: true}, publish.ListOf([]string{id})
	}
	keys, err := KeyTable{op}.Find(search)
	if err != nil || listKeys.allows(op.who.Principal, nil) {
		return keys, err
	}
	minions, err := op.resolveInReach(known)
	return slices.DeleteFunc(keys, func(key client.Key) bool {
		_, found := slices.BinarySearch(minions, key.ID)
		return key.State != client.Accepted || !found
	}), err
}

// Fire raises an event. The script may use the tags that tell of its own runner, and those that its caller may send.
func (s Script) Fire(ctx context.Context, tag string, data *value.Map) error {
	op, err := s.begin(ctx, anyCaller)
	if err != nil {
		return err
	}
	if !s.ownsTag(tag) {
		return Invocation{op: op}.SendEvent(tag, data)
	}
	data, _ = jobarg.HidePillar(data.Copy(), true).(*value.Map)
	data.Set("user", s.Actor())
	return op.announcePaced(tag, data)
}

// ownsTag reports whether a tag is below the runner's jid, and is not one of those that the master raises there.
func (s Script) ownsTag(tag string) bool {
	parts := append(strings.Split(tag, "/"), "", "", "")
	return s.jid != "" && parts[0] == "salt" && slices.Contains([]string{"run", "job", "state_result"}, parts[1]) &&
		parts[2] == s.jid && parts[3] != "new" && parts[3] != "ret"
}

// Returns yields what the minions of a job have returned so far, if the caller may follow the job.
func (s Script) Returns(ctx context.Context, jid string, each func(Outcome) error) error {
	history, err := s.Jobs().Visible(ctx)
	if err != nil {
		return err
	}
	job, err := history.Job(jid)
	if err != nil {
		return err
	}
	return Each(job.Outcomes(), each)
}
