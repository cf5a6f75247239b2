package main

import (
	"testing"

	"strait/internal/lab/promise"
)

func TestPromises(t *testing.T) { promise.Keep(t, promise.Commands(rootCommand())) }
