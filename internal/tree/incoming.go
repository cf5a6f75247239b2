package tree

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// go-git indexes a pack in memory, where a few bytes of a delta can stand for gigabytes. These bound the packs of a confined remote.
const (
	maxPackObjects = 2_000_000
	maxObjectSize  = 128 << 20
)

var (
	errTooManyObjects = errors.New("it has more than 2,000,000 objects")
	errObjectTooLarge = errors.New("it has, or once had, a file of more than 128 MiB")
)

func isTooLarge(err error) bool {
	return errors.Is(err, ErrNoRoom) || errors.Is(err, errTooManyObjects) || errors.Is(err, errObjectTooLarge)
}

// An intake is what the pack of one fetch is held to.
type intake struct {
	room    allowance
	inspect string // if set, the folder in which the pack waits until it has been looked over
	bytes   atomic.Int64
}

// PackfileWriter is where go-git puts what it receives.
func (s fetchStore) PackfileWriter() (io.WriteCloser, error) {
	if s.intake.inspect == "" {
		w, err := s.Storage.PackfileWriter()
		return countedPack{w, s.intake}, err
	}
	if err := os.MkdirAll(s.intake.inspect, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.intake.inspect, "tmp_") // which dropUnfinishedPacks removes
	return countedPack{waitingPack{file, s}, s.intake}, err
}

type countedPack struct {
	io.WriteCloser
	intake *intake
}

func (p countedPack) Write(data []byte) (int, error) {
	if err := p.intake.room.take(int64(len(data))); err != nil {
		return 0, err
	}
	p.intake.bytes.Add(int64(len(data)))
	return p.WriteCloser.Write(data)
}

// A waitingPack goes to the store when it is closed, if it is within the bounds.
type waitingPack struct {
	*os.File
	store fetchStore
}

func (p waitingPack) Close() error {
	defer p.File.Close()
	size := p.store.intake.bytes.Load()
	if size == 0 {
		return nil
	}
	if err := checkPack(io.NewSectionReader(p.File, 0, size)); err != nil {
		return err
	}
	return packfile.WritePackfileToObjectStorage(p.store.Storage, io.NewSectionReader(p.File, 0, size))
}

func checkPack(pack io.Reader) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	} else if count > maxPackObjects {
		return errTooManyObjects
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		} else if header.Length > maxObjectSize {
			return errObjectTooLarge
		}
		var start deltaStart
		if _, _, err := scanner.NextObject(&start); err != nil {
			return err
		}
		if header.Type.IsDelta() && !start.fits() {
			return errObjectTooLarge
		}
	}
	return nil
}

// A deltaStart keeps the first bytes that are written to it: the sizes of a delta's base and of its result.
type deltaStart []byte

func (d *deltaStart) Write(data []byte) (int, error) {
	*d = append(*d, data[:min(len(data), 2*binary.MaxVarintLen64-len(*d))]...)
	return len(data), nil
}

func (d deltaStart) fits() bool {
	_, skip := binary.Uvarint(d)
	size, read := binary.Uvarint(d[max(skip, 0):])
	return skip > 0 && read > 0 && size <= maxObjectSize
}
