package pyworker

import (
	"bufio"
	"bytes"
	"io"
	"sync/atomic"

	"go.uber.org/zap"

	"strait/internal/config"
)

const (
	maxOutput = 8 << 20 // from the start of one call to that of the next
	maxLine   = 1 << 10 // the rest of a line is dropped
	logMark   = "strait-log: "
)

// output is what a worker prints.
type output struct {
	bytes    atomic.Int64
	lastLine atomic.Pointer[string]
}

// readOutput logs the warnings of Python's logging. What is merely printed may be a secret, and is dropped.
func (w *worker) readOutput(r io.Reader) {
	lines := bufio.NewReaderSize(r, maxLine)
	for continued := false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if w.output.bytes.Add(int64(len(line))+1) > maxOutput {
			w.kill(failedf("it printed more than %v", config.Size(maxOutput)))
			return
		}
		if record, isLog := bytes.CutPrefix(line, []byte(logMark)); isLog && !continued {
			w.pool.parts().throttle.Warn("python_log", "Python logged a warning", zap.ByteString("text", record))
		} else if len(line) > 0 && !continued {
			w.output.lastLine.Store(new(string(line)))
		}
		continued = more
	}
}
