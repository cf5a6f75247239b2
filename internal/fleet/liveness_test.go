package fleet

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"strait/internal/config"
	"strait/internal/fleet/roster"
	"strait/internal/store"
)

type idleStream struct{ Stream }

func (*idleStream) Source() netip.Addr { return netip.IPv6Loopback() }

func TestMinionsBehindABacklogAreNeitherPingedNorGivenUp(t *testing.T) {
	const fleet, timeout = 10 * leastLateAnswers, 30 * time.Second
	for name, c := range map[string]struct {
		answers int // between two checks
		after   time.Duration
		waits   bool
	}{
		"many still answer":      {leastLateAnswers, 2 * timeout, true},
		"few still answer":       {leastLateAnswers - 1, 2 * timeout, false},
		"it has taken very long": {leastLateAnswers, (patience + 1) * timeout, false},
	} {
		limits := &Config{MaxStreams: fleet, MaxStreamsPerMinion: 1, PresenceTimeout: config.Duration(timeout), PresenceInterval: new(config.Duration(0))}
		var s Sessions
		var minions []*roster.Member
		for i := range fleet {
			m := &roster.Member{ID: fmt.Sprint(i), State: store.Accepted}
			if err := s.AddStream(&idleStream{}, m, limits); err != nil {
				t.Fatal(err)
			}
			m.Contact.Ask()
			minions = append(minions, m)
		}
		s.checkLiveness(limits, time.Now().Add(timeout/3))
		for _, m := range minions[:c.answers] {
			m.Contact.Hear()
		}
		s.checkLiveness(limits, time.Now().Add(timeout/3+time.Second))

		wantPings, wantConnected := fleet-c.answers, int64(c.answers)
		if c.waits {
			wantPings, wantConnected = 0, fleet
		}
		if pings, _, _ := s.checkLiveness(limits, time.Now().Add(c.after)); len(pings) != wantPings || s.Subscribers() != wantConnected {
			t.Errorf("%s: %d are pinged and %d connected, want %d and %d", name, len(pings), s.Subscribers(), wantPings, wantConnected)
		}
		s.checkLiveness(limits, time.Now().Add(c.after+time.Second))
		if s.Subscribers() != int64(c.answers) {
			t.Errorf("%s: once no more answer, %d are connected", name, s.Subscribers())
		}
	}
}
