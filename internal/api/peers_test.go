package api

import "testing"

func TestLocalUsersConnectionsAreBounded(t *testing.T) {
	l := &peerListener{open: map[int]int{}}
	admitted := func(uid int) (n int) {
		for l.count(uid, 1) {
			n++
		}
		return n
	}
	if n := admitted(1); n != maxConnectionsOfLocalUser {
		t.Errorf("one user has %d connections", n)
	}
	total := maxConnectionsOfLocalUser
	for uid := 2; uid < 100; uid++ {
		total += admitted(uid)
	}
	if total != maxConnectionsOfLocalUsers {
		t.Errorf("all have %d", total)
	}
	if !l.count(1, -1) || admitted(100) != 1 {
		t.Error("a connection that ended did not give up its place")
	}
}
