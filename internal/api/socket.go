package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// maxSocketPath is the longest path that a socket address holds on every system.
const maxSocketPath = 103

// overSocket is the key of a context value that only requests on the operator's socket have.
type overSocket struct{}

// listenSocket binds in a private folder and then moves the socket into place, so that it is never open to others, and
// replaces one that a killed master left.
func listenSocket(path string) (net.Listener, error) {
	private, err := os.MkdirTemp(filepath.Dir(path), ".")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	fresh := filepath.Join(private, "s")
	l, err := atSocket(fresh, func(address string) (*net.UnixListener, error) {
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
	return movedSocket{l, path}, nil
}

type movedSocket struct {
	net.Listener
	path string
}

func (m movedSocket) Close() error { return errors.Join(os.Remove(m.path), m.Listener.Close()) }

func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	return atSocket(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// atSocket calls use with an address for path. One that is too long goes through its open folder.
func atSocket[T any](path string, use func(address string) (T, error)) (result T, err error) {
	if len(path) <= maxSocketPath || runtime.GOOS != "linux" {
		return use(path)
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return result, err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path)))
}
