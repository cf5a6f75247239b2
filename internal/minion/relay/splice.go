package relay

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A streamResult says how a stream went.
type streamResult struct {
	sent, received int64
	byMaster       bool  // the master's side finished first
	err            error // why, if it broke rather than closed
}

// splice copies both ways until both are finished, either breaks or ctx ends.
// It closes both connections.
func splice(ctx context.Context, local, remote net.Conn) streamResult {
	closeBoth := sync.OnceFunc(func() {
		_ = local.Close()
		_ = remote.Close()
	})
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()

	var end streamResult
	var first sync.Once
	var linger atomic.Pointer[time.Timer] // set once one direction is finished
	pump := func(to, from net.Conn) (total int64) {
		buf := make([]byte, 16<<10) // one TLS record
		var readErr, writeErr error
		for readErr == nil && writeErr == nil {
			var n int
			if n, readErr = from.Read(buf); n > 0 {
				total += int64(n)
				_, writeErr = to.Write(buf[:n])
				if t := linger.Load(); t != nil {
					t.Reset(halfClosedLimit)
				}
			}
		}
		// A master that exits closes its socket without TLS's close_notify.
		finished := writeErr == nil && endedByPeer(readErr)
		first.Do(func() {
			linger.Store(time.AfterFunc(halfClosedLimit, closeBoth))
			end.byMaster = (from == remote) == (writeErr == nil)
			if end.byMaster && !finished {
				end.err = errors.Join(writeErr, readErr)
			}
		})
		if half, ok := to.(interface{ CloseWrite() error }); !finished || !ok || half.CloseWrite() != nil {
			closeBoth()
		}
		return total
	}

	var wg sync.WaitGroup
	wg.Go(func() { end.sent = pump(remote, local) })
	end.received = pump(local, remote)
	wg.Wait()
	linger.Load().Stop()
	return end
}
