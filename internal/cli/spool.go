package cli

import (
	"errors"
	"fmt"
	"os"

	"strait/internal/value"
	"strait/internal/wire"
)

// A spool keeps the parts of a large result in a temporary file until they are printed. The file has no name once it is
// open, so nothing is left behind however the command ends. The zero spool is empty, and has no file.
type spool struct {
	held wire.Holder
	file *os.File
	size int64
}

// keep returns v while the result is small, and after that what stands for it.
func (s *spool) keep(v any) (any, error) {
	if s.held.Fits(v) {
		return v, nil
	}
	return s.put(wire.Marshal(v))
}

func (s *spool) put(packed []byte) (value.Deferred, error) {
	if err := s.append(packed); err != nil {
		return nil, fmt.Errorf("a result this large needs a temporary file; TMPDIR says where: %w", err)
	}
	start, size := s.size, len(packed)
	s.size += int64(size)
	return func() (any, error) {
		stored := make([]byte, size)
		if _, err := s.file.ReadAt(stored, start); err != nil {
			return nil, err
		}
		return wire.Unmarshal(stored)
	}, nil
}

func (s *spool) append(packed []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "strait-returns-"); err != nil {
			return err
		}
		err = os.Remove(s.file.Name())
	}
	_, errWrite := s.file.Write(packed)
	return errors.Join(err, errWrite)
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
	}
}
