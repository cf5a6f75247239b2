package mux

import (
	"context"
	"time"
)

const (
	// A stopping server has its clients come back redialGap apart, and closer if that would take beyond maxRedialSpread.
	redialGap       = time.Millisecond
	maxRedialSpread = 10 * time.Second
	// maxRedialAfter bounds how long a server can keep a client away.
	maxRedialAfter = 5 * time.Minute

	// GoAwayAll waits writeTimeout for clients that do not read, beyond writeTime for each frame that it writes.
	writeTimeout = 500 * time.Millisecond
	writeTime    = 50 * time.Microsecond
)

// GoAway tells a server's client to open no more streams, and to wait for some time before it connects again.
func (s *Session) GoAway(redialAfter time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redialAfter, s.goAwayDue = min(redialAfter, maxRedialAfter), true
	s.startWriting()
}

// GoAwayAll tells the clients of a stopping server to connect again one after another. It returns when that is written.
func GoAwayAll(sessions []*Session) {
	gap := min(redialGap, maxRedialSpread/time.Duration(len(sessions)+1))
	for i, s := range sessions {
		s.GoAway(time.Duration(i) * gap)
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout+time.Duration(len(sessions))*writeTime)
	defer cancel()
	for _, s := range sessions {
		s.AwaitWritten(ctx)
	}
}

// AwaitWritten returns when every frame that is due has been handed to the connection, or ctx has ended.
func (s *Session) AwaitWritten(ctx context.Context) {
	for s.isWriting() && ctx.Err() == nil {
		time.Sleep(time.Millisecond) // so that no session needs a channel for this
	}
}

func (s *Session) isWriting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writing
}

// GoingAway returns a channel that is closed when a client has been told to go away.
func (s *Session) GoingAway() <-chan struct{} { return s.goingAway }

// RedialAfter returns how long the server has asked its client to wait, or zero.
func (s *Session) RedialAfter() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.redialAfter
}
