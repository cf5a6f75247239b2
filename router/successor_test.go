package router

import (
	"fmt"
	"io"
	"os"

	"go.uber.org/zap"
)

// successorEnv makes the test binary the new process of an upgrade. It names
// the configuration file.
const successorEnv = "ROUTER_TEST_SUCCESSOR"

// successor serves until its standard input closes.
func successor(path string) int {
	cfg, err := LoadConfig(path)
	var r *Router
	if err == nil {
		r, err = Resume(cfg, zap.NewNop(), func() error { return nil })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer r.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0
}
