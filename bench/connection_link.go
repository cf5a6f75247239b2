package main

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"strait/internal/lab"
)

// A longLink delays what passes through it, and loses nothing.
type longLink struct {
	addr        string
	roundTrip   atomic.Int64 // a time.Duration
	connections atomic.Int64 // so far
}

func newLongLink(t lab.T, to string) *longLink {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &longLink{addr: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.connections.Add(1)
			go l.carry(near, to)
		}
	}()
	return l
}

func (l *longLink) carry(near net.Conn, to string) {
	defer near.Close()
	time.Sleep(time.Duration(l.roundTrip.Load())) // for TCP's handshake, which loopback did at once
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	var up sync.WaitGroup
	up.Go(func() { l.copy(far, near) })
	l.copy(near, far)
	up.Wait()
}

// copy passes on each piece half a round trip after it came, and then the end.
func (l *longLink) copy(to, from net.Conn) {
	type piece struct {
		data []byte
		due  time.Time
	}
	onTheWay := make(chan piece, 1024)
	go func() {
		defer close(onTheWay)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			onTheWay <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(time.Duration(l.roundTrip.Load()) / 2)}
		}
	}()
	for p := range onTheWay {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // the other direction finds that it is gone
	}
	_ = to.(*net.TCPConn).CloseWrite()
}
