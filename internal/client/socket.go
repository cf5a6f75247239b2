package client

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// maxSocketPath is the longest path that a socket address holds on every system.
const maxSocketPath = 103

// AtSocket calls use with an address for path. One that is too long goes through its open folder.
func AtSocket[T any](path string, use func(address string) (T, error)) (result T, err error) {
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
