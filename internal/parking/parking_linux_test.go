package parking

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rig returns a lot, and a function that makes both ends of a connection.
func rig(t *testing.T) (*Lot, func() (near *net.TCPConn, far net.Conn)) {
	lot, l := must(Open()), must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { lot.Close(); l.Close() })
	return lot, func() (*net.TCPConn, net.Conn) {
		far := must(net.Dial("tcp", l.Addr().String()))
		near := must(l.Accept()).(*net.TCPConn)
		t.Cleanup(func() { near.Close(); far.Close() })
		return near, far
	}
}

func TestAConnectionWakesForEachReason(t *testing.T) {
	lot, pair := rig(t)
	near, far := pair()
	woken := make(chan struct{}, 8)
	spot := lot.Reserve(near, func() { woken <- struct{}{} })
	for _, step := range []struct {
		name          string
		before, after func()
	}{
		{"a byte", func() {}, func() { must(far.Write([]byte{1})) }},
		{"the same byte, still unread", func() {}, nil},
		{"Wake", func() { must(near.Read(make([]byte, 1))) }, spot.Wake},
		{"the peer's close", func() {}, func() { far.Close() }},
	} {
		if step.before(); !spot.Park() {
			t.Fatalf("before %s: it does not park", step.name)
		}
		if step.after != nil {
			select {
			case <-woken:
				t.Fatalf("it woke before %s", step.name)
			case <-time.After(20 * time.Millisecond):
			}
			step.after()
		}
		<-woken
	}
	near.Close()
	if spot.Wake(); spot.Park() || len(woken) > 0 {
		t.Error("a closed connection parks, or one that is not parked wakes")
	}
}

func TestMoreWakeAtOnceThanOnePollHolds(t *testing.T) {
	lot, pair := rig(t)
	var asleep sync.WaitGroup
	var peers []net.Conn
	gate := make(chan struct{})
	for range 300 {
		near, far := pair()
		asleep.Add(1)
		lot.Reserve(near, func() { <-gate; asleep.Done() }).Park()
		peers = append(peers, far)
	}
	for _, far := range peers {
		far.Close()
	}
	close(gate)
	asleep.Wait()
}

func TestACloseThatRacesParkLeavesOneOwner(t *testing.T) {
	lot, pair := rig(t)
	for range 300 {
		near, _ := pair()
		var owners atomic.Int32
		spot := lot.Reserve(near, func() { owners.Add(1) })
		var closing sync.WaitGroup
		closing.Go(func() { near.Close(); spot.Wake() })
		if !spot.Park() {
			owners.Add(1)
		}
		if closing.Wait(); owners.Load() != 1 {
			t.Fatalf("the connection has %d owners", owners.Load())
		}
	}
}
