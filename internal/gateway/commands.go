package gateway

import (
	"cmp"
	"context"
	"errors"

	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/mine"
	"strait/internal/pillar"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/trust"
	"strait/internal/value"
)

// A kind of command says how it is guarded and answered.
type kind int

const (
	queryKind  kind = iota // changes nothing
	fileKind               // changes nothing, and its answer must never look like a missing file when it is not one
	pillarKind             // has a reply of its own form
	reportKind             // tells the master something, which must be stored once
	actionKind             // has the master do something, once
)

type handler func(context.Context, *request) (any, error)

type command struct {
	handle handler
	kind   kind
	// refused is the answer if the handler returns a refusal, and failed the answer for any other error. If that is
	// nil there is none, and the minion asks again.
	refused, failed any
}

var nothing = &value.Map{}

// commands is everything that a minion can ask. There is no other way from a name to a function.
var commands = map[string]command{
	"_pillar":       {servePillar, pillarKind, pillar.ErrorAnswer("was refused"), pillar.ErrorAnswer("failed")},
	"_return":       {orAnswer(takeReturn), reportKind, false, nil},
	"_minion_event": {orAnswer(takeEvents), reportKind, false, nil},

	"_serve_file":          {serveFile, fileKind, nil, nil},
	"_file_hash":           {fileHash, fileKind, nil, nil},
	"_file_find":           {fileFind, fileKind, nil, nil},
	"_file_hash_and_stat":  {fileHashAndStat, fileKind, nil, nil},
	"_file_list":           {lister(fileserver.Files), fileKind, nil, nil},
	"_dir_list":            {lister(fileserver.Dirs), fileKind, nil, nil},
	"_file_list_emptydirs": {lister(fileserver.EmptyDirs), fileKind, nil, nil},
	"_symlink_list":        {symlinkList, fileKind, nil, nil},
	"_file_envs":           {fileEnvs, fileKind, nil, nil},
	"_master_opts":         {masterOpts, fileKind, nil, nil},
	"_master_tops":         {masterTops, fileKind, nil, nil},
	"_file_recv":           {receiveFile, actionKind, false, false},

	"_mine":        {putMine, actionKind, false, nil},
	"_mine_delete": {deleteMine, actionKind, false, nil},
	"_mine_flush":  {flushMine, actionKind, false, nil},
	"_mine_get":    {getMine, queryKind, nothing, nil},

	"minion_pub":    {publishForPeer, actionKind, nothing, nothing},
	"minion_runner": {runForPeer, actionKind, runnerError(runnerRefused), runnerError("the master failed; its log says why")},
	"pub_ret":       {returnsForPeer, queryKind, nothing, nil},

	"revoke_auth": {revokeOwnKey, actionKind, false, nil},
	selfPing:      {pingSelf, actionKind, false, false},

	// Minions ask these of any master. External nodes and resources are not supported.
	"_ext_nodes":          {always(nothing), queryKind, nothing, nil},
	"_register_resources": {always(true), queryKind, nothing, nil},
}

// orAnswer takes the answers to challenges out of a kind of report.
func orAnswer(handle handler) handler {
	return func(ctx context.Context, r *request) (any, error) {
		if jid, ok := challengeIn(r.load); ok {
			return true, takeAnswer(ctx, r, jid)
		}
		return handle(ctx, r)
	}
}

func always(answer any) handler {
	return func(context.Context, *request) (any, error) { return answer, nil }
}

// takeReturn acknowledges a return once it is on disk. A tenant or a minion that is over its quota may still finish its jobs.
func takeReturn(ctx context.Context, r *request) (any, error) {
	t := r.tenant
	if err := t.Quota.Check(ctx, r.minion, quota.ForReturns); err != nil {
		r.conn.Report(err)
		return nil, errors.New(err.Error()) // not a refusal, which would be an answer
	}
	defer quota.Count(r.minion, r.size, 0)
	trust.DropCredentials(r.load)
	if jobs.IsUncached(r.load) {
		if err := t.Highstates.Record(ctx, r.minion, 0, r.load); err != nil {
			return true, err
		}
		return true, t.Events.RaiseReturn(ctx, r.minion.ID, r.load, r.size)
	}
	serial, err := t.Jobs.Return(ctx, r.minion.ID, r.load, func() error { return t.Quota.Check(ctx, r.minion, quota.Strict) })
	if errors.Is(err, jobs.ErrNotTarget) {
		err = refusal.New(refusal.NotAllowed, "a return for job %.20s: %w", r.load.Text("jid"), err)
	}
	if err != nil {
		return true, err
	}
	return true, t.Highstates.Record(ctx, r.minion, serial, r.load)
}

func takeEvents(ctx context.Context, r *request) (any, error) {
	trust.DropCredentials(r.load)
	noteStart(r)
	return r.tenant.Events.Raise(ctx, r.minion.ID, r.load, r.size, r.conn)
}

func servePillar(ctx context.Context, r *request) (any, error) {
	return r.tenant.Pillar.Serve(ctx, r.minion, r.load, r.conn)
}

// sealPillar costs an RSA signature, so it takes a turn like a sign-in. If it gets none, there is no answer.
func sealPillar(ctx context.Context, r *request, data *value.Map) (any, error) {
	if data.Has("_errors") {
		var err error
		if data, err = r.tenant.Pillar.KeepSchedule(ctx, r.minion.ID, data); err != nil && pillar.IsRefresh(r.load) {
			return nil, nil // a refresh that gets no answer leaves the minion the pillar that it has
		}
	}
	leave, err := r.tenant.Turns.RenderWithCore(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	master, errMaster := r.tenant.Keyring.Master(ctx)
	key, errKey := r.minion.RSA()
	if err := errors.Join(errMaster, errKey); err != nil {
		return nil, refusal.New(refusal.Unavailable, "%w", err)
	}
	return master.SealPillar(key, r.suite, r.load.Text("nonce"), data)
}

func putMine(ctx context.Context, r *request) (any, error) {
	trust.DropCredentials(r.load)
	return true, r.tenant.Mine.Put(ctx, r.minion, r.load, r.size)
}

func deleteMine(ctx context.Context, r *request) (any, error) {
	return true, r.tenant.Mine.Delete(ctx, r.minion, r.load.Text("fun"))
}

func flushMine(ctx context.Context, r *request) (any, error) {
	return true, r.tenant.Mine.Flush(ctx, r.minion)
}

func getMine(ctx context.Context, r *request) (any, error) {
	kind := cmp.Or(r.load.Text("tgt_type"), r.load.Text("expr_form"))
	found, err := buildAnswer(ctx, r, func(ctx context.Context, maxSize int) (*value.Map, error) {
		selector := fleet.Selector{Target: r.load.Get("tgt"), Kind: kind}
		return r.tenant.Pinned().Mine.Get(ctx, mine.Query{Selector: selector, Fun: r.load.Get("fun"), Reader: r.minion.ID, MaxPacked: maxSize})
	})
	if refusal.Is(err, refusal.Invalid) && !errors.Is(err, quota.ErrAnswerTooLarge) { // that must not pass for an empty mine
		return nil, refusal.New(refusal.NotAllowed, "mine.get: %w", err)
	}
	if err != nil {
		return nil, err
	}
	found.Delete("serial") // a minion would take a key of that name for a job's
	return found, nil
}

func publishForPeer(ctx context.Context, r *request) (any, error) {
	peer, err := r.conn.gateway.ops.Peer(r.tenant, r.minion)
	if err != nil {
		return nil, err
	}
	return peer.Publish(ctx, r.load, r.size)
}

// returnsForPeer gives the returns so far to the minion that published the job.
func returnsForPeer(ctx context.Context, r *request) (any, error) {
	jid := value.Str(r.load.Get("jid"))
	peer, err := r.conn.gateway.ops.Peer(r.tenant, r.minion)
	if err != nil {
		return nil, err
	}
	returns, err := buildAnswer(ctx, r, func(ctx context.Context, maxSize int) (*value.Map, error) {
		return peer.Returns(ctx, jid, maxSize)
	})
	if errors.Is(err, quota.ErrAnswerTooLarge) {
		return nil, refusal.New(refusal.OverQuota, "the returns of job %s: %w", jid, err)
	}
	return returns, err
}

func revokeOwnKey(ctx context.Context, r *request) (any, error) {
	if !*r.tenant.Config.AllowKeyRevoke {
		return nil, refusal.New(refusal.NotAllowed, "allow_minion_key_revoke is false")
	}
	r.conn.leaveSession() // so that it stays open for the answer
	return true, r.tenant.Enrol.DeleteOwnKey(ctx, r.minion)
}

// RefusedAnswers returns the name of every command, with the answer that a minion gets if its request is refused.
func RefusedAnswers() map[string]any {
	answers := map[string]any{}
	for name, cmd := range commands {
		answers[name] = cmd.refused
		if cmd.kind == fileKind {
			answers[name] = signInAgain
		}
	}
	return answers
}
