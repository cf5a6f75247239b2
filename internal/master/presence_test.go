package master

import (
	"fmt"
	"maps"
	"testing"

	"strait/internal/lab"
)

func TestANodeReportsOnlyWhatHasChanged(t *testing.T) {
	r := newRig(t, openTenant, nil)
	first, second := r.signedIn("web01", 3), r.signedIn("web02", 3)
	seats, reported := &must(r.acme().wake(t.Context())).seats, map[string]sighting{}
	wantRows := func(want string) {
		t.Helper()
		if rows := fmt.Sprint(seats.update("a", reported)); rows != want || !maps.Equal(reported, seats.sightings()) {
			t.Errorf("the rows are %s, want %s; and %v is reported of %v", rows, want, reported, seats.sightings())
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
	lab.Eventually(t, "the stream to end", func() bool { return seats.count() == 1 })
	wantRows("[{web02 a false }]")
	r.changeKey(Delete, "web01", "accepted")
	wantRows("[{web01 a false }]")
}
