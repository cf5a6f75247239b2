//go:build !unix

package main

import "os"

// Without SIGUSR2 there are no upgrades.
func notifyUpgrade(chan<- os.Signal) {}
