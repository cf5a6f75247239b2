//go:build !unix

package main

import "os"

// Without SIGUSR2 there are no upgrades, and so no file changes hands.

func notifyUpgrade(chan<- os.Signal) {}

func replaceFile(path string, data []byte, mode os.FileMode) error {
	return os.WriteFile(path, data, mode)
}
