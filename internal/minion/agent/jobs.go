package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/minion/modules"
	"strait/internal/target"
	"strait/internal/value"
)

const (
	// maxJobs bounds the jobs that run at once. Those that manage jobs are exempt.
	maxJobs = 256
	// rememberedJobs is how many job ids are kept, to run a repeated job only once.
	rememberedJobs = 1000
	// returnTimeout is how long a return is offered to a master that is away.
	returnTimeout = time.Hour
)

var errKilled = errors.New("the job was killed")

// A jobTable holds the jobs that run, and the ids of those that did.
type jobTable struct {
	wg sync.WaitGroup

	mu      sync.Mutex
	running map[string]job
	recent  []string
}

type job struct {
	load *value.Map
	kill context.CancelCauseFunc
}

// admit records a job and returns how many then run, or zero if it has been seen before.
func (t *jobTable) admit(jid string, j job) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, runs := t.running[jid]; runs || slices.Contains(t.recent, jid) {
		return 0
	}
	if t.running == nil {
		t.running = map[string]job{}
	}
	t.running[jid] = j
	t.recent = append(t.recent[max(0, len(t.recent)-rememberedJobs+1):], jid)
	return len(t.running)
}

// kill ends a job, and reports whether it was running.
func (t *jobTable) kill(jid string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	j, ok := t.running[jid]
	if ok {
		j.kill(errKilled)
		delete(t.running, jid)
	}
	return ok
}

func (t *jobTable) list() []*value.Map {
	t.mu.Lock()
	defer t.mu.Unlock()
	var loads []*value.Map
	for _, jid := range slices.Sorted(maps.Keys(t.running)) {
		load := t.running[jid].load.Copy()
		load.Set("pid", int64(os.Getpid()))
		loads = append(loads, load)
	}
	return loads
}

func (t *jobTable) wait() { t.wg.Wait() }

// start runs a publish in the background, if it is for us and new.
func (m *master) start(ctx context.Context, load *value.Map) {
	a, jid := m.agent, load.Text("jid")
	if jid == "" || !load.Has("fun") || !m.targeted(load) {
		return
	}
	load.Delete("serial")
	ctx, kill := context.WithCancelCause(ctx)
	running := a.jobs.admit(jid, job{load, kill})
	if running == 0 {
		kill(nil)
		return
	}
	a.log.Debug("running a job", zap.String("jid", jid), zap.String("fun", value.Str(load.Get("fun"))))
	a.jobs.wg.Go(func() {
		// The job is listed until its return is in, or the master would take it for lost.
		defer a.jobs.kill(jid)
		var ret *value.Map
		if running > maxJobs && !slices.Contains([]string{"saltutil.running", "saltutil.find_job", "saltutil.kill_job"}, load.Text("fun")) {
			ret = returnOf(modules.Result{Return: fmt.Sprintf("ERROR: %d jobs are running already", maxJobs), Retcode: 1})
		} else {
			ret = m.run(ctx, load)
		}
		// As in Salt, a job that is killed returns nothing.
		if ctx.Err() == nil {
			m.deliver(ctx, load, ret)
		}
	})
}

// targeted matches the target again, since a stock master sends each job to every minion.
func (m *master) targeted(load *value.Map) bool {
	t, err := target.Compile(load.Text("tgt_type"), load.Get("tgt"), target.Options{Delimiter: load.Text("delimiter"), Lenient: true})
	if err != nil {
		m.agent.throttle.Warn("target", "ignored a job whose target is not understood", zap.String("jid", load.Text("jid")), zap.Error(err))
		return false
	}
	return t.Match(target.Minion{ID: m.agent.cfg.ID, Grains: m.Grains(), Pillar: m.Pillar()})
}

// run returns the fields of a job's return. In a compound job, each is a map by function.
func (m *master) run(ctx context.Context, load *value.Map) *value.Map {
	names, compound := load.Get("fun").([]any)
	if !compound {
		return returnOf(modules.Run(ctx, m, load.Text("fun"), load.List("arg"), load))
	}
	returns, retcodes, successes := &value.Map{}, &value.Map{}, &value.Map{}
	for i, fun := range names {
		if ctx.Err() != nil {
			break
		}
		var arg []any
		if args := load.List("arg"); i < len(args) {
			arg, _ = args[i].([]any)
		}
		name := value.Str(fun)
		result := modules.Run(ctx, m, name, arg, load)
		returns.Set(name, result.Return)
		retcodes.Set(name, int64(result.Retcode))
		successes.Set(name, result.Retcode == 0)
	}
	return value.MapOf("return", returns, "retcode", retcodes, "success", successes)
}

func returnOf(r modules.Result) *value.Map {
	ret := value.MapOf("return", r.Return, "retcode", int64(r.Retcode), "success", r.Retcode == 0)
	if r.Err != nil {
		ret.Set("out", "nested")
	}
	return ret
}

// deliver sends a return, again and again if need be.
func (m *master) deliver(ctx context.Context, load, ret *value.Map) {
	ret.Set("cmd", "_return")
	ret.Set("fun_args", load.Get("arg"))
	for _, key := range []string{"jid", "fun", "user", "master_id", "metadata"} {
		if v, ok := load.Lookup(key); ok {
			ret.Set(key, v)
		}
	}
	wait := backoff{first: m.agent.cfg.ReconnectWait, most: m.agent.cfg.ReconnectWaitMax}
	for deadline := time.Now().Add(returnTimeout); ; {
		to := m
		if m.agent.cfg.Failover {
			to = m.agent.latest.Load() // the masters may well share a store
		}
		_, err := to.Request(ctx, ret)
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Now().After(deadline) {
			m.agent.log.Error("gave up returning a job", zap.String("jid", load.Text("jid")), zap.Error(err))
			return
		}
		m.agent.throttle.Warn("return", "cannot return a job yet", zap.String("jid", load.Text("jid")), zap.Error(err))
		if !daemon.Sleep(ctx, wait.next()) {
			return
		}
	}
}
