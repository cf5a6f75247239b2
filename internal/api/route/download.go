package route

import (
	"bufio"
	"io"
	"net/http"
)

// DownloadType is that of a [Download].
const DownloadType = "application/octet-stream"

// A Download is a result of bytes. A failure is an ordinary refusal until the first of them have been sent.
type Download func(io.Writer) error

// download cuts the connection after a later failure, so that the body cannot pass for whole.
func (r *Request) download(write Download) {
	r.Writer.Header().Set("Content-Type", DownloadType)
	sent := &startedWriter{Writer: replyWriter{r}}
	out := bufio.NewWriterSize(sent, 64<<10)
	err := write(out)
	if err == nil {
		err = out.Flush()
	}
	if err != nil && sent.started {
		_ = r.explain(err) // which logs a fault of the master's
		panic(http.ErrAbortHandler)
	} else if err != nil {
		r.Fail(err)
	}
}

type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(p []byte) (int, error) {
	w.started = true
	return w.Writer.Write(p)
}
