package tree

import "time"

// QuietTime is how long a tree that minions depend on must be unchanged before it is served.
const QuietTime = 500 * time.Millisecond

// Options say how a source guards against serving a tree that is not whole.
type Options struct {
	// Memory records what has had content. If it is nil, the source remembers for itself until it is dropped.
	Memory Memory
	// Top names a file that a root may not lose, as a pillar may not lose its top file.
	Top string
	// ForStates is for a tree whose files go to minions, which fail by themselves when they lack one. The loss of Top is
	// then a fault that fails no request, and a symlink to a device or to nothing is listed as a link, wherever it points.
	ForStates bool

	// Copies limit the disk that git remotes take. It may be nil.
	Copies *Copies

	// The rest are for folders on disk.

	// Quiet is how long a tree must be unchanged before it is served. Zero waits only for a file's own write.
	Quiet time.Duration
	// LinkRoots are the folders, besides the roots, that a symlink may lead into.
	LinkRoots []string
	// Ignore reports the paths that are never served, so that they neither delay nor fail the tree. It may be nil.
	Ignore func(path string) bool
	// MayBeMissing takes a root that does not exist, and never had content, for an empty one.
	MayBeMissing bool
}

// A Follower is a Source or a Git.
type Follower interface {
	Current() (*Snapshot, error)
	Fault() error
	Close()
}

// A Memory records, by name, the roots and git environments that have had content. It outlives the process.
type Memory interface {
	Names() ([]string, error)
	Add(names ...string) error
}
