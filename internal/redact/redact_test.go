package redact_test

import (
	"bytes"
	"crypto/rand"
	"regexp"
	"strings"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/redact"
	"strait/internal/value"
)

func newToken() string { return auth.JoinToken{Secret: rand.Text(), Address: "salt:443"}.Text() }

var (
	token  = newToken()
	signed = auth.GrainSigner{Key: []byte("k"), ID: "db01"}.Sign(value.MapOf("roles", "db"), time.Now())
	digest = regexp.MustCompile(`-[0-9a-f]{8}\b`)
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		token:                                   "REDACTED-join-token",
		signed:                                  "REDACTED-signed-grain",
		"a: " + token + "\nb: '" + signed + "'": "a: REDACTED-join-token\nb: 'REDACTED-signed-grain'",
		"x" + token + " and more":               "xREDACTED-join-token and more",
		`"` + token[:60] + `"...`:               `"REDACTED-join-token"...`,
		token[:30] + "\r\n  " + token[30:]:      "REDACTED-join-token",
		"\xff" + signed + "\xfe":                "\xffREDACTED-signed-grain\xfe",
	} {
		if got := digest.ReplaceAllString(redact.Text(text), ""); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
	for _, text := range []string{"strait1_production_database_server_0001", "a token starts with strait1_", "straitsig1.example.com", "strait_join"} {
		if got := redact.Text(text); got != text {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestTwoTokensStayTwo(t *testing.T) {
	if got := redact.Text(token); got == redact.Text(newToken()) || got != string(redact.Bytes([]byte(token))) {
		t.Errorf("got %s", got)
	}
}

func TestOrdinaryDataCostsNoMemory(t *testing.T) {
	text := strings.Repeat("strait is in this state's output ", 1000)
	packed := []byte(text)
	if n := testing.AllocsPerRun(10, func() { _, _ = redact.Bytes(packed), redact.Text(text) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzText(f *testing.F) {
	f.Add("before ", " after")
	f.Add(token[:25], signed[:15])
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, secret := range []string{token, signed} {
			text := before + "'" + secret + "'" + after
			var log bytes.Buffer
			if n, err := redact.NewWriter(&log).Write([]byte(text)); n != len(text) || err != nil {
				t.Fatalf("wrote %d of %d: %v", n, len(text), err)
			}
			if got := log.String(); strings.Contains(got, secret) || len(got) > len(text) {
				t.Errorf("%q gave %q", text, got)
			}
		}
	})
}
