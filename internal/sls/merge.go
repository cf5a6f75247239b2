package sls

import "strait/internal/value"

// Smart and Overwrite are value's, until pillar.go names them there.
const (
	Smart     = value.Smart
	Overwrite = value.Overwrite
)

// Merge is value's, until pillar.go names it there.
var Merge = value.Merge
