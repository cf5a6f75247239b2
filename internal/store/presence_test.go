package store

import (
	"fmt"
	"testing"
	"time"
)

func TestWhatANodeReportsReachesTheOthers(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, other, ctx := ensured(t, open(t, address), "acme"), open(t, address), t.Context()
		const odd = `ü "1" <&>`
		change(t, acme, accept("web"))
		change(t, acme, accept(odd))
		heard, now := follow(t, other), time.UnixMicro(time.Now().UnixMicro()).UTC()
		check(t, acme.PutAddresses(ctx, map[string]string{"web": "192.0.2.1", odd: "2001:db8::1"}))
		check(t, acme.TellNodes(ctx, MinionHeard, "web", odd))
		var hints []string
		for _, c := range heard.await(t, 4) {
			hints = append(hints, fmt.Sprint(c.Tenant, " ", c.Kind == MinionMoved, " ", c.Minion, " ", c.Tag))
		}
		want(t, "the hints", hints, []string{"acme true web 192.0.2.1", "acme true " + odd + " 2001:db8::1", "acme false web ", "acme false " + odd + " "})
		want(t, "the address", must(acme.Minion(ctx, odd)).Address, "2001:db8::1")

		check(t, acme.PutLastSeen(ctx, map[string]time.Time{"web": now, odd: now, "stranger": now}))
		check(t, acme.PutLastSeen(ctx, map[string]time.Time{"web": now.Add(-time.Hour), odd: now.Add(time.Hour)}))
		for id, at := range map[string]time.Time{"web": now, odd: now.Add(time.Hour), "stranger": {}} {
			want(t, "when "+id+" was seen", must(acme.LastSeen(ctx, id)), at)
		}
	})
}
