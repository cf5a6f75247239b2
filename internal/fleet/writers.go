package fleet

import "sync"

// Writers write to the streams that have something due. A job for a whole fleet takes a few goroutines, not one for each
// minion. Yet no stream waits behind another: before a goroutine starts a write, which may block, it starts the next one.
type Writers struct {
	tasks *sync.WaitGroup

	mu       sync.Mutex
	due      []Stream
	starting bool // a goroutine has been started, and has yet to take a stream
}

// Add has the stream's Flush called soon.
func (w *Writers) Add(st Stream) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = append(w.due, st)
	w.start()
}

func (w *Writers) start() {
	if !w.starting {
		w.starting = true
		w.tasks.Go(w.run)
	}
}

func (w *Writers) run() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.starting = false
	for len(w.due) > 0 {
		st := w.due[0]
		w.due[0], w.due = nil, w.due[1:]
		if len(w.due) > 0 {
			w.start()
		}
		w.mu.Unlock()
		st.Flush()
		w.mu.Lock()
	}
}
