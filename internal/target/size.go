package target

import (
	"cmp"
	"fmt"

	"strait/internal/pyre"
)

// A pattern compiles to a hundred times its size, where an id does not. So the patterns in one target have a limit.
const (
	defaultMaxPatterns = 1 << 20
	patternGrowth      = 128
	leastRegexp        = 64  // what the shortest regular expression counts as
	wordSize           = 128 // of a compound target
)

// admit counts a pattern that is about to be compiled.
func (p *parser) admit(bytes int) error {
	limit := cmp.Or(p.maxPatterns, defaultMaxPatterns)
	if p.patterns += bytes; p.patterns > limit {
		return fmt.Errorf("the target has more than %d KiB of patterns; name the minions in a list", limit>>10)
	}
	return nil
}

func (p *parser) admitGlob(pattern string) error { return p.admit(len(pattern)) }

func (p *parser) admitRegexp(pattern string) error {
	if err := p.admit(max(len(pattern), leastRegexp)); err != nil {
		return err
	}
	return p.admit(pyre.Surcharge(pattern))
}

// Size returns about how many bytes the target may come to hold, but for its groups and the ids in its lists.
func (t *Target) Size() int { return t.size }

func (p *parser) size() int { return p.patterns*patternGrowth + len(p.words)*wordSize }
