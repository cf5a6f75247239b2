package account

import (
	"fmt"
	"strings"
	"testing"

	"strait/internal/refusal"
)

func TestWeakPasswordsAreRefused(t *testing.T) {
	for weak, why := range map[string]string{
		"a": "too short", "hunter2": "too short", "ääääääää": "too short", "": "too short",
		"aaaaaaaaaaaaaaaa": "too easy", "abababababab": "too easy", "            ": "too easy", "123456789012": "too easy",
		"Password1234!": "too easy", "passwordpassword": "too easy", "qwertyuiop12": "too easy", "987654321098": "too easy",
		"SaltMaster2026": "too easy", "deploy-deploy1": "too easy", "administrator": "too easy",
		"c\x00o\x00r\x00r\x00e\x00c\x00t\x00": "save that as UTF-8", strings.Repeat("long enough ", 100): "at most",
	} {
		if err := checkNewPassword(weak, "deploy"); !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("%q gave %v", weak, err)
		}
	}
	for _, good := range []string{"correct horse", "a long password", "a password for tests", "xK3$9vLq2#mZ", "größer als zwölf", "9f86d081884c7d65", "730591846205"} {
		if err := checkNewPassword(good, "deploy"); err != nil {
			t.Errorf("%q gave %v", good, err)
		}
	}
}

func TestOnlySoManyLoginsWaitForAHash(t *testing.T) {
	q := &New(nil, nil, nil, nil).hashes
	q.waiting.Add(maxWaitingHashers - 1)
	if err := q.run(t.Context(), func() error { return nil }); err != nil {
		t.Errorf("the last that may wait gets %v", err)
	}
	q.waiting.Add(1)
	if err := q.run(t.Context(), func() error { return nil }); !refusal.Is(err, refusal.Busy) {
		t.Errorf("one more gets %v", err)
	}
}
