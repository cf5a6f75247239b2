package client

import "time"

// TreeStatus says what a tenant serves, as the node that answers has it.
type TreeStatus struct {
	Sources []Source `json:"sources"`
	// Nodes is empty unless the master has several.
	Nodes []NodeTrees `json:"nodes,omitempty"`
}

// A Source is a push, a git remote, some folders, or the file of the policy.
type Source struct {
	Part string `json:"part" enum:"all files pillar policy" doc:"A push gives all three."`
	Kind string `json:"kind" enum:"push git folder file"`
	Name string `json:"name" doc:"It has no credentials and, but for an operator, no path of the host's."`

	Serving bool      `json:"serving" doc:"A source that fails may still serve its last good version."`
	Commits []Commit  `json:"commits,omitempty" doc:"Of a git remote's first 100 environments, base first."`
	Since   time.Time `json:"since,omitzero" doc:"When what is served last changed."`
	Fetched time.Time `json:"fetched,omitzero" doc:"The last fetch that succeeded since the node started."`

	Failing     bool      `json:"failing"`
	LastError   string    `json:"last_error,omitempty" doc:"It stays after the source has recovered."`
	LastErrorAt time.Time `json:"last_error_at,omitzero" doc:"When that error was first met."`
}

// A Commit is what a git remote serves as one environment.
type Commit struct {
	Env  string `json:"env"`
	Hash string `json:"hash"`
}

// NodeTrees says whether a node serves what the others do, as of its last report.
type NodeTrees struct {
	Name     string   `json:"name" doc:"A tenant's user gets a number in its place."`
	Answered bool     `json:"answered,omitempty" doc:"The sources are as this node has them."`
	Idle     bool     `json:"idle,omitempty" doc:"It has not used the tenant's trees lately, and reads them when it next does."`
	Differs  []string `json:"differs,omitempty" doc:"Those of files, pillar and policy in which it is not with most nodes."`
}

// An EmptySource is a root, or an environment of a git remote, whose loss is meant.
type EmptySource struct {
	Name string `json:"name" doc:"As its last error gives it."`
}
