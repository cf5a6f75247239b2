package master

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/lab"
)

func TestANodeReportsOnlyWhatHasChanged(t *testing.T) {
	r := newRig(t, openTenant, nil)
	first, second := r.signedIn("web01", 3), r.signedIn("web02", 3)
	sessions, reported := r.handle().Fleet.Sessions, map[string]fleet.Presence{}
	wantRows := func(want string) {
		t.Helper()
		rows, present := fmt.Sprint(sessions.Report("a", reported)), must(r.handle().Fleet.Present(t.Context()))
		if rows != want || !slices.Equal(slices.Sorted(maps.Keys(reported)), slices.Sorted(maps.Keys(present))) {
			t.Errorf("the rows are %s, want %s; and %v is reported of %v", rows, want, reported, present)
		}
	}
	first.subscribe()
	wantRows("[{web01 a true 127.0.0.1}]")
	wantRows("[]")
	second.ask("_file_envs")
	wantRows("[]")
	stream := second.subscribe()
	wantRows("[{web02 a true 127.0.0.1}]")
	stream.Close()
	lab.Eventually(t, "the stream to end", func() bool { return sessions.CountStreams() == 1 })
	wantRows("[{web02 a false }]")
	r.changeKey(enrol.Delete, "web01", "accepted")
	wantRows("[{web01 a false }]")
}
