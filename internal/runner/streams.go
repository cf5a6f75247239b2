package runner

import (
	"context"
	"sync"
	"time"

	"strait/internal/field"
	"strait/internal/refusal"
	"strait/internal/value"
)

const (
	maxStreams = 256 // that one runner or pillar has open
	// streamBacklog is how many items a stream holds before its source waits for Python to read them.
	streamBacklog = 64
)

// streams hold the courses of jobs, and events, until Python reads them.
type streams struct {
	sources sync.WaitGroup

	mu       sync.Mutex
	last     int64
	byNumber map[int64]*stream
}

type stream struct {
	items  chan *value.Map // closed once err is set
	err    error
	cancel context.CancelFunc
}

// open runs a source until it ends, Python closes the stream, or ctx ends. It returns the stream's number.
func (s *streams) open(ctx context.Context, source func(ctx context.Context, send func(*value.Map) error) error) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byNumber) >= maxStreams {
		return nil, refusal.New(refusal.TooFast, "Python may follow at most %d jobs and event buses at once", maxStreams)
	}
	if s.byNumber == nil {
		s.byNumber = map[int64]*stream{}
	}
	ctx, cancel := context.WithCancel(ctx)
	st := &stream{items: make(chan *value.Map, streamBacklog), cancel: cancel}
	s.last++
	s.byNumber[s.last] = st
	s.sources.Go(func() {
		defer close(st.items)
		defer cancel()
		st.err = source(ctx, func(item *value.Map) error {
			if len(st.items) < cap(st.items) { // a source that does not wait ends as it would, whenever the stream is closed
				st.items <- item
				return nil
			}
			select {
			case st.items <- item:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	})
	return s.last, nil
}

// read takes {stream, wait}, and answers {items, ended}. With no wait, it waits for as long as there is no item.
func (s *streams) read(ctx context.Context, args *value.Map) (any, error) {
	number := args.Int("stream")
	s.mu.Lock()
	st := s.byNumber[number]
	s.mu.Unlock()
	if st == nil {
		return nil, refusal.Invalidf("the stream %d is not open", number)
	}
	var timeout <-chan time.Time
	if args.Get("wait") != nil {
		wait, err := field.Seconds(args, "wait")
		if err != nil {
			return nil, err
		}
		timeout = time.After(max(wait, time.Millisecond))
	}
	items := []any{}
	for len(items) == 0 || len(items) < streamBacklog && len(st.items) > 0 {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-timeout:
			return value.MapOf("items", items, "ended", false), nil
		case item, open := <-st.items:
			if !open {
				s.close(number)
				return value.MapOf("items", items, "ended", true), st.err
			}
			items = append(items, item)
		}
	}
	return value.MapOf("items", items, "ended", false), nil
}

func (s *streams) close(number int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.byNumber[number]; st != nil {
		st.cancel()
		delete(s.byNumber, number)
	}
}

// wait returns once every source has ended, as each does with its call.
func (s *streams) wait() { s.sources.Wait() }
