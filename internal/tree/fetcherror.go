package tree

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// A fetchError is a failed fetch of a remote.
type fetchError struct {
	text string // without credentials
	safe string // without the host's paths either
}

func (e *fetchError) Error() string { return e.text }

func (e *endpoint) fetchFailed(err error) error {
	remote := "a git remote"
	if address, errURL := transport.NewEndpoint(e.url); errURL == nil && address.Protocol != "file" {
		remote = "git remote " + e.url
	}
	return &fetchError{fmt.Sprintf("git remote %s: %s", e.url, e.scrub(err)), remote + ": " + safeCause(err)}
}

const seeTheLog = "the master's log says why"

func safeCause(err error) string {
	if errors.Is(err, git.ErrRepositoryNotExists) { // a local one
		err = transport.ErrRepositoryNotFound
	}
	for _, known := range []error{
		transport.ErrRepositoryNotFound, transport.ErrAuthenticationRequired, transport.ErrAuthorizationFailed,
		transport.ErrEmptyRemoteRepository, syscall.ECONNREFUSED, context.DeadlineExceeded,
	} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name cannot be resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted"
	}
	return "the fetch failed; " + seeTheLog
}

// IsFetchError reports whether a failed fetch of a git remote is a cause of err.
func IsFetchError(err error) bool {
	_, found := errors.AsType[*fetchError](err)
	return found
}

// SafeText describes an error of [Git.Update], or several that are joined, with no credentials and no path of this host's.
func SafeText(err error) string {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var texts []string
		for _, err := range joined.Unwrap() {
			texts = append(texts, SafeText(err))
		}
		return strings.Join(slices.Compact(texts), "\n")
	}
	if failed, ok := errors.AsType[*fetchError](err); ok {
		return failed.safe
	}
	return "what a git remote holds cannot be served; " + seeTheLog
}
