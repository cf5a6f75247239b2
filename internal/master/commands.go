package master

import (
	"context"
	"errors"

	"strait/auth"
	"strait/internal/fileserver"
	"strait/internal/jobs"
	"strait/internal/store"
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

type command struct {
	handle func(*live, context.Context, *request) (any, error)
	kind   kind
	// refused is the answer if the handler returns a refusal, and failed the answer for any other error. If that is
	// nil there is none, and the minion asks again.
	refused, failed any
}

var nothing = &value.Map{}

// commands is everything that a minion can ask. There is no other way from a name to a function.
var commands = map[string]command{
	"_pillar":       {(*live).servePillar, pillarKind, pillarError("was refused"), pillarError("failed")},
	"_return":       {orAnswer((*live).takeReturn), reportKind, false, nil},
	"_minion_event": {orAnswer((*live).takeEvents), reportKind, false, nil},

	"_serve_file":          {(*live).serveFile, fileKind, nil, nil},
	"_file_hash":           {(*live).fileHash, fileKind, nil, nil},
	"_file_find":           {(*live).fileFind, fileKind, nil, nil},
	"_file_hash_and_stat":  {(*live).fileHashAndStat, fileKind, nil, nil},
	"_file_list":           {lister(fileserver.Files), fileKind, nil, nil},
	"_dir_list":            {lister(fileserver.Dirs), fileKind, nil, nil},
	"_file_list_emptydirs": {lister(fileserver.EmptyDirs), fileKind, nil, nil},
	"_symlink_list":        {(*live).symlinkList, fileKind, nil, nil},
	"_file_envs":           {(*live).fileEnvs, fileKind, nil, nil},
	"_master_opts":         {(*live).masterOpts, fileKind, nil, nil},
	"_master_tops":         {(*live).masterTops, fileKind, nil, nil},
	"_file_recv":           {(*live).receiveFile, actionKind, false, false},

	"_mine":        {(*live).putMine, actionKind, false, nil},
	"_mine_delete": {(*live).deleteMine, actionKind, false, nil},
	"_mine_flush":  {(*live).flushMine, actionKind, false, nil},
	"_mine_get":    {(*live).getMine, queryKind, nothing, nil},

	"minion_pub": {(*live).publishForPeer, actionKind, nothing, nothing},
	"pub_ret":    {(*live).returnsForPeer, queryKind, nothing, nil},

	"revoke_auth": {(*live).revokeOwnKey, actionKind, false, nil},

	// Minions ask these of any master. External nodes and resources are not supported.
	"_ext_nodes":          {answer(nothing), queryKind, nothing, nil},
	"_register_resources": {answer(true), queryKind, nothing, nil},
	"minion_runner":       {forbid(noRunners), queryKind, value.MapOf("error", noRunners, "success", false), nil},
}

// noRunners is what publish.runner returns, with a success of false, which gives the minion's job an exit code of 1.
const noRunners = "the master refused: running runners from a minion is not supported"

// orAnswer takes the answers to challenges out of a kind of report.
func orAnswer(handle func(*live, context.Context, *request) (any, error)) func(*live, context.Context, *request) (any, error) {
	return func(t *live, ctx context.Context, r *request) (any, error) {
		if jid, ok := challengeIn(r.load); ok {
			return true, t.takeAnswer(ctx, r.minion, jid)
		}
		return handle(t, ctx, r)
	}
}

func answer(always any) func(*live, context.Context, *request) (any, error) {
	return func(*live, context.Context, *request) (any, error) { return always, nil }
}

func forbid(why string) func(*live, context.Context, *request) (any, error) {
	return func(*live, context.Context, *request) (any, error) { return nil, refuse(notAllowed, "%s", why) }
}

// takeReturn acknowledges a return once it is on disk. A tenant or a minion that is over its quota may still finish its jobs.
func (t *live) takeReturn(ctx context.Context, r *request) (any, error) {
	if err := t.mayStore(ctx, r, 2); err != nil {
		r.conn.report(err)
		return nil, errors.New(err.Error()) // not a refusal, which would be an answer
	}
	defer r.stores(0)
	dropCredentials(r.load)
	if jobs.IsUncached(r.load) {
		return true, t.announceReturn(ctx, r)
	}
	err := t.jobs.Return(ctx, r.minion.ID, r.load, func() error { return t.mayStore(ctx, r, 1) })
	if errors.Is(err, jobs.ErrNotTarget) {
		err = refuse(notAllowed, "a return for job %.20s: %w", r.load.Text("jid"), err)
	}
	return true, err
}

// announceReturn raises the event of a return that is not to be kept.
func (t *live) announceReturn(ctx context.Context, r *request) error {
	if err := t.paceEvents(ctx, r.size, 1); err != nil {
		return err
	}
	id := r.minion.ID
	data := jobs.ResultOf(id, r.load)
	data.Set("cmd", "_return")
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		tx.Announce(id, "salt/job/"+jobs.NoCache+"/ret/"+id, data)
		return nil
	})
}

// dropCredentials takes out the grains that are never stored or shown. It looks at every depth, since a stock minion
// puts its grains in returns, events and the mine.
func dropCredentials(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			dropCredentials(item)
		}
	case *value.Map:
		v.Delete(auth.JoinGrain)
		v.Delete(auth.SignedGrain)
		for _, item := range v.All() {
			dropCredentials(item)
		}
	}
}

func (t *live) revokeOwnKey(ctx context.Context, r *request) (any, error) {
	if !*t.Config().AllowKeyRevoke {
		return nil, refuse(notAllowed, "allow_minion_key_revoke is false")
	}
	t.seats.leave(r.conn) // so that it stays open for the answer
	_, err := t.ChangeKeys(ctx, "minion:"+r.minion.ID, Delete, []Key{{ID: r.minion.ID, State: store.Accepted, PublicKey: r.minion.PublicKey}})
	return true, err
}
