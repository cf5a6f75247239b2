package store

import (
	"context"
	"net"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
)

// sockets tracks a node's connections to PostgreSQL, so that all of them can be closed at once, idle or in use.
type sockets struct {
	open sync.Map // of *socket
}

type socket struct {
	net.Conn
	owner *sockets
}

func (s *sockets) track(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		tracked := &socket{conn, s}
		s.open.Store(tracked, nil)
		return tracked, nil
	}
}

func (s *sockets) closeAll() {
	for conn := range s.open.Range {
		_ = conn.(*socket).Close() // its user may have closed it just now
	}
}

func (c *socket) Close() error {
	c.owner.open.Delete(c)
	return c.Conn.Close()
}
