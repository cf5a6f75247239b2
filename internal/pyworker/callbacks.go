package pyworker

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"strait/internal/refusal"
	"strait/internal/value"
)

const (
	maxCallbacks = 256 // at once, for one worker
	keptErrors   = 16  // of a call's failed callbacks
)

// callbacks answers those of one call.
type callbacks struct {
	id     int64
	call   Call
	ctx    context.Context
	tenant *Options
	memory *semaphore.Weighted
	tasks  sync.WaitGroup

	mu     sync.Mutex
	serial int64             // of the last that failed
	errs   [keptErrors]error // by serial
}

// acceptCallbacks gives the worker a socket each time that it asks, and serves that, until the worker ends.
func (w *worker) acceptCallbacks() {
	open := semaphore.NewWeighted(maxCallbacks)
	for {
		conn, err := w.process.accept()
		if err != nil {
			w.killUnlessEnding(err)
			return
		}
		if !open.TryAcquire(1) {
			conn.Close()
			w.kill(failedf("it made more than %d callbacks at once", maxCallbacks))
			return
		}
		w.mu.Lock()
		if c := w.callbacks; c != nil {
			c.tasks.Go(func() {
				defer open.Release(1)
				w.serveCallback(c, conn)
			})
		} else { // a thread has outlived its call
			conn.Close()
			open.Release(1)
		}
		w.mu.Unlock()
	}
}

func (w *worker) serveCallback(c *callbacks, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(c.ctx, func() { conn.Close() })()
	var reserved int64
	defer func() { c.memory.Release(reserved) }()
	request, err := receive(conn, func(bytes int64) bool {
		fits := c.memory.TryAcquire(bytes)
		if fits {
			reserved += bytes
		}
		return fits
	})
	if errors.Is(err, errNonsense) {
		w.kill(failedf("%w", err))
	}
	if err != nil || request.Int("id") != c.id {
		return
	}
	result, err := c.answer(request.Text("name"), request.Map("args"))
	answer := value.MapOf("value", result)
	if err != nil {
		text, reason := w.explain(c.ctx, err)
		answer = value.MapOf("error", text, "reason", string(reason), "serial", c.remember(err))
	}
	_ = send(conn, answer) // whoever asked has gone
}

func (c *callbacks) answer(name string, args *value.Map) (any, error) {
	if strings.HasPrefix(name, "files.") {
		files, err := c.tenant.Files()
		if err != nil {
			return nil, err
		}
		return answerFiles(files, name, args)
	}
	if name == "gpg.decrypt" && c.tenant.Decrypt != nil {
		plain, err := c.tenant.Decrypt(args.Get("data"))
		if err != nil {
			return nil, refusal.Invalidf("%w", err)
		}
		return plain, nil
	}
	if c.call.Answer == nil {
		return nil, refusal.New(refusal.NotAllowed, "%.80q cannot be asked of the master here", name)
	}
	return c.call.Answer(c.ctx, name, args)
}

// explain returns what Python may know of a callback's error.
func (w *worker) explain(ctx context.Context, err error) (string, refusal.Reason) {
	if refused := refusal.Of(err); refused != nil {
		return refused.Text, refused.Reason
	}
	if raised, ok := errors.AsType[*Error](err); ok {
		return raised.Error(), ""
	}
	if errors.Is(err, ErrFailed) {
		return err.Error(), ""
	}
	if ctx.Err() == nil {
		w.pool.parts().throttle.Warn("python_callback", "cannot answer Python", zap.Error(err))
	}
	return "the master failed to answer; its log has the cause", ""
}

func (c *callbacks) remember(err error) (serial int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serial++
	c.errs[c.serial%keptErrors] = err
	return c.serial
}

// recall returns the error that remember gave a serial, if it still has it.
func (c *callbacks) recall(serial int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if serial <= 0 || serial > c.serial || serial <= c.serial-keptErrors {
		return nil
	}
	return c.errs[serial%keptErrors]
}
