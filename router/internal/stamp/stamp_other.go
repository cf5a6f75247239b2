//go:build !linux

package stamp

// Of returns a stamp that is in doubt.
func Of(string) Stamp { return Stamp{} }
