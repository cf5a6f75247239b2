package attempts

import (
	"strings"
	"testing"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
)

func TestVerdicts(t *testing.T) {
	ago := func(minutes int) time.Time { return time.Now().Add(-time.Duration(minutes) * time.Minute) }
	tried := func(minutes int, reason refusal.Reason) []Attempt {
		return []Attempt{{Time: ago(minutes), Reason: string(reason)}}
	}
	const ok = store.Accepted
	for _, c := range []struct {
		about, want string
		facts       Facts
	}{
		{"no key", "unknown", Facts{}},
		{"no room for its key", "refused", Facts{Attempts: tried(1, refusal.TenantFull)}},
		{"pending", "key_pending", Facts{Key: store.Pending, Denied: ago(1)}},
		{"rejected", "key_rejected", Facts{Key: store.Rejected}},
		{"a stream", "connected", Facts{Key: ok, Subscribed: true}},
		{"a stream, and an impostor", "connected", Facts{Key: ok, Subscribed: true, LastSeen: ago(2), Denied: ago(1)}},
		{"a stream that keeps ending", "reconnecting", Facts{Key: ok, Subscribed: true, Attempts: tried(1, refusal.Reconnecting)}},
		{"a stream that kept ending", "connected", Facts{Key: ok, Subscribed: true, Attempts: tried(60, refusal.Reconnecting)}},
		{"frozen", "not_responding", Facts{Key: ok, Subscribed: true, Silent: true, LastSeen: ago(5), Attempts: tried(9, "")}},
		{"reinstalled, with its old stream open", "key_changed", Facts{Key: ok, Subscribed: true, Silent: true, LastSeen: ago(5), Denied: ago(1)}},
		{"a denied key from before it was last seen", "disconnected", Facts{Key: ok, LastSeen: ago(5), Denied: ago(9)}},
		{"that key again", "key_changed", Facts{Key: ok, LastSeen: ago(5), Denied: ago(9), Attempts: tried(1, refusal.KeyDenied)}},
		{"a denied key that was deleted", "disconnected", Facts{Key: ok, LastSeen: ago(5), Attempts: tried(1, refusal.KeyDenied)}},
		{"downgraded", "refused", Facts{Key: ok, LastSeen: ago(5), Attempts: tried(1, refusal.OldVersion)}},
		{"refused before it was last seen", "disconnected", Facts{Key: ok, LastSeen: ago(5), Attempts: tried(9, refusal.OldVersion)}},
		{"refused a file", "disconnected", Facts{Key: ok, LastSeen: ago(5), Attempts: tried(4, refusal.HiddenFile)}},
		{"an open challenge", "unproven", Facts{Key: ok, Unproven: true, Attempts: tried(1, "")}},
		{"a closed publish port", "not_subscribed", Facts{Key: ok, LastSeen: ago(1), Attempts: tried(1, "")}},
		{"killed soon after its start", "disconnected", Facts{Key: ok, LastSeen: ago(1), Left: ago(0), Attempts: tried(1, "")}},
		{"imported", "never_seen", Facts{Key: ok}},
	} {
		if got := Judge(c.facts); got.Code != c.want || got.Next == "" && c.want != "connected" {
			t.Errorf("%s: the verdict is %+v, want %s with a next step", c.about, got, c.want)
		}
	}
}

func TestANextStepHasNoIDThatAShellWouldActOn(t *testing.T) {
	for id, want := range map[string]string{"web01.example": "web01.example", "a;reboot": "ID", "*": "ID", "-y": "ID"} {
		if next := Judge(Facts{ID: id, Key: store.Pending}).Next; !strings.HasSuffix(next, ` key -a `+want+`".`) {
			t.Errorf("the next step for %q is %s", id, next)
		}
	}
}
