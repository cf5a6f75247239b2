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

func fleet(t testing.TB, size int) *Roster {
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
		r.put(fmt.Sprint(i), &store.Minion{State: store.Accepted, Salt: saltOf(i)})
	}
	return r
}

func saltOf(i int) []byte {
	salt := sha256.Sum256(fmt.Append(nil, i))
	return salt[:]
}

var (
	here  = netip.MustParseAddr("192.0.2.1")
	noon  = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	daily = Clock{Now: noon, Period: 24 * time.Hour}
)

// identify searches for the sender of a box of m's.
func identify(r *Roster, m *Member, s Search) (found *Member, tries int) {
	found, _, _ = r.Identify(&s, m.Keys(daily).AES.Seal("", 1), daily)
	return found, s.Tries
}

func TestAFloodOfSearchesCannotLockOutWhoSignsIn(t *testing.T) {
	r := fleet(t, 2*freeTries)
	last := r.Lookup("0") // to be tried
	if m, _ := identify(r, r.Lookup("1"), Search{Source: here}); m == nil {
		t.Fatal("the minion was not found among all")
	}
	for range triesPerSecond / freeTries {
		if m, _, _ := r.Identify(&Search{Source: here}, wire.RandomKey().Seal("", 1), daily); m != nil {
			t.Fatal("a stranger was found")
		}
	}
	if m, _ := identify(r, last, Search{Source: here}); m != nil {
		t.Error("the source's searches have no limit")
	}
	r.SignedIn(last, here)
	if m, _ := identify(r, last, Search{Source: here}); m != last {
		t.Error("the minion was not found after signing in")
	}
}

func TestWhomASearchTries(t *testing.T) {
	const size, old = 1000, 100
	there := netip.MustParseAddr("192.0.2.2")
	for name, test := range map[string]struct {
		before func(*Roster, *Member)
		search Search
		tries  int
	}{
		"with no hint, everyone":            {func(*Roster, *Member) {}, Search{Source: here}, size},
		"for an old envelope, only the old": {func(*Roster, *Member) {}, Search{Source: here, Old: true}, old},
		"after a sign-in":                   {func(r *Roster, m *Member) { r.SignedIn(m, here) }, Search{Source: here}, 1},
		"after a sign-in from elsewhere":    {func(r *Roster, m *Member) { r.SignedIn(m, there) }, Search{Source: here}, size},
		"after it was found here":           {func(r *Roster, m *Member) { identify(r, m, Search{Source: here}) }, Search{Source: here, Old: true}, 1},
		"after another node found it here":  {func(r *Roster, m *Member) { r.Moved(m.ID, here.String()) }, Search{Source: here}, 1},
		"after someone signed in as it there": {func(r *Roster, m *Member) {
			r.Moved(m.ID, here.String())
			r.SignedIn(m, there)
		}, Search{Source: here}, 1},
		"in a crowd, after it was sent a job": {func(r *Roster, m *Member) {
			for i := range old {
				r.Moved(fmt.Sprint(i), here.String())
			}
			r.Expect(m)
		}, Search{Source: here, Old: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := fleet(t, old)
			for i := old; i < size; i++ {
				r.put(fmt.Sprint(i), &store.Minion{State: store.Accepted, Salt: saltOf(i), Version: 3})
			}
			last := r.Lookup("0")
			test.before(r, last)
			// A few members have two keys in use.
			if m, tries := identify(r, last, test.search); m != last || tries < test.tries || tries > test.tries*105/100 {
				t.Errorf("found %v in %d tries, want %d", m != nil, tries, test.tries)
			}
		})
	}
}

func TestSignInsFromEverywhereTakeNoMemory(t *testing.T) {
	r := fleet(t, 2)
	for i := range 10_000 {
		r.SignedIn(r.Lookup("0"), netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
		r.SignedIn(r.Lookup(fmt.Sprint(i%2)), here)
	}
	if sources, listed := len(r.origins.lists), r.origins.lists[origin{source: here}].len(); sources > 30 || listed > 20 {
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
	for _, size := range []int{1, pageSize} {
		r := fleet(t, size)
		m := r.Lookup("0")
		_, age := m.epoch(daily)
		change := noon.Add(daily.Period - age)
		old, next := m.Keys(daily), m.Keys(Clock{change, daily.Period})
		for _, step := range []struct {
			after     time.Duration
			old, next bool
		}{{-1, true, false}, {0, true, true}, {maxGrace - 1, true, true}, {maxGrace, false, true}, {0, true, true}, {-1, true, false}} {
			for keys, works := range map[*Keys]bool{old: step.old, next: step.next} {
				// With no source, it is found in the list of everyone each time.
				if found, _, _ := r.Identify(&Search{}, keys.AES.Seal("", 1), Clock{change.Add(step.after), daily.Period}); (found == m) != works {
					t.Errorf("among %d, %v into epoch %d, the key of epoch %d: found is %v", size, step.after, next.Epoch, keys.Epoch, !works)
				}
			}
		}
	}
}

func TestACopyOfAKeyEndsWithTheKey(t *testing.T) {
	for name, end := range map[string]func(*Roster){
		"deleted":      func(r *Roster) { r.put("0", nil) },
		"a new secret": func(r *Roster) { r.SetSecrets(Secrets{Current: []byte("another")}) },
	} {
		r := fleet(t, pageSize)
		key := r.Lookup("0").Keys(daily).AES
		before, _, _ := r.Identify(&Search{}, key.Seal("", 1), daily)
		end(r)
		if after, _, _ := r.Identify(&Search{}, key.Seal("", 1), daily); before == nil || after != nil {
			t.Errorf("%s: found %v before, and %v after", name, before != nil, after != nil)
		}
	}
}
