package gateway

import (
	"testing"

	"strait/internal/value"
)

func TestOnlyReleasesThatDropEarlyJobsGetThemTwice(t *testing.T) {
	for version, unread := range map[string]bool{
		"3005.1": false, "3006.30": false, "": false, "3007.0": true, "3008.6": true, "strait-v1.2.0": true,
	} {
		if leavesJobsUnread(value.MapOf("saltversion", version)) != unread {
			t.Errorf("%q: got %v", version, !unread)
		}
	}
}
