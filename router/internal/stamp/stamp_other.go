//go:build !linux

package stamp

// Of returns a stamp that is in doubt.
func Of(string) Stamp { return Stamp{} }

// A Batch stamps many files.
type Batch struct{}

// Of returns a stamp that is in doubt.
func (*Batch) Of(string) Stamp { return Stamp{} }

// Close does nothing.
func (*Batch) Close() {}
