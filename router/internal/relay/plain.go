package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
)

type plain struct {
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	start   func()
	started chan struct{}
	work    sync.WaitGroup

	mu        sync.Mutex
	listeners map[string]*net.TCPListener
}

// NewPlain returns the engine that needs nothing but package net.
func NewPlain(o Options) (Engine, error) {
	p := &plain{options: o, started: make(chan struct{}), listeners: map[string]*net.TCPListener{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.start = sync.OnceFunc(func() { close(p.started) })
	return p, nil
}

func (p *plain) Add(key string, l *net.TCPListener) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners[key] = l
	p.work.Go(func() { p.accept(key, l) })
	return nil
}

func (p *plain) Remove(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.listeners[key]; l != nil {
		_ = l.Close()
		delete(p.listeners, key)
	}
}

func (p *plain) Start() { p.start() }

func (p *plain) Close() {
	p.stop()
	p.mu.Lock()
	for _, l := range p.listeners {
		_ = l.Close()
	}
	p.mu.Unlock()
	p.start()
	p.work.Wait()
}

func (p *plain) accept(key string, l *net.TCPListener) {
	<-p.started
	for {
		conn, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.options.AcceptFailed(err)
			time.Sleep(acceptPause)
			continue
		}
		session := p.options.Accept(key, Unmap(conn.RemoteAddr()), Unmap(conn.LocalAddr()))
		if session == nil {
			_ = conn.Close()
			continue
		}
		timeouts := p.options.Timeouts()
		_ = conn.SetKeepAliveConfig(timeouts.keepAlive()) // fails only if the peer has gone
		p.work.Go(func() { Carry(p.ctx, conn, session, timeouts) })
	}
}

// Carry does for one connection what an engine does for those it accepts. It
// returns when the stream has ended, been taken, or been cut short by ctx.
func Carry(ctx context.Context, client net.Conn, s Session, t *Timeouts) {
	keep := context.AfterFunc(ctx, func() { _ = client.Close() })
	step, received, err := greet(client, s, t)
	if !keep() {
		err = ErrStopped
	}
	switch {
	case err == nil && step.Action == Take:
		s.Take(client, received[step.Skip:])
	case err == nil && step.Action == Forward:
		done := make(chan struct{})
		pair := &Pair{Client: client, Session: s, Timeouts: t, Done: func() { close(done) }}
		pair.Join(ctx, slices.Concat(step.Send, received[step.Skip:]), len(received)-step.Skip)
		<-done
	default:
		if len(step.Send) > 0 {
			_, _ = client.Write(step.Send) // a courtesy: it is refused either way
		}
		s.End(0, 0, err)
		_ = client.Close()
	}
}

func greet(client net.Conn, s Session, t *Timeouts) (Step, []byte, error) {
	deadline := time.Now().Add(t.Greet)
	_ = client.SetDeadline(deadline)
	var received []byte
	for {
		if step := s.Greet(received); step.Action != Wait {
			if step.Action != Refuse {
				_ = client.SetDeadline(time.Time{})
			}
			return step, received, nil
		}
		received = slices.Grow(received, idleBuffer)
		n, err := client.Read(received[len(received):cap(received)])
		received = received[:len(received)+n]
		if n == 0 && err != nil {
			// Not every net.Conn reports its deadline as os.ErrDeadlineExceeded.
			if !time.Now().Before(deadline) {
				err = ErrGreetTimeout
			}
			return Step{}, nil, err
		}
	}
}

// Dial connects to a backend as the engines do.
func Dial(ctx context.Context, target Target, t *Timeouts) (net.Conn, error) {
	dialer := net.Dialer{Timeout: t.Dial, KeepAliveConfig: t.keepAlive()}
	if target.Source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(target.Source, 0))
		dialer.Control = sharePorts
	}
	conn, err := dialer.DialContext(ctx, "tcp", target.Addr.String())
	if failed, ok := errors.AsType[*os.SyscallError](err); ok {
		return nil, failed // without the addresses, which the caller knows
	}
	return conn, err
}
