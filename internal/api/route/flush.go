package route

import (
	"net/http"
	"sync"
	"time"
)

// flushDelay is how long a part of a stream waits for others to share its packet.
const flushDelay = 2 * time.Millisecond

// A lateFlusher writes the parts of a reply, and flushes them a moment later. The handler must end with a flush of its own.
type lateFlusher struct {
	request *Request

	mu  sync.Mutex
	due *time.Timer // nil while all is flushed
	err error       // of a flush
}

func (f *lateFlusher) write(part []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return f.err
	}
	if f.due == nil {
		f.due = time.AfterFunc(flushDelay, f.flush)
	}
	return f.request.inTime(func(*http.ResponseController) error {
		_, err := f.request.Writer.Write(part)
		return err
	})
}

func (f *lateFlusher) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due != nil {
		f.due.Stop()
		f.due, f.err = nil, f.request.inTime((*http.ResponseController).Flush)
	}
}
