package store

import (
	"errors"
	"strconv"
	"testing"
	"time"
)

func TestOneTokenTooManyEndsTheOldest(t *testing.T) {
	s, now := open(t, databases["sqlite"](t)), time.Now()
	acme := ensured(t, s, "acme")
	expiry := func(i int) time.Time { return now.Add(time.Hour + time.Duration(i)*time.Second) }
	change(t, acme, func(tx *Tx) error {
		var b batch
		for i := range maxSessions - 1 {
			b.add(`INSERT INTO sessions VALUES ('acme', 'deploy', $1, $2)`, strconv.Itoa(i), micros(expiry(i)))
		}
		return errors.Join(tx.PutUser("deploy", "hash", []byte{0x90}), tx.runAll(b))
	})
	valid := func(hash string) bool { return second(s.SessionUser(t.Context(), hash, now)) == nil }
	change(t, acme, func(tx *Tx) error { return tx.AddSession("deploy", "last", expiry(maxSessions)) })
	want(t, "the oldest, at the limit", valid("0"), true)
	change(t, acme, func(tx *Tx) error { return tx.AddSession("deploy", "over", expiry(maxSessions+1)) })
	want(t, "the oldest, the next and the newest", []bool{valid("0"), valid("1"), valid("over")}, []bool{false, true, true})
}
