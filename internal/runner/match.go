package runner

import (
	"strait/internal/fleet"
	"strait/internal/value"
)

// matchCompound is how a CA minion checks a signing policy of x509_v2. A pillar's values match only whole, and any doubt is
// a no.
func matchCompound(c call) (any, error) {
	id := value.Str(c.args.Get("minion_id"))
	matched, err := c.Matches(fleet.Selector{Target: c.args.Get("expr"), Kind: "compound_pillar_exact"}, id)
	if !matched {
		return value.MapOf("res", false), err
	}
	return value.MapOf("res", id), nil
}
