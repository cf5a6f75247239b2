package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sync/errgroup"

	"strait/internal/egress"
)

const (
	maxConnections = 256 // at each port
	maxNames       = 4096
)

// placeholders are the addresses that names have in a sandbox. RFC 2544 keeps them out of real networks.
var placeholders = netip.MustParsePrefix("198.18.0.0/15")

// A Network is a sandbox's only way out, and works for any client with no proxy setting. The master holds a name server
// and listeners inside the sandbox, where [Routes] lead to them. It answers an allowed name with a placeholder, learns
// from a connection's local address where it was meant to go, and dials that itself.
type Network struct {
	Egress egress.List
	Failed func(address string, err error) // is told of each name or connection that is refused, or fails

	mu    sync.Mutex
	names []string // by their placeholders' order
}

// Routes returns the networks that a sandbox must take to be its own.
func Routes(list egress.List) []string {
	routes := []string{placeholders.String()}
	for _, network := range list.Networks() {
		if !network.Addr().IsLoopback() {
			routes = append(routes, network.String())
		}
	}
	return routes
}

// ServeNames answers DNS queries until ctx ends, and closes conn.
func (n *Network) ServeNames(ctx context.Context, conn net.PacketConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	query := make([]byte, 1500)
	for {
		size, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if reply, err := n.answer(ctx, query[:size]); err == nil {
			_, _ = conn.WriteTo(reply, from) // the client asks again
		}
	}
}

func (n *Network) answer(ctx context.Context, query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, errHeader := parser.Start(query)
	question, errQuestion := parser.Question()
	if err := errors.Join(errHeader, errQuestion); err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{ID: header.ID, Response: true, RecursionAvailable: true}, Questions: []dnsmessage.Question{question},
	}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	if question.Type != dnsmessage.TypeA {
		return reply.Pack()
	}
	if !n.Egress.Reaches(ctx, name) {
		n.Failed(name, egress.ErrRefused)
		reply.RCode = dnsmessage.RCodeNameError
	} else if address, ok := n.placeholder(name); ok {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: address},
		}}
	} else {
		reply.RCode = dnsmessage.RCodeServerFailure
	}
	return reply.Pack()
}

func (n *Network) placeholder(name string) (address [4]byte, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.Index(n.names, name)
	if i < 0 {
		if i = len(n.names); i == maxNames {
			return address, false
		}
		n.names = append(n.names, name)
	}
	address = placeholders.Addr().As4()
	address[2], address[3] = byte((i+1)>>8), byte(i+1)
	return address, true
}

// destination returns the host and port that a connection was meant for.
func (n *Network) destination(local netip.AddrPort) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	address := local.Addr().Unmap()
	host := address.String()
	if placeholders.Contains(address) {
		bytes := address.As4()
		if i := int(bytes[2])<<8 + int(bytes[3]) - 1; i >= 0 && i < len(n.names) {
			host = n.names[i]
		}
	}
	return net.JoinHostPort(host, strconv.Itoa(int(local.Port())))
}

// Serve relays connections until ctx ends, and closes the listener.
func (n *Network) Serve(ctx context.Context, listener *net.TCPListener) {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var relays errgroup.Group
	relays.SetLimit(maxConnections)
	for {
		inside, err := listener.AcceptTCP()
		if err != nil {
			_ = relays.Wait() // none fails
			return
		}
		relays.Go(func() error {
			n.relay(ctx, inside)
			return nil
		})
	}
}

func (n *Network) relay(ctx context.Context, inside *net.TCPConn) {
	defer inside.Close()
	address := n.destination(inside.LocalAddr().(*net.TCPAddr).AddrPort())
	outside, err := n.Egress.DialContext(ctx, "tcp", address)
	if err != nil {
		n.Failed(address, err)
		reset(inside)
		return
	}
	defer outside.Close()
	defer context.AfterFunc(ctx, func() {
		inside.Close()
		outside.Close()
	})()
	var sending sync.WaitGroup
	sending.Go(func() { pass(outside.(*net.TCPConn), inside) })
	pass(inside, outside.(*net.TCPConn))
	sending.Wait()
}

func pass(to, from *net.TCPConn) {
	if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
		reset(to)
		reset(from)
	}
}

// reset ends a connection so that its peer cannot take a failure for the end of an answer.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // it may be closed already
	conn.Close()
}
