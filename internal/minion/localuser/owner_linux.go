package localuser

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

const canTellOwners = true

// These are the structures of sock_diag(7).
type (
	socketID struct {
		SourcePort, DestinationPort [2]byte // big-endian
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      uint64
	}
	diagRequest struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              socketID
	}
	diagReply struct {
		Family, State, Timer, Retransmits          uint8
		ID                                         socketID
		Expires, ReadQueue, WriteQueue, UID, Inode uint32
	}
)

const (
	anyState  = 1<<32 - 1
	anyCookie = 1<<64 - 1
)

// socketOwner returns the uid that made the TCP socket which is connected from one address to another. It costs one
// lookup in the kernel's table, however many sockets there are.
func socketOwner(from, to netip.AddrPort) (int, error) {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: anyState, ID: socketID{Cookie: anyCookie}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if from.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	if zone := from.Addr().Zone(); zone != "" {
		link, err := net.InterfaceByName(zone)
		if err != nil {
			return 0, err
		}
		request.ID.Interface = uint32(link.Index)
	}
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], from.Port())
	binary.BigEndian.PutUint16(request.ID.DestinationPort[:], to.Port())
	copy(request.ID.Source[:], from.Addr().AsSlice())
	copy(request.ID.Destination[:], to.Addr().AsSlice())

	reply, err := askKernel(request)
	switch {
	case errors.Is(err, unix.ENOENT):
		return 0, errNoSocket
	case err != nil:
		return 0, os.NewSyscallError("sock_diag", err)
	case reply.State == unix.BPF_TCP_LISTEN: // without an exact match, the kernel gives a listener on that port
		return 0, errNoSocket
	case reply.Inode == 0: // a socket that its process has closed is listed as root's
		return 0, net.ErrClosed
	}
	return int(reply.UID), nil
}

func askKernel(request diagRequest) (reply diagReply, err error) {
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return reply, err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, err
	}
	defer unix.Close(fd)
	if err := unix.Sendto(fd, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return reply, err
	}
	// The kernel has answered by now. Only a process with CAP_NET_ADMIN could have written to this socket too.
	answer := make([]byte, 512)
	n, _, err := unix.Recvfrom(fd, answer, unix.MSG_DONTWAIT)
	if err != nil {
		return reply, err
	}
	body := answer[unix.SizeofNlMsghdr:max(n, unix.SizeofNlMsghdr+4)]
	if kind := binary.NativeEndian.Uint16(answer[4:]); kind == unix.NLMSG_ERROR {
		return reply, unix.Errno(-int32(binary.NativeEndian.Uint32(body)))
	}
	_, err = binary.Decode(body, binary.NativeEndian, &reply)
	return reply, err
}

// FileOwner returns the uid of a file's owner, on Linux.
func FileOwner(path string) (int, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return int(stat.Uid), err
}
