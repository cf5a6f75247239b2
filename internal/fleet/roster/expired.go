package roster

import (
	"iter"
	"time"
)

// maxExpired bounds the epochs that are tried for one box. Only a period of about a minute or less has so many in an hour.
const maxExpired = 64

// Expired yields the keys that were current at some time within the last while, and no longer are, newest first.
func (m *Member) Expired(c Clock, while time.Duration) iter.Seq[*Keys] {
	return func(yield func(*Keys) bool) {
		if !m.Accepted() {
			return
		}
		current := m.Epoch(c)
		oldest := max(m.Epoch(Clock{c.Now.Add(-while), c.Period}), current-maxExpired)
		for epoch := current - 1; epoch >= oldest; epoch-- {
			if !yield(m.derive(c, epoch)) {
				return
			}
		}
	}
}
