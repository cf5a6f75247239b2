// Package stamp tells, without reading a file, that it cannot have changed.
//
//	before := stamp.Of(path) // and then read it
//	...
//	if before.Same(stamp.Of(path)) { // what was read still holds
//
// When in doubt it says that the file may have changed. It is always in doubt on
// systems other than Linux.
package stamp

import "time"

// A Stamp is the state of a file at one moment. It has the time of the last change
// to the inode, which no program can set, so a copy that keeps size and
// modification time does not pass for the original. The zero value is in doubt.
type Stamp struct {
	device, inode, size uint64
	changed             int64 // in Unix nanoseconds
}

// Same reports whether s and later are known to be of the same content.
func (s Stamp) Same(later Stamp) bool { return s != Stamp{} && s == later }

// A file system's clock moves in steps: of a few milliseconds on most, and of up
// to two seconds on those that keep no fraction.
const (
	fineStep   = 100 * time.Millisecond
	coarseStep = 3 * time.Second
)

// settled reports whether a write after now must get a later time than changed.
func settled(changed, now time.Time) bool {
	if changed.Nanosecond() == 0 {
		return now.Sub(changed) > coarseStep
	}
	return now.Sub(changed) > fineStep
}
