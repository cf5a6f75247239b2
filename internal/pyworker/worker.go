package pyworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"strait/internal/value"
)

const (
	startTimeout = 2 * time.Minute
	// exitTimeout is how long a worker that has hung up gets to end, so that its exit status can be reported.
	exitTimeout = 2 * time.Second
)

// A worker is one Python process, with all that it starts. It serves one call at a time.
type worker struct {
	pool      *Pool
	modules   modulesVersion
	started   time.Time
	life      context.Context // its cause is why the worker ended
	kill      context.CancelCauseFunc
	idleTimer *time.Timer // under the pool's lock

	// These are set by start.
	workspace string
	process   *process
	tasks     sync.WaitGroup
	output    output

	calls int64 // belongs to whoever has taken the worker

	mu        sync.Mutex
	callbacks *callbacks // nil between calls
}

var errClosed = failedf("it was ended")

func (w *worker) healthy() bool { return w.life.Err() == nil }

// close kills the worker, and waits until it has gone.
func (w *worker) close() {
	w.kill(errClosed)
	w.tasks.Wait()
}

func (w *worker) start(ctx context.Context) error {
	if err := w.launch(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), failedf("it cannot start: %w", err))
	}
	// The sandbox sends its sockets while it starts, and waits if they are not taken.
	w.tasks.Go(func() {
		if w.pool.config.Mode == Sandbox {
			if err := w.process.serveSandbox(w); err != nil {
				w.killUnlessEnding(err)
			}
		}
		w.acceptCallbacks()
	})
	version, raised, err := w.exchange(ctx, startTimeout, w.settings())
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case raised != nil:
		return failedf("%w", errNonsense)
	case err != nil:
		w.close() // which waits for the last of its output
		if line := w.output.lastLine.Load(); line != nil {
			return failedf("it cannot start: %s", *line)
		}
		return err
	}
	w.pool.options.Log.Debug("started a Python worker", zap.String("salt", value.Str(version)), zap.Duration("took", time.Since(w.started)))
	return nil
}

func (w *worker) launch(ctx context.Context) error {
	interpreter, err := FindInterpreter(w.pool.options.Interpreter)
	if err != nil {
		return err
	}
	if w.workspace, err = w.pool.parts().workspace.open(); err != nil {
		return err
	}
	if err := os.MkdirAll(w.pool.home(), 0o700); err != nil {
		return err
	}
	w.process, err = startProcess(ctx, w, interpreter)
	return err
}

// settings returns the first message to the worker.
func (w *worker) settings() *value.Map {
	p, c := w.pool, w.pool.config
	options := p.options.SaltOptions().Copy()
	options.Set("extension_modules", c.ExtensionModules)
	options.Set("module_dirs", value.List(c.ModuleDirs))
	options.Set("runner_dirs", value.List(c.RunnerDirs))
	hosts := options.Copy()
	for _, name := range p.options.TenantOptions {
		hosts.Delete(name)
	}
	settings := value.MapOf(
		"options", options, "home", p.home(), "host_paths", hostPaths(hosts, p.options.Base), "synced_modules", w.modules.synced,
		"tenant_folders", append(p.folders(), filepath.Join(w.workspace, "trees")), "sandbox", nil,
	)
	if c.Mode == Sandbox {
		settings.Set("sandbox", sandboxSettings(c))
	}
	return settings
}

func (w *worker) call(ctx context.Context, c Call) (any, error) {
	w.calls++
	w.output.bytes.Store(0)
	callCtx, cancel := context.WithCancel(ctx)
	answers := &callbacks{id: w.calls, call: c, ctx: callCtx, tenant: &w.pool.options, memory: semaphore.NewWeighted(maxWeight)}
	w.setCallbacks(answers)
	result, raised, err := w.exchange(ctx, c.Timeout, value.MapOf("id", w.calls, "handler", c.Handler, "args", c.Args.Copy()))
	w.setCallbacks(nil)
	cancel()
	answers.tasks.Wait()

	if raised == nil {
		return result, err
	}
	if raised.Type == "MemoryError" {
		w.kill(errClosed) // what it failed to load would stay missing
	}
	for _, text := range []*string{&raised.File, &raised.Message, &raised.Traceback} {
		*text = withOriginalNames(w.workspace, *text)
	}
	raised.cause = answers.recall(raised.serial)
	return nil, raised
}

func (w *worker) setCallbacks(c *callbacks) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.callbacks = c
}

// exchange sends a message and reads the reply. After an error the worker is dead.
func (w *worker) exchange(ctx context.Context, timeout time.Duration, message *value.Map) (result any, raised *Error, err error) {
	defer context.AfterFunc(ctx, func() { w.kill(context.Cause(ctx)) })()
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { w.kill(failedf("it gave no answer within %v", timeout)) }).Stop()
	}
	if err = send(w.process.calls, message); err == nil {
		result, raised, err = readReply(w.process.calls, w.calls)
	}
	if ctx.Err() != nil { // its callbacks end with ctx, so it may reply before it is killed, and leave its children
		w.kill(context.Cause(ctx))
	}
	if err == nil && w.healthy() {
		return result, raised, nil
	}
	w.killUnlessEnding(err)
	return nil, nil, context.Cause(w.life)
}

// killUnlessEnding is for the error of a socket. If the worker is ending by itself, its exit status says more.
func (w *worker) killUnlessEnding(err error) {
	if !errors.Is(err, errNonsense) {
		select {
		case <-w.life.Done():
			return
		case <-time.After(exitTimeout):
			err = fmt.Errorf("it hung up: %w", err)
		}
	}
	w.kill(failedf("%w", err))
}
