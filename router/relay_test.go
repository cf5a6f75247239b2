package router

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"testing"
	"time"
)

// stream starts an edge with a default route, and opens one stream through it.
func (t lab) stream(cfg Config) (e *edge, client, backend peer) {
	b := t.server()
	cfg.Routes = []Route{fallback(b)}
	e = t.start(cfg)
	client, backend = e.reach(b, msgpack)
	return e, client, backend
}

// pour sends data and half-closes, while checking that just that arrives.
func pour(work *sync.WaitGroup, from, to peer, data []byte) {
	work.Go(func() {
		_, err := from.Write(data)
		if err = errors.Join(err, from.tcp().CloseWrite()); err != nil {
			from.t.Error(err)
		}
	})
	work.Go(func() {
		if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, data) {
			to.t.Errorf("got %d of %d bytes, or the wrong ones: %v", len(got), len(data), err)
		}
	})
}

// clog writes data until the stream will take no more, and returns what it took.
func (p peer) clog(data []byte) []byte {
	p.t.Helper()
	defer func() { _ = p.SetDeadline(time.Now().Add(testTimeout)) }()
	for sent := 0; sent < len(data); {
		_ = p.SetDeadline(time.Now().Add(100 * time.Millisecond))
		n, err := p.Write(data[sent:])
		if sent += n; n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
			return data[:sent]
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			p.t.must(err)
		}
	}
	p.t.Fatalf("the stream took all of %d bytes though nobody reads", len(data))
	return nil
}

var flood = sync.OnceValue(func() []byte { return noise(0, 96<<20) })

func TestBulkBothWaysOnMoreStreamsThanPipes(t *testing.T) {
	eachRelay(t, func(t lab) {
		const streams, size = 24, 1 << 20
		b := t.server()
		e := t.start(Config{Loops: 3, Routes: []Route{fallback(b)}})
		var work sync.WaitGroup
		for i := range streams {
			client, backend := e.reach(b, msgpack)
			pour(&work, client, backend, flood()[i:][:size])
			pour(&work, backend, client, flood()[streams+i:][:2*size])
		}
		work.Wait()
		e.holds(0)
		if r := e.Status().Routes[0]; r.BytesIn != streams*(size+1) || r.BytesOut != streams*2*size {
			t.Errorf("counted %d bytes in and %d out", r.BytesIn, r.BytesOut)
		}
	})
}

func TestBackPressure(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{Routes: []Route{fallback(b)}})
		client, backend := e.reach(b, msgpack)
		up, down := client.clog(flood()), backend.clog(flood()[1:])
		talk(e.reach(b, msgpack))
		backend.expect(up)
		client.expect(down)
		talk(client, backend)
	})
}

// Reported of other proxies: envoyproxy/envoy#2067.
func TestHalfCloseIsPassedOn(t *testing.T) {
	eachRelay(t, func(t lab) {
		for _, swap := range []bool{false, true} {
			e, first, second := t.stream(Config{})
			if swap {
				first, second = second, first
			}
			first.send([]byte("question"))
			t.must(first.tcp().CloseWrite())
			second.expect([]byte("question"))
			second.expectEnd()
			second.send([]byte("answer"))
			t.must(second.Close())
			first.expect([]byte("answer"))
			first.expectEnd()
			e.holds(0)
		}
	})
}

func TestHalfCloseRightAfterTheHello(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		client := t.start(Config{Routes: []Route{fallback(b)}}).open(msgpack)
		t.must(client.tcp().CloseWrite())
		backend := b.next()
		backend.expect(msgpack)
		backend.expectEnd()
		backend.send([]byte("answer"))
		client.expect([]byte("answer"))
	})
}

func TestHalfClosedStreamLivesOnlyWhileItFlows(t *testing.T) {
	eachRelay(t, func(t lab) {
		e, client, backend := t.stream(Config{HalfCloseTimeout: Duration(time.Second)})
		t.must(client.tcp().CloseWrite())
		for range 15 {
			time.Sleep(100 * time.Millisecond)
			backend.send([]byte("more"))
			client.expect([]byte("more"))
		}
		client.expectEnd()
		e.holds(0)
	})
}

// Reported of other proxies: saltstack/salt#66888.
func TestIdleStreamOutlivesEveryTimeout(t *testing.T) {
	eachRelay(t, func(t lab) {
		const short = Duration(500 * time.Millisecond)
		_, client, backend := t.stream(Config{HelloTimeout: short, ConnectTimeout: short, HalfCloseTimeout: short})
		time.Sleep(3 * time.Duration(short))
		talk(client, backend)
	})
}

// Reported of other proxies: saltstack/salt#66978.
func TestOneLegDyingClosesTheOther(t *testing.T) {
	eachRelay(t, func(t lab) {
		for _, swap := range []bool{false, true} {
			e, dying, other := t.stream(Config{})
			if swap {
				dying, other = other, dying
			}
			dying.send([]byte("last words"))
			other.expect([]byte("last words"))
			dying.reset()
			other.expectEnd()
			e.holds(0)
		}
	})
}

func TestBytesOfADeadStreamReachNoOther(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{Routes: []Route{fallback(b)}})
		client, backend := e.reach(b, msgpack)
		client.clog(flood())
		backend.reset()
		e.holds(0)

		var work sync.WaitGroup
		client, backend = e.reach(b, msgpack)
		pour(&work, client, backend, noise(1, 2<<20))
		work.Wait()
	})
}
