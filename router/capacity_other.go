//go:build !unix

package router

// streamCapacity is no limit, on a system that sets none on descriptors.
func streamCapacity(int) int { return 0 }
