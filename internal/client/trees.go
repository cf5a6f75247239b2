package client

import "time"

// A Manifest names all of a pushed tree.
type Manifest struct {
	Layout Layout `json:"layout"`
	// Lists are the hashes of blobs. Each is a JSON array of TreeEntry, and all the entries are in the order of their paths.
	Lists []string `json:"lists"`
}

// A Layout says what the paths of a pushed tree are for.
type Layout struct {
	FileRoots   []Environment `json:"file_roots,omitempty"`
	PillarRoots []Environment `json:"pillar_roots,omitempty"`
	LinkRoots   []string      `json:"link_roots,omitempty"`
	Policy      string        `json:"policy,omitempty"`
}

// An Environment has roots, the first on top.
type Environment struct {
	Name  string   `json:"name"`
	Roots []string `json:"roots"`
}

// A TreeEntry is a file, a symlink or an empty folder of a pushed tree.
type TreeEntry struct {
	Path       string   `json:"path"`
	Size       int64    `json:"size,omitempty"`
	Executable bool     `json:"executable,omitempty"`
	Blobs      []string `json:"blobs,omitempty"` // the SHA-256 of each MiB, in hex
	Link       string   `json:"link,omitempty"`
	Folder     bool     `json:"folder,omitempty"`
}

// MissingBlobs are the hashes of what the master lacks of a Manifest: of its lists, or else of its files.
type MissingBlobs struct {
	Missing []string `json:"missing"`
}

// Blobs are content for the master to keep.
type Blobs struct {
	Blobs [][]byte `json:"blobs"`
}

// A PushRequest asks to serve a tree whose blobs the master has.
type PushRequest struct {
	Manifest Manifest `json:"manifest"`
	Message  string   `json:"message,omitempty"`
	Force    bool     `json:"force,omitempty"`   // serve it in spite of its problems
	DryRun   bool     `json:"dry_run,omitempty"` // only check it, and tell what it would change
	Causes   bool     `json:"causes,omitempty"`  // give the failures' own words, which may quote pillar values; needs @pillar
}

// A PushResult says what became of a PushRequest.
type PushResult struct {
	Push      Push `json:"push"`      // with no number, unless it is served
	Served    bool `json:"served"`    // false after a dry run, and for a push with problems that was not forced
	Unchanged bool `json:"unchanged"` // the tree was the one being served, and got no new number
	// Problems are what the tree would newly break or lose.
	Problems []string `json:"problems"`
	// Preview is what the check found. It is nil only for a tree that was forced without one.
	Preview *Preview `json:"preview,omitempty"`
}

// A Push is one version of a tenant's states, pillar and policy.
type Push struct {
	Number   int64     `json:"number"`
	Created  time.Time `json:"created"`
	Actor    string    `json:"actor"`
	Message  string    `json:"message"`
	Files    int       `json:"files"`
	Bytes    int64     `json:"bytes"`
	Forced   bool      `json:"forced"`   // in spite of problems
	Replaced int64     `json:"replaced"` // the push that was served before it, or 0

	Served   bool      `json:"served"`
	ServedAt time.Time `json:"served_at,omitzero"`
	ServedBy string    `json:"served_by,omitempty"`
}

// A RollbackRequest asks to serve an earlier push.
type RollbackRequest struct {
	// Number is by default that of the push which the one being served replaced. 0 is the tenant's folders and git remotes.
	Number *int64 `json:"number,omitempty"`
	Force  bool   `json:"force,omitempty"` // even if it has no policy, and what is served has one
}

// Pruned says how much content was deleted with the pushes that are not being served.
type Pruned struct {
	Bytes int64 `json:"bytes"`
}
