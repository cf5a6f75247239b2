package daemon

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// OnHangup returns at once, and from then until ctx ends calls reload for each SIGHUP, one call at a time. A signal
// that comes during a reload causes one more. Windows never sends it.
func OnHangup(ctx context.Context, reload func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // never undone, or a late SIGHUP would cut short a clean stop
	go func() {
		for {
			select {
			case <-hangups:
				reload()
			case <-ctx.Done():
				return
			}
		}
	}()
}

// Ready tells systemd, if it started this program, that it is serving. It names this process as the main one, so that
// a new binary can take over from the old.
func Ready() {
	_, _ = systemd.SdNotify(false, fmt.Sprintf("%s\nMAINPID=%d", systemd.SdNotifyReady, os.Getpid())) // systemd reports silence
}
