package channel_test

import (
	"context"
	"testing"

	"strait/internal/minion/channel"
	"strait/internal/minion/mastertest"
	"strait/internal/value"
)

// Reported of Salt: saltstack/salt#65114.
func TestALateReplyIsNotTakenForTheNext(t *testing.T) {
	impatient, giveUp := context.WithCancel(t.Context())
	gone := make(chan struct{})
	m := mastertest.Start(t, mastertest.Options{Answer: func(load *value.Map) any {
		giveUp()
		<-gone
		return echo(load)
	}})
	c := client(t, m, channel.Config{})
	_, err := c.Request(impatient, value.MapOf("cmd", "echo", "n", "late"))
	close(gone)
	if got, next := c.Request(t.Context(), value.MapOf("cmd", "echo", "n", "next")); err == nil || got != "next" {
		t.Errorf("the first request gave %v, and the next %v, %v", err, got, next)
	}
}
