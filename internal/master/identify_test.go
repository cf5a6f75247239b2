package master

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"strait/internal/fleet/roster"
	"strait/internal/lab"
)

func TestARestartDoesNotForgetWhoComesFromWhere(t *testing.T) {
	r := newRig(t, openTenant+"publish_session = 0\n", nil)
	var minions []*minion
	for i := range 4 {
		m := r.minion(fmt.Sprint("old", i), 2)
		m.dial = func() net.Conn { return r.dialFrom(fmt.Sprint("127.0.1.", i+1), "") }
		check(t, m.signIn())
		m.ask("_file_envs")
		minions = append(minions, m)
	}
	check(t, r.handle().Fleet.StoreMoves(t.Context()))
	lab.Eventually(t, "the last address to be stored", func() bool { return must(r.acme().Rows().Minion(t.Context(), "old3")).Address != "" })

	r.restart()
	l := r.handle()
	for _, m := range minions {
		search := roster.Search{Source: netip.MustParseAddrPort(m.conn.LocalAddr().String()).Addr(), Old: true}
		if found, _, _ := l.Fleet.Roster.Identify(&search, m.session.Keys.AES.Seal("", 1), l.Clock()); found == nil || search.Tries != 1 {
			t.Errorf("%s: found is %v, in %d tries", m.ID, found != nil, search.Tries)
		}
	}
}
