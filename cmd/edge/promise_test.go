package main

import (
	"testing"

	"strait/internal/lab/promise"
	"strait/router"
)

func TestPromises(t *testing.T) {
	promise.Keep(t, promise.Commands(rootCommand()), promise.Keys[router.Config]())
}
