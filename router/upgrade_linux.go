package router

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/router/internal/handover"
	"strait/router/internal/relay"
)

// An upgrade is this exchange. The new process moves no byte until the last
// step, so up to then the old one can kill it and carry on.
//
//	old                       new
//	offer, listeners    ->    loads its configuration
//	                    <-    prepared
//	stops; streams      ->    adopts them
//	                    <-    adopted
//	commit              ->    starts, says that it is ready, and hangs up
const (
	handoverEnv     = "STRAIT_EDGE_HANDOVER" // the descriptor of the line, in the new process
	handoverVersion = 1                      // goes up only if an added field will not do

	prepareTimeout = 30 * time.Second // streams flow meanwhile
	adoptTimeout   = 10 * time.Second // streams stand still meanwhile
)

type offer struct {
	Version   int
	Listeners []string // the key of each descriptor
	Streams   int      // about how many will follow
}

// An upgradeMessage means "prepared", "adopted" or "commit", by its place in the exchange. If Failure is set, it says
// why the new process gave up.
type upgradeMessage struct{ Failure string }

// A savedStream is a stream on its way to the next process.
type savedStream struct {
	Record relay.Record

	Port                   string
	Client, Local          netip.AddrPort
	Name                   string
	Age                    time.Duration
	Skip                   int32
	WantHeader, Identified bool
	Spoke, Publish         bool

	// Empty while it is being greeted.
	Route, Backend string
	Address        netip.AddrPort
}

// Upgrade starts next, which must call [Resume], and gives it the listeners
// and every stream that is passed through, with any bytes in flight. After an
// error, next is dead and r serves as before. Otherwise r has only the streams
// whose TLS ends in it: call [Router.Drain], then [Router.Close].
func (r *Router) Upgrade(ctx context.Context, next *exec.Cmd) error {
	conn, theirs, err := handover.Pair()
	if err != nil {
		return err
	}
	defer conn.Close()
	next.ExtraFiles = append(next.ExtraFiles, theirs)
	next.Env = append(next.Environ(), handoverEnv+"="+strconv.Itoa(2+len(next.ExtraFiles)))
	err = next.Start()
	_ = theirs.Close()
	if err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() { // ends with next, or with this process
		_ = next.Wait()
		close(exited)
	}()
	err = r.give(ctx, conn, next.Process.Pid, func() {
		_ = next.Process.Kill()
		<-exited
	})
	if hungUp(err) {
		return fmt.Errorf("the new process ended before it took over: %v", next.ProcessState)
	}
	return err
}

// give is the old process's side of the exchange. If it fails, it has called
// kill, and did so before any stream moved again.
func (r *Router) give(ctx context.Context, conn handover.Conn, pid int, kill func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	kill = sync.OnceFunc(kill)
	engine, ok := r.engine.(*relay.Loops)
	if !ok || r.closed {
		kill()
		return errClosed
	}
	if err := r.offer(ctx, conn, engine); err != nil {
		kill()
		return err
	}
	var streams int
	var pause time.Duration
	stopped := time.Now()
	err := engine.Leave(func(frozen []relay.Frozen) error {
		err := sendStreams(conn, frozen)
		if err != nil {
			kill()
		}
		streams, pause = len(frozen), time.Since(stopped)
		return err
	})
	if err != nil {
		kill()
		return err
	}
	r.closed = true
	// A service manager must hear from the new process before this one exits.
	_, _ = conn.Read(make([]byte, 1))
	r.log.Info("handed over to the new process", zap.Int("new_pid", pid), zap.Int("streams", streams), zap.Duration("pause", pause))
	return nil
}

func (r *Router) offer(ctx context.Context, conn handover.Conn, engine *relay.Loops) error {
	o := offer{Version: handoverVersion, Streams: int(r.gate.count().streams)}
	var fds []int
	for key, fd := range engine.Listeners() {
		o.Listeners, fds = append(o.Listeners, key), append(fds, fd)
	}
	_ = conn.SetDeadline(time.Now().Add(prepareTimeout))
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if err := ask(conn, o, fds); err != nil {
		return fmt.Errorf("the new process did not start: %w", err)
	}
	return nil
}

func sendStreams(conn handover.Conn, frozen []relay.Frozen) error {
	saved := make([]savedStream, len(frozen))
	fds := make([]int, 0, 2*len(frozen))
	for i, f := range frozen {
		s, _ := f.Session.(*session)
		saved[i], fds = s.save(f.Record), append(fds, f.Sockets...)
	}
	_ = conn.SetDeadline(time.Now().Add(adoptTimeout))
	if err := ask(conn, saved, fds); err != nil {
		return fmt.Errorf("handing streams to the new process: %w", err)
	}
	return conn.Send(upgradeMessage{}, nil)
}

// ask sends a message and waits for the upgradeMessage that answers it.
func ask(conn handover.Conn, message any, fds []int) error {
	if err := conn.Send(message, fds); err != nil {
		return err
	}
	var answer upgradeMessage
	if _, err := conn.Receive(&answer); err != nil {
		return err
	}
	if answer.Failure != "" {
		return errors.New(answer.Failure)
	}
	return nil
}

func (s *session) save(record relay.Record) savedStream {
	saved := savedStream{
		Record: record, Port: s.port, Client: s.client, Local: s.local, Name: s.name, Age: time.Since(epoch) - s.started,
		Skip: s.skip, WantHeader: s.wantHeader, Identified: s.edgePass.identified, Spoke: s.spoke, Publish: s.publish,
	}
	if s.endpoint != nil {
		saved.Route, saved.Backend, saved.Address = s.account.label, s.endpoint.backend, s.endpoint.addr
	}
	return saved
}
