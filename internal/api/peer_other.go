//go:build !linux

package api

import (
	"net"
	"os"
)

// knowsPeers says whether peerUID tells users apart. Here it does not, so the socket stays its owner's alone.
const knowsPeers = false

func peerUID(*net.UnixConn) (int, error) { return os.Geteuid(), nil }
