package mux

import "strait/internal/spare"

const chunkSize = 4 << 10

// A queue holds bytes in chunks of one size, so that many small frames cost no more than one large one. An empty queue
// holds no memory.
type queue struct {
	chunks [][]byte
	start  int // in the first chunk
	size   int
}

func (q *queue) write(p []byte) {
	q.size += len(p)
	for len(p) > 0 {
		if n := len(q.chunks); n == 0 || len(q.chunks[n-1]) == chunkSize {
			q.chunks = append(q.chunks, spare.Take(chunkSize))
		}
		last := &q.chunks[len(q.chunks)-1]
		n := min(len(p), chunkSize-len(*last))
		*last, p = append(*last, p[:n]...), p[n:]
	}
}

func (q *queue) read(p []byte) (total int) {
	for total < len(p) && len(q.chunks) > 0 {
		first := q.chunks[0]
		n := copy(p[total:], first[q.start:])
		if total, q.start = total+n, q.start+n; q.start == len(first) {
			spare.Return(first)
			q.chunks[0], q.chunks, q.start = nil, q.chunks[1:], 0
		}
	}
	if q.size -= total; q.size == 0 {
		q.chunks = nil
	}
	return total
}
