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
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"golang.org/x/crypto/ssh/knownhosts"

	"strait/internal/egress"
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

// knownCauses have texts that quote nothing, and each comes with what to do about it.
var knownCauses = []struct {
	err    error
	advice string
}{
	{transport.ErrRepositoryNotFound, "check the URL, and that the remote's user may read it"},
	{transport.ErrAuthenticationRequired, "check the remote's user and password"},
	{transport.ErrAuthorizationFailed, "let the remote's user read the repository"},
	{transport.ErrEmptyRemoteRepository, "push a commit to it"},
	{egress.ErrRefused, "use a public address, or ask the host to list this one"},
	{ErrNoRoom, "make the repository smaller, or ask the host for more"},
	{errTooManyObjects, "make the repository smaller"},
	{errObjectTooLarge, "take it out of the history"},
	{errTooManyRefs, "delete some branches and tags"},
	{syscall.ECONNREFUSED, "check the URL's port, and that the server is up"},
	{syscall.ECONNRESET, checkFirewall},
	{syscall.EHOSTUNREACH, checkFirewall},
	{syscall.ENETUNREACH, checkFirewall},
	{context.DeadlineExceeded, checkFirewall},
}

const checkFirewall = "check that the server is up, and that its firewall lets the master in"

func safeCause(err error) string {
	if errors.Is(err, git.ErrRepositoryNotExists) { // a local one
		err = transport.ErrRepositoryNotFound
	}
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok { // which has no Unwrap
		err = unexpected.Err
	}
	for _, known := range knownCauses {
		if errors.Is(err, known.err) {
			return known.err.Error() + "; " + known.advice
		}
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name cannot be resolved; check the URL"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted; renew it, or give the remote ca_certs"
	}
	if _, ok := errors.AsType[*knownhosts.KeyError](err); ok {
		return "its SSH host key is not the one in the remote's known_hosts"
	}
	if answer, ok := errors.AsType[*githttp.Err](err); ok {
		return fmt.Sprintf("the server answered with the status %d", answer.StatusCode())
	}
	if strings.Contains(err.Error(), "ssh: unable to authenticate") { // which has no type
		return "the server refused the remote's SSH key; add its public half there"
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
