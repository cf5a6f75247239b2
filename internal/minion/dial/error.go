package dial

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"unicode"
)

// A Hop is one step on the way to a master.
type Hop string

// The hops.
const (
	HopDNS    Hop = "DNS"
	HopTCP    Hop = "TCP"
	HopProxy  Hop = "proxy"
	HopTunnel Hop = "tunnel"
	HopTLS    Hop = "TLS"
)

// An Error is a dial that failed. Its text is one line, and holds no password.
type Error struct {
	Hop    Hop
	Peer   string
	Err    error
	Advice string // what to do about it; may be empty
}

func (e *Error) Error() string {
	text := string(e.Hop) + " " + e.Cause()
	if e.Advice != "" {
		text += "; " + e.Advice
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// Cause says who failed and how, without the hop or the advice.
func (e *Error) Cause() string {
	// Peers choose some of these words, such as the names in a certificate.
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, e.Peer+": "+brief(e.Err))
}

// brief strips from a network error the addresses that an Error already names.
func brief(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "timed out"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed without an answer"
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err.Error()
	}
	return err.Error()
}
