package api

import (
	"cmp"
	"net"

	"golang.org/x/sys/unix"
)

// knowsPeers says whether peerUID tells users apart.
const knowsPeers = true

// peerUID returns the user that made a connection, as the kernel saw it then.
func peerUID(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	var errGet error
	err = raw.Control(func(fd uintptr) {
		credentials, errGet = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := cmp.Or(err, errGet); err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}
