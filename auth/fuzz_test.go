package auth

import (
	"strings"
	"testing"
	"time"

	"strait/internal/value"
)

// Whatever is taken for a key or a token reads the same once it is written again, and no text verifies as a signed
// grain but the one that was signed.
func FuzzTexts(f *testing.F) {
	token := JoinToken{Secret: "s", Address: "salt.example.com:443", Name: "salt.example.com", CAFingerprint: "ab"}
	signer, now := GrainSigner{Key: []byte("key"), Tenant: "acme", ID: "web01"}, time.Unix(1_700_000_000, 0)
	signed := signer.Sign(value.MapOf("roles", []string{"web"}), now.Add(time.Hour))
	public := PublicText(&testKeys()[0].PublicKey)
	for _, seed := range []string{
		token.Text(), token.Text()[:30] + "\r\n " + token.Text()[30:], signed, signed + "\n",
		public, "\ufeff" + strings.ReplaceAll(public, "\n", "\r\n"), string(PrivateText(testKeys()[0])),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseJoinToken(text); err == nil {
			if again, err := ParseJoinToken(parsed.Text()); err != nil || again != parsed {
				t.Fatalf("%v became %v, %v", parsed, again, err)
			}
		} else if strings.Join(strings.Fields(text), "") == token.Text() {
			t.Fatalf("a folded token is refused: %v", err)
		}
		if _, _, err := signer.Verify(text, now); (err == nil) != (strings.TrimSpace(text) == signed) {
			t.Fatalf("as a signed grain, %q gives %v", text, err)
		}
		if key, err := ParsePublicKey([]byte(text)); err == nil {
			if again, err := ParsePublicKey([]byte(PublicText(key))); err != nil || !again.Equal(key) {
				t.Fatalf("the public key %q changed when written: %v", text, err)
			}
		}
		if key, err := ParsePrivateKey([]byte(text)); err == nil {
			if again, err := ParsePrivateKey(PrivateText(key)); err != nil || !again.Equal(key) {
				t.Fatalf("the private key %q changed when written: %v", text, err)
			}
		}
	})
}
