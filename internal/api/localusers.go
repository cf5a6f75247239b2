package api

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"strait/internal/api/route"
	"strait/internal/ops"
)

// These keep the machine's other users from taking the descriptors that the socket's owner and minions need.
const (
	maxConnectionsOfLocalUser  = 128
	maxConnectionsOfLocalUsers = 1024
)

// A peerListener learns who makes each connection to the socket.
type peerListener struct {
	*net.UnixListener
	path string

	mu    sync.Mutex
	open  map[int]int // by uid, but for the owner's
	total int
}

func (l *peerListener) Close() error { return errors.Join(os.Remove(l.path), l.UnixListener.Close()) }

// Accept hangs up on a peer that is unknown, or over a limit.
func (l *peerListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		uid, err := peerUID(conn)
		switch {
		case err != nil:
		case uid == 0 || uid == os.Geteuid():
			return peerConn{conn, route.Peer{UID: uid, Owner: true}, func() {}}, nil
		case l.count(uid, 1):
			return peerConn{conn, route.Peer{UID: uid}, sync.OnceFunc(func() { l.count(uid, -1) })}, nil
		}
		_ = conn.Close() // nothing has been written
	}
}

// count changes the number of a user's connections, unless that would pass a limit.
func (l *peerListener) count(uid, change int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[uid]+change > maxConnectionsOfLocalUser || l.total+change > maxConnectionsOfLocalUsers {
		return false
	}
	l.open[uid] += change
	l.total += change
	if l.open[uid] == 0 {
		delete(l.open, uid)
	}
	return true
}

type peerConn struct {
	*net.UnixConn
	peer    route.Peer
	release func()
}

func (c peerConn) Close() error {
	c.release()
	return c.UnixConn.Close()
}

func withPeer(ctx context.Context, conn net.Conn) context.Context {
	return route.OverSocket(ctx, conn.(peerConn).peer)
}

// shareSocket lets the machine's other users reach the socket for as long as a tenant has a publisher_acl. It sets the
// modes before it returns, and again after each change of the tenants. No right rests on them: each request is checked.
func (s *Server) shareSocket(operations *ops.Service) {
	var unshare func() error // nil while the socket is private
	set := func(shared bool) {
		var err error
		if shared && unshare == nil {
			unshare, err = share(s.options.Socket)
		} else if !shared && unshare != nil {
			err, unshare = unshare(), nil
		}
		if err != nil {
			s.log.Error("cannot set who may open the operator's socket, for publisher_acl", zap.Error(err))
		}
	}
	wanted, changed := operations.AdmitsLocalUsers()
	set(wanted)
	s.tasks.Go(func() {
		for {
			select {
			case <-changed:
				wanted, changed = operations.AdmitsLocalUsers()
				set(wanted)
			case <-s.ctx.Done():
				set(false)
				return
			}
		}
	})
}

// share opens a socket to every user, who must be able to pass through its folder, but not to list it. What else is in
// the folder is first closed to those whom the folder had kept out.
func share(socket string) (undo func() error, err error) {
	if !knowsPeers {
		return nil, errors.New("it needs Linux")
	}
	folder := filepath.Dir(socket)
	info, err := os.Stat(folder)
	if err != nil {
		return nil, err
	}
	const pass = 0o011
	keptOut := (pass &^ info.Mode().Perm()) * 0o7 // all three bits of the group or of others, if they lack that one
	if err := closeEntries(folder, keptOut); err != nil {
		return nil, err
	}
	undo = func() error { return errors.Join(os.Chmod(folder, info.Mode()), ignoreGone(os.Chmod(socket, 0o600))) }
	return undo, errors.Join(os.Chmod(folder, info.Mode()|pass), os.Chmod(socket, 0o666))
}

// closeEntries takes some permissions from each file and folder in a folder.
func closeEntries(folder string, permissions fs.FileMode) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		info, errEntry := entry.Info()
		if errEntry == nil && info.Mode()&permissions != 0 && info.Mode()&fs.ModeSymlink == 0 {
			errEntry = os.Chmod(filepath.Join(folder, entry.Name()), info.Mode()&^permissions)
		}
		err = errors.Join(err, ignoreGone(errEntry))
	}
	return err
}

func ignoreGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
