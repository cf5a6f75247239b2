// Package pyworker runs Salt's own Python for one tenant, in processes that start on first use and end when idle.
//
//	pool := pyworker.New(config, options)
//	defer pool.Close()
//	result, err := pool.Call(ctx, pyworker.Call{Handler: "module.call", Args: value.MapOf("function", "test.ping")})
//
// The handlers are in python/strait_worker/handlers. A worker holds no key and no database password: what it needs of
// the master, it asks for in a callback. Nothing that it sends is trusted.
package pyworker

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/tree"
	"strait/internal/value"
)

// MaxDepth is how many calls may be inside one another.
const MaxDepth = 8

// maxAge is when a worker takes no more calls, so that what modules leak is given back.
const maxAge = time.Hour

// Options are what a pool needs from its owner. No function is called before the first call.
type Options struct {
	Interpreter string // salt_python; if it is empty, that of salt-run
	Dir         string // a folder for this tenant's Python alone
	Base        string // where relative paths in the configuration start
	Log         *zap.Logger

	// SaltOptions returns the master options that differ from Salt's defaults.
	SaltOptions func() *value.Map
	// TenantOptions names those that the tenant chose. Nothing in them is looked for on the master's machine.
	TenantOptions []string
	// Files returns what salt:// means.
	Files func() (*tree.Snapshot, error)
	// Decrypt is the gpg renderer.
	Decrypt func(any) (any, error)
	// Folders returns the tenant's trees on disk, which a sandbox may read.
	Folders func() []string
	// Private returns the files and folders that a sandbox must not read, even if they lie in what it may.
	Private func() []string
}

// A Call is a request to run one handler.
type Call struct {
	Handler string     // "pillar.render" is the function render in handlers/pillar.py
	Args    *value.Map // its keyword arguments

	// Timeout limits the wait for a worker, and then the handler. Zero means python_timeout, or none for a Long call.
	Timeout time.Duration
	// Depth is the number of calls that this one is inside. A call that an Answer makes must be deeper than the one that
	// asked, or they could wait for each other.
	Depth int
	// Long is for runners and orchestration, which never take the place of other calls.
	Long bool
	// Login is for what a stranger can cause, which never takes the place of other calls either.
	Login bool

	// Answer serves the handler's callbacks, perhaps several at once. Its context ends with the call. Python sees the
	// safe text of a refusal, or an error of this package; any other is only logged. It may be nil.
	Answer func(ctx context.Context, name string, args *value.Map) (any, error)
}

// A Pool is one tenant's workers. It is safe for concurrent use, and has no process, file or goroutine until it is used.
type Pool struct {
	config  *Config
	options Options
	parts   func() *parts

	mu      sync.Mutex
	workers []*worker // all that have started, and not been ended
	idle    []*worker // the last used is last
	calls   int
	used    bool
	closed  bool
}

// parts are what only a pool that is used has.
type parts struct {
	queues    queues
	workspace workspace
	modules   modules
	throttle  *daemon.Throttle
	disk      struct {
		sync.Mutex // held while the workers' folder is measured
		due        time.Time
	}
}

// New returns a pool, and starts nothing.
func New(c *Config, o Options) *Pool {
	p := &Pool{config: c, options: o}
	p.parts = sync.OnceValue(func() *parts {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.used = true
		return &parts{
			queues: queues{workers: c.PythonWorkers}, workspace: workspace{parent: o.Dir, inUseSince: p.oldestStart},
			modules: modules{source: watchModules(c, o)}, throttle: daemon.NewThrottle(o.Log),
		}
	})
	return p
}

// Enabled reports whether the tenant may run Python. A nil pool may not.
func (p *Pool) Enabled() bool { return p != nil && p.config.Mode != Off }

// Call runs a handler, and returns its result. The error is [ErrOff], an [*Error], one that wraps [ErrFailed], or the
// cause of ctx's end, which kills the worker.
func (p *Pool) Call(ctx context.Context, c Call) (any, error) {
	if !p.Enabled() {
		return nil, ErrOff
	}
	if c.Depth > MaxDepth {
		return nil, failedf("more than %d calls are inside one another", MaxDepth)
	}
	if c.Timeout == 0 && !c.Long {
		c.Timeout = time.Duration(p.config.PythonTimeout)
	}
	p.enter()
	defer p.leave()
	turn, err := p.parts().queues.wait(ctx, c)
	if err != nil {
		return nil, err
	}
	defer turn.end()
	w, err := p.take(ctx)
	if err != nil {
		return nil, p.logged(c, err)
	}
	defer p.giveBack(w)
	turn.begin(w.calls == 0)
	result, err := w.call(ctx, c)
	return result, p.logged(c, err)
}

func (p *Pool) logged(c Call, err error) error {
	if _, raised := errors.AsType[*Error](err); !raised && errors.Is(err, ErrFailed) {
		p.parts().throttle.Warn("python", "a call to Python failed", zap.String("handler", c.Handler), zap.Error(err))
	}
	return err
}

// take returns a worker that has the tenant's modules as they are now.
func (p *Pool) take(ctx context.Context) (*worker, error) {
	version, err := p.currentModules()
	if err != nil {
		return nil, failedf("cannot read the tenant's modules: %w", err)
	}
	for w := p.popIdle(); w != nil; w = p.popIdle() {
		if w.modules.same(version) && w.healthy() {
			return w, nil
		}
		p.end(w)
	}
	w := &worker{pool: p, modules: version, started: time.Now()}
	w.life, w.kill = context.WithCancelCause(context.Background())
	p.mu.Lock()
	p.workers = append(p.workers, w)
	p.mu.Unlock()
	if err := w.start(ctx); err != nil {
		p.end(w)
		return nil, err
	}
	return w, nil
}

func (p *Pool) popIdle() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	w := p.idle[len(p.idle)-1]
	p.idle = slices.Delete(p.idle, len(p.idle)-1, len(p.idle))
	w.idleTimer.Stop()
	return w
}

func (p *Pool) giveBack(w *worker) {
	p.mu.Lock()
	keep := !p.closed && w.healthy() && time.Since(w.started) < maxAge
	if keep {
		p.idle = append(p.idle, w)
		w.idleTimer = time.AfterFunc(time.Duration(p.config.PythonIdleTime), func() {
			p.endIdle(func(other *worker) bool { return other == w })
		})
	}
	p.mu.Unlock()
	if !keep {
		p.end(w)
	}
}

func (p *Pool) end(w *worker) {
	w.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
}

func (p *Pool) endIdle(chosen func(*worker) bool) {
	p.enter()
	defer p.leave()
	var ending []*worker
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(w *worker) bool {
		if !chosen(w) {
			return false
		}
		w.idleTimer.Stop()
		ending = append(ending, w)
		return true
	})
	p.mu.Unlock()
	for _, w := range ending {
		p.end(w)
	}
}

func (p *Pool) killAll(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		w.kill(cause)
	}
}

// home returns the folder that persists. Each mode has its own, so that nothing that a sandbox wrote runs unconfined.
func (p *Pool) home() string { return filepath.Join(p.options.Dir, string(p.config.Mode)) }

// folders returns all of the tenant's folders on disk.
func (p *Pool) folders() []string {
	return slices.Concat(p.options.Folders(), p.config.ModuleFolders())
}

// enter keeps the pool's files until leave.
func (p *Pool) enter() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
}

// leave gives up the watches of a pool that has no worker left, and the files too if it is closed.
func (p *Pool) leave() {
	p.mu.Lock()
	p.calls--
	unused, closed := p.used && p.calls == 0 && len(p.workers) == 0, p.closed
	p.mu.Unlock()
	if !unused {
		return
	}
	p.parts().modules.release(closed)
	if closed {
		p.parts().workspace.remove(func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.calls == 0
		})
	}
}

// oldestStart returns when the oldest worker started, or now if there is none.
func (p *Pool) oldestStart() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.workers) == 0 {
		return time.Now()
	}
	return p.workers[0].started
}

// Workers returns the number of workers that are running.
func (p *Pool) Workers() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.workers)
}

// Release ends the workers that are idle.
func (p *Pool) Release() { p.endIdle(func(*worker) bool { return true }) }

// Close ends the idle workers, and has each other one end with its call. A reload must not stop an orchestration, so
// calls go on until their contexts end, and later ones still work.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Release()
}
