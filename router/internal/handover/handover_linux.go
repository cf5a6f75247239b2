// Package handover sends values, and any number of descriptors with them, from
// one process to another.
//
//	conn, theirs, err := handover.Pair() // theirs goes in exec.Cmd.ExtraFiles
//	err = conn.Send(state, sockets)
//
// Values travel as gob, so the two programs may differ by added fields. What is
// said, and in which order, is the caller's business.
package handover

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A message is size(8) descriptors(8), then the value, then one byte for each
// batch of descriptors to ride on.
const (
	headerSize = 16
	batchSize  = 253 // SCM_MAX_FD
)

// A Conn is one end of the line between the two processes.
type Conn struct{ *net.UnixConn }

// Pair returns a Conn, and the file that the other process gives to [Open].
func Pair() (Conn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Conn{}, nil, os.NewSyscallError("socketpair", err)
	}
	conn, err := Open(os.NewFile(uintptr(fds[0]), "handover"))
	if err != nil {
		Close(fds[1:])
		return Conn{}, nil, err
	}
	return conn, os.NewFile(uintptr(fds[1]), "handover"), nil
}

// Open makes a Conn of file, which it closes.
func Open(file *os.File) (Conn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return Conn{}, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return Conn{}, errors.Join(errors.New("not a Unix socket"), conn.Close())
	}
	return Conn{local}, nil
}

// Send sends value, and copies of fds.
func (c Conn) Send(value any, fds []int) error {
	message := bytes.NewBuffer(make([]byte, headerSize))
	if err := gob.NewEncoder(message).Encode(value); err != nil {
		return err
	}
	b := message.Bytes()
	binary.BigEndian.PutUint64(b, uint64(len(b)-headerSize))
	binary.BigEndian.PutUint64(b[8:], uint64(len(fds)))
	if _, err := c.Write(b); err != nil {
		return err
	}
	for batch := range slices.Chunk(fds, batchSize) {
		if _, _, err := c.WriteMsgUnix([]byte{0}, unix.UnixRights(batch...), nil); err != nil {
			return err
		}
	}
	return nil
}

// Receive reads one message into value. The descriptors are the caller's to close.
func (c Conn) Receive(value any) ([]int, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint64(header[:]))
	if _, err := io.ReadFull(c, body); err != nil {
		return nil, err
	}
	if err := gob.NewDecoder(bytes.NewReader(body)).Decode(value); err != nil {
		return nil, err
	}
	var fds []int
	for want := int(binary.BigEndian.Uint64(header[8:])); len(fds) < want; {
		batch, err := c.receiveBatch()
		if fds = append(fds, batch...); err != nil {
			Close(fds)
			return nil, fmt.Errorf("after %d of %d descriptors: %w", len(fds), want, err)
		}
	}
	return fds, nil
}

func (c Conn) receiveBatch() ([]int, error) {
	control := make([]byte, unix.CmsgSpace(4*batchSize))
	_, n, flags, _, err := c.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if flags&unix.MSG_CTRUNC != 0 || len(fds) == 0 {
		return fds, errors.New("no room for more; raise the limit on open files")
	}
	return fds, nil
}

// Reserve makes room in this process for n descriptors. Linux waits some
// milliseconds each time that it doubles the table, and that is better spent
// before the sender has stopped its work.
func (c Conn) Reserve(n int) {
	raw, err := c.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		if high, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, n); err == nil {
			Close([]int{high})
		}
	})
}

// Close closes descriptors.
func Close(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
