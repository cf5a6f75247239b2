//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/google/renameio/v2"
)

func notifyUpgrade(c chan<- os.Signal) { signal.Notify(c, syscall.SIGUSR2) }

func replaceFile(path string, data []byte, mode os.FileMode) error {
	return renameio.WriteFile(path, data, mode)
}
