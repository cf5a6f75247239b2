package api

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"strait/internal/client"
)

// listenSocket binds in a private folder and then moves the socket into place, so that it is never open to others, and
// replaces one that a killed master left.
func listenSocket(path string) (net.Listener, error) {
	private, err := os.MkdirTemp(filepath.Dir(path), ".")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	fresh := filepath.Join(private, "s")
	l, err := client.AtSocket(fresh, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	if err = os.Chmod(fresh, 0o600); err == nil {
		err = os.Rename(fresh, path)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return &peerListener{UnixListener: l, path: path, open: map[int]int{}}, nil
}
