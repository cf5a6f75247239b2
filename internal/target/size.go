package target

import (
	"cmp"
	"fmt"
)

// A pattern compiles to a hundred times its size, where an id does not. So the patterns in one target have a limit.
const (
	defaultMaxPatterns = 1 << 20
	patternGrowth      = 128
	leastRegexp        = 64 // what the shortest regular expression counts as
)

// admit counts a pattern that is about to be compiled.
func (p *parser) admit(bytes int) error {
	limit := cmp.Or(p.maxPatterns, defaultMaxPatterns)
	if p.patterns += bytes; p.patterns > limit {
		return fmt.Errorf("the target has more than %d KiB of patterns; name the minions in a list", limit>>10)
	}
	return nil
}

// PatternSize returns about how many bytes the target's own patterns may come to hold.
func (t *Target) PatternSize() int { return t.patterns * patternGrowth }
