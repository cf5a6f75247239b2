package roster

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/wire"
)

func fleet(t *testing.T, size int) *Roster {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"), zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	r, err := Load(t.Context(), db.Tenant("acme"), []byte("secret"))
	if err != nil {
		t.Fatal(err)
	}
	for i := range size {
		salt := sha256.Sum256(fmt.Append(nil, i))
		r.put(fmt.Sprint(i), &store.Minion{State: store.Accepted, Salt: salt[:]})
	}
	return r
}

var (
	here  = netip.MustParseAddr("192.0.2.1")
	noon  = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	daily = Clock{Now: noon, Period: 24 * time.Hour}
)

func TestAFloodOfSearchesCannotLockOutWhoSignsIn(t *testing.T) {
	r := fleet(t, 2*freeTries)
	last := r.Lookup("0") // to be tried
	identify := func() *Member {
		m, _, _ := r.Identify(here, last.Keys(daily).AES.Seal("", 1), daily, nil)
		return m
	}
	if identify() != last {
		t.Fatal("the minion was not found among all")
	}
	for range triesPerSecond / freeTries {
		if m, _, _ := r.Identify(here, wire.RandomKey().Seal("", 1), daily, nil); m != nil {
			t.Fatal("a stranger was found")
		}
	}
	if identify() != nil {
		t.Error("the source's searches have no limit")
	}
	if r.SignedIn(last, here); identify() != last {
		t.Error("the minion was not found after signing in")
	}
}

func TestSignInsFromEverywhereTakeNoMemory(t *testing.T) {
	r := fleet(t, 2)
	for i := range 10_000 {
		r.SignedIn(r.Lookup("0"), netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
		r.SignedIn(r.Lookup(fmt.Sprint(i%2)), here)
	}
	if sources, listed := len(r.search.bySource), len(r.search.bySource[here].members); sources > 20 || listed > 20 {
		t.Errorf("%d sources, and %d members at one", sources, listed)
	}
}

func TestKeysChangeOnceAPeriodAndNotAllAtOnce(t *testing.T) {
	r := fleet(t, 2400)
	changes := map[string]int{}
	for hour := range 24 {
		from, to := Clock{noon.Add(time.Duration(hour) * time.Hour), daily.Period}, Clock{noon.Add(time.Duration(hour+1) * time.Hour), daily.Period}
		n := 0
		for id, m := range r.members {
			if m.Epoch(from) != m.Epoch(to) {
				n, changes[id] = n+1, changes[id]+1
			}
		}
		if n < 50 || n > 150 {
			t.Errorf("in hour %d, %d of 2400 changed", hour, n)
		}
	}
	if len(changes) != 2400 {
		t.Errorf("%d changed in a day", len(changes))
	}
}

func TestOldKeysWorkForAMoment(t *testing.T) {
	r := fleet(t, 1)
	m := r.Lookup("0")
	old := m.Keys(daily)
	_, age := m.epoch(daily)
	for after, works := range map[time.Duration]bool{0: true, maxGrace - time.Second: true, maxGrace: false} {
		later := Clock{noon.Add(daily.Period - age + after), daily.Period}
		if found, _, _ := r.Identify(here, old.AES.Seal("", 1), later, nil); (found == m) != works || m.Epoch(later) == old.Epoch {
			t.Errorf("%v into the next epoch, found %v", after, found)
		}
	}
}
