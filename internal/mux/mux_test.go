package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const pingAfter = 30 * time.Second

// A pair is both ends of a connection in memory, which has no buffer.
type pair struct {
	t              *testing.T
	client, server *Session
	accepted       chan *Stream
}

// withPair runs a test on a clock that moves only when all wait, and fails it if a goroutine outlives the sessions.
func withPair(t *testing.T, test func(t *testing.T, p *pair)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		p := &pair{t: t, client: Client(near, pingAfter), accepted: make(chan *Stream, MaxStreams)}
		p.server = Server(far, Master, func(st *Stream) { p.accepted <- st })
		go func() { _ = p.server.Run() }()
		defer p.client.Close()
		test(t, p)
	})
}

func (p *pair) open() (client, server *Stream) {
	p.t.Helper()
	client, err := p.client.Open(Request, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	return client, <-p.accepted
}

func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(b)
	return b
}

func expect(t *testing.T, st *Stream, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(st, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

// fill writes until the window is full, and returns how much that took.
func fill(t *testing.T, st *Stream) int {
	t.Helper()
	_ = st.SetWriteDeadline(time.Now().Add(time.Second))
	n, err := st.Write(make([]byte, 8*maxWindow))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a write that nobody reads ended with %v", err)
	}
	return n
}

func TestStreamsCarryTheirOwnBytes(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		var all sync.WaitGroup
		for i, size := range []int{0, 1, clientWrite, maxData + 1, uploadWindow, uploadWindow + 1, 2*maxWindow + 3} {
			client, server := p.open()
			sent := noise(i, size)
			all.Go(func() { _, _ = io.Copy(server, server); server.Close() })
			all.Go(func() { _, _ = client.Write(sent); _ = client.CloseWrite() })
			all.Go(func() {
				defer client.Close()
				if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("%d bytes came back as %d others, %v", size, len(got), err)
				}
			})
		}
		all.Wait()
		time.Sleep(2 * closeDelay) // for each end's close
		synctest.Wait()
		if left := len(p.client.streams) + len(p.server.streams); left > 0 {
			t.Errorf("%d closed streams are remembered", left)
		}
	})
}

func TestUnreadStreamStallsOnlyItself(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		client, server := p.open()
		if up, down := fill(t, client), fill(t, server); up != uploadWindow || down != downloadWindow {
			t.Errorf("an unread stream took %d bytes up and %d down", up, down)
		}
		client, server = p.open()
		_, _ = client.Write([]byte("question"))
		expect(t, server, "question")
		_, _ = server.Write([]byte("answer"))
		expect(t, client, "answer")
	})
}

func TestWindowIsWideOnlyForWhatIsExpected(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		const size = 500_000
		client, server := p.open()
		server.Expect(size)
		if n := fill(t, client); n != size {
			t.Errorf("the client could send %d bytes, of %d expected", n, size)
		}
		_, _ = io.CopyN(io.Discard, server, size)
		if n := fill(t, client); n > uploadWindow {
			t.Errorf("afterwards it could send %d", n)
		}
	})
}

func TestSmallMessageOvertakesLargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		var streams []*Stream
		s := Server(far, Master, func(st *Stream) { streams = append(streams, st) })
		defer s.Close()
		_ = s.Feed(slices.Concat(open(1), open(2)))
		go func() { _, _ = streams[0].Write(make([]byte, downloadWindow)) }()
		synctest.Wait()
		go func() { _, _ = streams[1].Write([]byte("job")) }()
		synctest.Wait()
		first := make([]byte, 3*serverWrite)
		_, _ = io.ReadFull(near, first)
		if !bytes.Contains(first, []byte("job")) {
			t.Error("the job waits behind more than two frames of the download")
		}
	})
}

func TestEndOfStreamDiffersFromLossOfSession(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		closed, closer := p.open()
		lost, loser := p.open()
		_, _ = closer.Write([]byte("bye"))
		closer.Close()
		_, _ = loser.Write([]byte("half"))
		synctest.Wait()
		if _, err := closed.Write([]byte("x")); err == nil || errors.Is(err, ErrLost) {
			t.Errorf("a write to a closed stream gave %v", err)
		}
		p.server.Close()
		<-p.client.Done()
		if got, err := io.ReadAll(closed); string(got) != "bye" || err != nil {
			t.Errorf("a closed stream gave %q, %v", got, err)
		}
		if got, err := io.ReadAll(lost); string(got) != "half" || !errors.Is(err, ErrLost) || errors.Is(err, io.EOF) {
			t.Errorf("a lost stream gave %q, %v", got, err)
		}
	})
}

func TestStreamCountsUntilBothEndsCloseIt(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		var server *Stream
		for range MaxStreams {
			var client *Stream
			client, server = p.open()
			client.Close()
		}
		synctest.Wait()
		if _, err := p.client.Open(Request, nil); !errors.Is(err, ErrFull) {
			t.Fatalf("one more stream gave %v", err)
		}
		server.Close()
		synctest.Wait()
		p.open()
	})
}

func TestCloseOfAnsweredRequestWaitsForCompany(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		request := func(answer string) (server *Stream) {
			client, server := p.open()
			_, _ = server.Write([]byte(answer))
			expect(t, client, answer)
			synctest.Wait()
			client.Close()
			synctest.Wait()
			return server
		}
		first := request("yes")
		if first.HungUp() {
			t.Error("the close was written by itself")
		}
		last := request("yes")
		if !first.HungUp() {
			t.Error("the close did not go with the next request")
		}
		time.Sleep(closeDelay)
		if synctest.Wait(); !last.HungUp() {
			t.Error("the last close never came")
		}
		if !request("").HungUp() {
			t.Error("the server is not told at once of a request that was given up")
		}
	})
}

func TestReleasedStreamCostsNoWrite(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		client, server := p.open()
		synctest.Wait() // or the close would go with the server's hello
		server.Release()
		time.Sleep(2 * closeDelay)
		if synctest.Wait(); client.HungUp() {
			t.Error("the close was written by itself")
		}
		p.server.Beat()
		if synctest.Wait(); !client.HungUp() {
			t.Error("the close did not go with the next write")
		}
		client.Release()
		for range 2 * MaxStreams { // each frees its place in time
			client, server := p.open()
			server.Release()
			client.Release()
			synctest.Wait()
		}
	})
}

func TestRole(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		if role, err := p.client.Role(t.Context()); role != Master || err != nil {
			t.Errorf("got role %d, %v", role, err)
		}
	})
}

func TestTicket(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		client, _ := p.client.Open(Publish, []byte("old"))
		server := <-p.accepted
		if server.Kind() != Publish || string(server.Ticket()) != "old" {
			t.Errorf("the server got kind %d and ticket %q", server.Kind(), server.Ticket())
		}
		fresh := noise(1, MaxTicket)
		server.SendTicket(fresh)
		synctest.Wait()
		if !bytes.Equal(client.Ticket(), fresh) {
			t.Errorf("the client has the ticket %q", client.Ticket())
		}
	})
}

func TestGoAway(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		client, server := p.open()
		p.server.GoAway(1500 * time.Millisecond)
		<-p.client.GoingAway()
		if _, err := p.client.Open(Request, nil); !errors.Is(err, ErrGoingAway) || p.client.RedialAfter() != 1500*time.Millisecond {
			t.Errorf("Open gave %v, and the wait is %v", err, p.client.RedialAfter())
		}
		_, _ = server.Write([]byte("still open"))
		expect(t, client, "still open")
	})
}

func TestPingsTellIdleFromDead(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		time.Sleep(time.Hour)
		if err := p.client.Err(); err != nil {
			t.Errorf("an idle session ended: %v", err)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		s, start := Client(near, pingAfter), time.Now()
		<-s.Done()
		if !errors.Is(s.Err(), ErrSilent) || time.Since(start) != 2*pingAfter {
			t.Errorf("a dead session ended after %v with %v", time.Since(start), s.Err())
		}
	})
}

func TestParkedStreamWakesOnce(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		for name, event := range map[string]func(client, server *Stream){
			"data":        func(client, _ *Stream) { _, _ = client.Write([]byte("a")); _, _ = client.Write([]byte("b")) },
			"end":         func(client, _ *Stream) { _ = client.CloseWrite() },
			"local close": func(_, server *Stream) { server.Close() },
		} {
			client, server := p.open()
			woken := make(chan bool, 2)
			server.Park(func() { woken <- true })
			_, _ = server.Write([]byte("writing wakes nothing"))
			synctest.Wait()
			early := len(woken)
			event(client, server)
			synctest.Wait()
			if early != 0 || len(woken) != 1 {
				t.Errorf("%s: woken %d times before, and %d in all", name, early, len(woken))
			}
		}
	})
}
