//go:build !linux

package localuser

import (
	"errors"
	"net/netip"
)

const canTellOwners = false

func socketOwner(_, _ netip.AddrPort) (int, error) { return 0, errors.ErrUnsupported }

// FileOwner returns the uid of a file's owner, on Linux.
func FileOwner(string) (int, error) { return 0, errors.ErrUnsupported }
