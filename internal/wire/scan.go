package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// The sizes that a frame may reach unless Limits says otherwise.
const (
	DefaultClear = 64 << 10
	DefaultBoxed = 64 << 20
)

// A frame may hold one value for each valueShare bytes of Limits.Clear, or else leastValues. It is unpacked before
// anyone is proven, and a value of one byte can take a hundred of memory.
const valueShare, leastValues = 32, 1024

// ErrTooLarge is wrapped by the error for a frame over its limit.
var ErrTooLarge = errors.New("frame too large")

// Limits bounds the frames of one connection. The zero value has the default sizes.
type Limits struct {
	// Clear bounds a frame apart from its box, and all of a frame that has none.
	Clear int
	// Boxed bounds the box.
	Boxed int
	// Admit, if set, is asked before a box of more than half of Clear is read, and may wait or refuse. It is shown the
	// start of the box, which is enough for a [Probe].
	Admit func(size int, start []byte) error
}

func (l Limits) withDefaults() Limits {
	l.Clear, l.Boxed = cmp.Or(l.Clear, DefaultClear), cmp.Or(l.Boxed, DefaultBoxed)
	return l
}

// clearMark is how an envelope says that it has no box.
var clearMark = []byte("\xa3enc\xa5clear")

// scan reads the bytes of one msgpack value. Nothing says how long it is, so it follows the headers, and checks each
// length against the limits before it reads on. Only one string, the box, may go beyond l.Clear.
func scan(r *bufio.Reader, l Limits) ([]byte, error) {
	frame := make([]byte, 0, min(r.Buffered(), l.Clear))
	room, boxed := uint64(l.Clear), false
	values, mostValues := uint64(1), max(leastValues, room/valueShare)
	for due := uint64(1); due > 0; due-- {
		header, err := readHeader(r)
		if err != nil {
			return nil, cutShort(err, len(frame) > 0)
		}
		length, children := measure(header)
		frame = append(frame, header...)
		due += children

		cost, isBox := uint64(len(header))+length, false
		if length > uint64(l.Clear)/2 && !boxed && !isExtension(header[0]) && !bytes.Contains(frame, clearMark) {
			if length > uint64(l.Boxed) {
				return nil, fmt.Errorf("%w: a box of %d bytes, and the limit is %d", ErrTooLarge, length, l.Boxed)
			}
			cost, boxed, isBox = cost-length, true, true
		}
		if cost+due-1 > room { // each value that is still due takes a byte at least
			return nil, fmt.Errorf("%w: more than %d bytes in the clear", ErrTooLarge, l.Clear)
		}
		if values += children + hiddenValues(header, length); values > mostValues {
			return nil, fmt.Errorf("%w: more than %d values in the clear", ErrTooLarge, mostValues)
		}
		room -= cost
		if isBox {
			if err := l.admit(r, int(length)); err != nil {
				return nil, err
			}
		}
		if frame, err = readOn(r, frame, int(length), l); err != nil {
			return nil, err
		}
	}
	return frame, nil
}

func (l Limits) admit(r *bufio.Reader, size int) error {
	if l.Admit == nil {
		return nil
	}
	start, err := r.Peek(min(size, minBox))
	if err != nil {
		return cutShort(err, true)
	}
	return l.Admit(size, start)
}

// readHeader returns the next value's header, which is good until the next read.
func readHeader(r *bufio.Reader) ([]byte, error) {
	lead, err := r.Peek(1)
	if err != nil {
		return nil, err
	}
	header, err := r.Peek(headerSize(lead[0]))
	if err != nil {
		return nil, cutShort(err, true)
	}
	_, err = r.Discard(len(header))
	return header, err
}

// readOn appends n bytes from r to frame, taking memory as they arrive: at most eight times as much.
func readOn(r io.Reader, frame []byte, n int, l Limits) ([]byte, error) {
	const tail = 512 // for the fields that follow a box, so that they cause no copy
	for n > 0 {
		step := n
		for step > max(7*len(frame), l.Clear, 8) { // counting back from the end leaves the least to copy
			step /= 8
		}
		if len(frame)+step > cap(frame) {
			frame = append(make([]byte, 0, len(frame)+step+max(tail, min(len(frame), l.Clear))), frame...)
		}
		if _, err := io.ReadFull(r, frame[len(frame):len(frame)+step]); err != nil {
			return nil, cutShort(err, true)
		}
		frame, n = frame[:len(frame)+step], n-step
	}
	return frame, nil
}

// cutShort keeps io.EOF for a connection that ends between frames.
func cutShort(err error, begun bool) error {
	if begun && errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// headerSize returns the size of the header that starts with lead. A number is all header.
func headerSize(lead byte) int {
	switch lead {
	case 0xc4, 0xcc, 0xd0, 0xd4, 0xd5, 0xd6, 0xd7, 0xd8, 0xd9:
		return 2
	case 0xc5, 0xc7, 0xcd, 0xd1, 0xda, 0xdc, 0xde:
		return 3
	case 0xc8:
		return 4
	case 0xc6, 0xca, 0xce, 0xd2, 0xdb, 0xdd, 0xdf:
		return 5
	case 0xc9:
		return 6
	case 0xcb, 0xcf, 0xd3:
		return 9
	}
	return 1
}

// measure returns how many bytes follow a header, and how many values.
func measure(header []byte) (length, children uint64) {
	switch lead := header[0]; {
	case lead&0xf0 == 0x80: // fixmap
		return 0, 2 * uint64(lead&0x0f)
	case lead&0xf0 == 0x90: // fixarray
		return 0, uint64(lead & 0x0f)
	case lead&0xe0 == 0xa0: // fixstr
		return uint64(lead & 0x1f), 0
	case 0xc4 <= lead && lead <= 0xc6, 0xd9 <= lead && lead <= 0xdb: // bin, str
		return bigEndian(header[1:]), 0
	case 0xc7 <= lead && lead <= 0xc9: // ext: the length, then the type
		return bigEndian(header[1 : len(header)-1]), 0
	case 0xd4 <= lead && lead <= 0xd8: // fixext
		return 1 << (lead - 0xd4), 0
	case lead == 0xdc, lead == 0xdd: // array
		return 0, bigEndian(header[1:])
	case lead == 0xde, lead == 0xdf: // map
		return 0, 2 * bigEndian(header[1:])
	}
	return 0, 0
}

func bigEndian(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}
