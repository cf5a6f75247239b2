package wire

import (
	"bufio"
	"io"
	"sync"
)

// readBuffer holds a usual request whole. Large reads go round it.
const readBuffer = 1024

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBuffer) }}

// An input is the reading side of a connection. It has a buffer except between Rest and Await.
type input struct {
	from io.Reader
	r    *bufio.Reader
}

func newInput(from io.Reader) input {
	r := readers.Get().(*bufio.Reader)
	r.Reset(from)
	return input{from, r}
}

func (in *input) Await() error {
	if in.r == nil {
		*in = newInput(in.from)
	}
	_, err := in.r.Peek(1)
	return err
}

func (in *input) Rest() {
	if in.r != nil {
		in.r.Reset(nil)
		readers.Put(in.r)
		in.r = nil
	}
}
