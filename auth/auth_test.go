package auth

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

var testKeys = sync.OnceValue(func() (keys [4]*rsa.PrivateKey) {
	for i := range keys {
		keys[i] = must(GenerateKey())
	}
	return keys
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAKeyIsTheSameHoweverItIsWritten(t *testing.T) {
	key := &testKeys()[0].PublicKey
	text := PublicText(key)
	if strings.HasSuffix(text, "\n") || strings.Contains(text, "\r") {
		t.Errorf("PublicText is %q", text)
	}
	for name, form := range map[string]string{
		"bare": text, "newline": text + "\n", "CRLF": strings.ReplaceAll(text+"\n", "\n", "\r\n"), "BOM": "\ufeff" + text,
		"blank lines": "\n\n" + text + "\n\n",
		"PKCS#1":      string(pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(key)})),
	} {
		if got, err := ParsePublicKey([]byte(form)); err != nil || !got.Equal(key) {
			t.Errorf("%s: %v", name, err)
		}
	}
	small := PublicText(&rsa.PublicKey{N: testKeys()[0].Primes[0], E: 65537})
	for name, form := range map[string]string{"cut": text[:200], "small": small, "private": string(PrivateText(testKeys()[0]))} {
		if _, err := ParsePublicKey([]byte(form)); err == nil {
			t.Errorf("a %s key was taken", name)
		}
	}
}

// CVE-2017-12791, CVE-2017-14695.
func TestCheckID(t *testing.T) {
	for _, id := range []string{"web01.example.com", "web*", "büro 1", "..a", strings.Repeat("a", 255)} {
		if err := CheckID(id); err != nil {
			t.Errorf("%q: %v", id, err)
		}
	}
	for _, id := range []string{"", ".", "..", "../web01", `a\b`, "a\x00", "a\nb", "\x1b[2J", "\xff", strings.Repeat("a", 256)} {
		if CheckID(id) == nil {
			t.Errorf("%q was taken", id)
		}
	}
}

func TestX931(t *testing.T) {
	key, other := testKeys()[0], testKeys()[1]
	for i := range 16 { // about half of these take the other of the two signatures
		message := []byte{byte(i)}
		signature := must(signX931(key, message))
		if !verifyX931(&key.PublicKey, message, signature) || verifyX931(&key.PublicKey, []byte("x"), signature) ||
			verifyX931(&other.PublicKey, message, signature) {
			t.Fatalf("the signature of %x verifies for the wrong message or key", message)
		}
	}
	faulty := *key
	faulty.Precomputed.Dp = key.Precomputed.Dq
	if _, err := signX931(&faulty, []byte("salt")); err == nil {
		t.Error("a faulty signature was let out")
	}
}

func TestEveryPartOfASeedChangesTheKeys(t *testing.T) {
	seen := map[string]bool{}
	for _, keys := range []Keys{
		DeriveKeys([]byte("secret"), Seed{"ab", "c", []byte("salt")}, 1),
		DeriveKeys([]byte("other"), Seed{"ab", "c", []byte("salt")}, 1),
		DeriveKeys([]byte("secret"), Seed{"a", "bc", []byte("salt")}, 1),
		DeriveKeys([]byte("secret"), Seed{"ab", "d", []byte("salt")}, 1),
		DeriveKeys([]byte("secret"), Seed{"ab", "c", []byte("pepper")}, 1),
		DeriveKeys([]byte("secret"), Seed{"ab", "c", []byte("salt")}, 2),
		DeriveKeys([]byte("secret"), Seed{"ab", "c", []byte("salt")}, 1),
	} {
		seen[string(keys.AES.Text())], seen[string(keys.Session.Text())] = true, true
	}
	if len(seen) != 12 {
		t.Errorf("six seeds gave %d keys", len(seen))
	}
}

// welcoming answers a sign-in, and lets a test spoil the welcome or the reply.
func welcoming(master *Master, endorsement Endorsement, spoil func(*SignIn, *Welcome)) func(*value.Map) (*value.Map, error) {
	return func(load *value.Map) (*value.Map, error) {
		keys := DeriveKeys([]byte("secret"), Seed{ID: "web01"}, 0)
		request, w := must(ParseSignIn(load)), Welcome{keys, must(master.Vouch(keys)), 443, endorsement}
		if spoil != nil {
			spoil(request, &w)
		}
		return master.Accept(request, w)
	}
}

func TestSignIn(t *testing.T) {
	keys := testKeys()
	master, signer, stranger := NewMaster(keys[0]), keys[1], keys[2]
	signed := master.EndorseWith(signer)
	withNewline := func(s Suite) (string, error) { return Endorse(signer, master.PublicText()+"\n", s) }
	for name, c := range map[string]struct {
		minion      Minion
		endorsement Endorsement
		spoil       func(*SignIn, *Welcome)
		fails       string
	}{
		"first contact":       {},
		"SHA-224":             {minion: Minion{Suite: encrypt224 | sign224, SigningKey: &signer.PublicKey}, endorsement: signed},
		"cached":              {minion: Minion{MasterKey: &keys[0].PublicKey, MasterFinger: Fingerprint(master.PublicText())}},
		"failover":            {minion: Minion{MasterKey: &stranger.PublicKey, SigningKey: &signer.PublicKey}, endorsement: signed},
		"signed with newline": {minion: Minion{SigningKey: &signer.PublicKey}, endorsement: withNewline},
		"changed key":         {minion: Minion{MasterKey: &stranger.PublicKey}, fails: "has changed"},
		"wrong finger":        {minion: Minion{MasterFinger: "aa:bb"}, fails: "master_finger"},
		"unsigned":            {minion: Minion{SigningKey: &signer.PublicKey}, fails: "did not sign"},
		"another signer":      {minion: Minion{SigningKey: &stranger.PublicKey}, endorsement: signed, fails: "not signed by our"},
		"replayed":            {spoil: func(s *SignIn, _ *Welcome) { s.nonce = NewNonce() }, fails: "another sign-in"},
		"swapped AES key":     {spoil: func(_ *SignIn, w *Welcome) { w.Keys.AES = wire.RandomKey() }, fails: "AES key is not signed"},
		"for another minion":  {spoil: func(s *SignIn, _ *Welcome) { s.PublicKey = &stranger.PublicKey }, fails: "not for us"},
	} {
		c.minion.ID, c.minion.Key = "web01", keys[3]
		session, err := c.minion.SignIn(welcoming(master, c.endorsement, c.spoil))
		if c.fails == "" && (err != nil || session.PublishPort != 443 || session.Keys.Session == nil) ||
			c.fails != "" && (err == nil || !strings.Contains(err.Error(), c.fails)) {
			t.Errorf("%s: %v, %v", name, session, err)
		}
	}
}

// CVE-2022-22935.
func TestRefusalsAreSigned(t *testing.T) {
	keys := testKeys()
	minion := Minion{ID: "web01", Key: keys[3], MasterKey: &keys[0].PublicKey}
	for _, why := range []Refusal{Pending, Rejected, Full} {
		by := func(key *rsa.PrivateKey) error {
			_, err := minion.SignIn(func(load *value.Map) (*value.Map, error) { return NewMaster(key).Refuse(must(ParseSignIn(load)), why) })
			return err
		}
		if genuine, forged := by(keys[0]), by(keys[1]); !errors.Is(genuine, why) || forged == nil || errors.Is(forged, why) {
			t.Errorf("%v: from the master %v; from another %v", why, genuine, forged)
		}
	}
}

func TestOfflineSignatureIsChecked(t *testing.T) {
	keys := testKeys()
	master, signer := NewMaster(keys[0]), keys[1]
	endorsement := must(master.EndorseOffline(&signer.PublicKey, must(Endorse(signer, master.PublicText(), 0))))
	if _, err := endorsement(0); err != nil {
		t.Error(err)
	}
	if _, err := endorsement(sign224); !errors.Is(err, ErrSigning) {
		t.Errorf("for a minion with another algorithm: %v", err)
	}
	for want, signature := range map[string]string{
		"final newline":          must(Endorse(signer, master.PublicText()+"\n", 0)),
		"not this signing key":   must(Endorse(keys[2], master.PublicText(), 0)),
		"not of this master key": must(Endorse(signer, NewMaster(keys[2]).PublicText(), 0)),
		"not base64":             "!",
	} {
		if _, err := master.EndorseOffline(&signer.PublicKey, signature); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// CVE-2022-22934.
func TestPillarIsBoundToItsMinionMasterAndRequest(t *testing.T) {
	keys := testKeys()
	minion, data := &Minion{Key: keys[3]}, value.MapOf("password", "hunter2")
	reply := must(NewMaster(keys[0]).SealPillar(&keys[3].PublicKey, 0, "nonce", data))
	open := func(m *Minion, master *rsa.PrivateKey, nonce string) (*value.Map, error) {
		return m.OpenPillar(&master.PublicKey, nonce, must(wire.UnmarshalMap(wire.Marshal(reply))))
	}
	if got, err := open(minion, keys[0], "nonce"); err != nil || !value.Equal(got, data) {
		t.Errorf("got %v, %v", got, err)
	}
	_, otherMinion := open(&Minion{Key: keys[2]}, keys[0], "nonce")
	_, otherMaster := open(minion, keys[1], "nonce")
	_, otherRequest := open(minion, keys[0], "old")
	if otherMinion == nil || otherMaster == nil || otherRequest == nil {
		t.Errorf("errors: %v, %v, %v", otherMinion, otherMaster, otherRequest)
	}
}

func TestSignedRequest(t *testing.T) {
	minion := &Minion{Key: testKeys()[3]}
	load := value.MapOf("cmd", "_file_recv", "data", []byte("text"))
	if err := minion.SignRequest(load, 3); err != nil {
		t.Fatal(err)
	}
	load.Set("nonce", NewNonce())
	load.Set("data", "text") // as it arrives from a stock minion
	if !VerifyRequest(&minion.Key.PublicKey, 0, load, 3) || VerifyRequest(&testKeys()[2].PublicKey, 0, load, 3) {
		t.Error("the signature verifies under the wrong key")
	}
	if load.Set("data", "other"); VerifyRequest(&minion.Key.PublicKey, 0, load, 3) {
		t.Error("a changed load verifies")
	}
}

func TestSignedGrain(t *testing.T) {
	now, grains := time.Now(), value.MapOf("roles", []string{"web"})
	signer := GrainSigner{Key: []byte("key"), Tenant: "acme", ID: "web01"}
	text := signer.Sign(grains, now.Add(time.Hour))
	if got, _, err := signer.Verify(text+"\n", now); err != nil || !value.Equal(got, grains) {
		t.Errorf("got %v, %v", got, err)
	}
	for name, other := range map[string]GrainSigner{
		"key": {[]byte("other"), "acme", "web01", 0}, "tenant": {signer.Key, "globex", "web01", 0},
		"id": {signer.Key, "acme", "web02", 0}, "split": {signer.Key, "acmew", "eb01", 0}, "generation": {signer.Key, "acme", "web01", 1},
	} {
		if _, _, err := other.Verify(text, now); err == nil {
			t.Errorf("it verifies with another %s", name)
		}
	}
	if _, _, err := signer.Verify(text, now.Add(time.Hour)); err == nil {
		t.Error("it verifies after its expiry")
	}
	for part, forged := range map[int]string{1: base64.RawURLEncoding.EncodeToString([]byte(`{"roles":["db"]}`)), 2: "99999999999"} {
		parts := strings.Split(text, ".")
		parts[part] = forged
		if _, _, err := signer.Verify(strings.Join(parts, "."), now); err == nil {
			t.Errorf("it verifies with part %d changed", part)
		}
	}
}
