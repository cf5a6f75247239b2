package service

import (
	"context"
	"io"
	"os"
	"runtime"
	"strings"

	manager "github.com/kardianos/service"
)

// Run calls serve until it returns or ctx ends. If Windows started this program as a service, Run also answers the
// service manager, ends serve when that says so, and gives serve the event log in place of log.
func (k Kind) Run(ctx context.Context, log io.Writer, serve func(ctx context.Context, log io.Writer) error) error {
	if runtime.GOOS != "windows" || manager.Interactive() {
		return serve(ctx, log)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	h := &handler{stop: stop, done: make(chan struct{})}
	control, err := manager.New(h, &manager.Config{Name: k.name})
	if err != nil {
		return err
	}
	events, err := control.SystemLogger(nil)
	if err != nil {
		return err
	}
	h.serve = func() {
		if err := serve(ctx, eventLog{events}); err != nil && ctx.Err() == nil {
			_ = events.Error(err) // there is nowhere else to say it
			os.Exit(1)            // the library has no other way to report a failure, after which Windows restarts us
		}
	}
	return control.Run()
}

// A handler takes the service manager's requests.
type handler struct {
	serve, stop func()
	done        chan struct{}
}

func (h *handler) Start(manager.Service) error {
	go func() {
		defer close(h.done)
		h.serve()
	}()
	return nil
}

func (h *handler) Stop(manager.Service) error {
	h.stop()
	<-h.done
	return nil
}

// An eventLog makes an event of each line.
type eventLog struct{ manager.Logger }

func (e eventLog) Write(line []byte) (int, error) {
	return len(line), e.Info(strings.TrimSpace(string(line)))
}
