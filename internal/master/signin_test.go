package master

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
)

func wantRefusal(t *testing.T, m *minion, want error) {
	t.Helper()
	if err := m.signIn(); !errors.Is(err, want) {
		t.Errorf("%s signs in with %v, want %v", m.ID, err, want)
	}
}

func TestTheFourKeyStates(t *testing.T) {
	r := newRig(t, "[tenant.acme]\n", nil)
	m, impostor := r.minion("web01", 3), r.minion("web01", 3)
	impostor.Key = rsaKeys()[2]

	wantRefusal(t, m, auth.Pending)
	wantRefusal(t, impostor, auth.Rejected)
	wantJSON(t, "the keys", r.keys("acme"), `["web01 pending","web01 denied"]`)
	r.changeKey(enrol.Accept, "web01", store.Pending)
	wantRefusal(t, m, nil)
	wantRefusal(t, impostor, auth.Rejected)

	m.pillar("secret", "of the first")
	r.changeKey(enrol.Accept, "web01", store.Denied)
	wantRefusal(t, impostor, nil)
	wantJSON(t, "the grains that the new key inherits", must(r.handle().Trust.Claimed(t.Context(), "web01")), "{}")

	r.changeKey(enrol.Reject, "web01", store.Accepted)
	wantRefusal(t, impostor, auth.Rejected)
	wantJSON(t, "the keys", r.keys("acme"), `["web01 rejected"]`)
}

func TestOnlyTheKeyThatWasShownIsAccepted(t *testing.T) {
	r := newRig(t, "[tenant.acme]\n", nil)
	wantRefusal(t, r.minion("web01", 3), auth.Pending)
	shown := enrol.Key{ID: "web01", State: store.Pending, PublicKey: auth.PublicText(&rsaKeys()[2].PublicKey)}
	if changed := must(r.handle().Enrol.ChangeKeys(t.Context(), "test", enrol.Accept, []enrol.Key{shown})); len(changed) > 0 {
		t.Errorf("accepted %v", changed)
	}
}

func TestAKeyIsComparedAsAKey(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 2)
	_, err := m.SignIn(func(load *value.Map) (*value.Map, error) {
		load.Set("pub", strings.ReplaceAll(load.Text("pub")+"\n\n", "\n", "\r\n"))
		body, err := m.exchange(value.MapOf("enc", "clear", "load", load, "version", 2))
		return body.(*value.Map), err
	})
	check(t, err)
	wantJSON(t, "the keys", r.keys("acme"), `["web01 accepted"]`)
}

// CVE-2017-12791, CVE-2025-22238.
func TestAnIDIsNeverAPath(t *testing.T) {
	r := newRig(t, openTenant, nil)
	for _, id := range []string{"../web01", "a/b", "", "a\nb"} {
		wantRefusal(t, r.minion(id, 3), auth.Rejected)
	}
	wantJSON(t, "the keys", r.keys("acme"), `[]`)
}

func TestUnknownAlgorithmsAreNamed(t *testing.T) {
	m := newRig(t, openTenant, nil).minion("web01", 3)
	reply := must(m.exchange(value.MapOf("enc", "clear", "version", 3, "load", value.MapOf("cmd", "_auth", "enc_algo", "ROT13"))))
	wantJSON(t, "the reply", reply, `{"enc":"clear","load":{"ret":"bad enc algo"}}`)
}

func TestAFullTenantSaysSoAndNeverRejects(t *testing.T) {
	r := newRig(t, "[tenant.acme]\nmax_pending_keys = 1\nmax_minions = 1\nautosign_file = \"sign\"\n", map[string]string{"sign": "db*"})
	wantRefusal(t, r.minion("web01", 3), auth.Pending)
	wantRefusal(t, r.minion("web02", 3), auth.Full)
	wantRefusal(t, r.minion("web01", 3), auth.Pending)
	r.handle().Enrol.InFlight.Others.Add(5) // strangers' keys, on their way to being pending
	wantRefusal(t, r.minion("db01", 3), nil)
	wantRefusal(t, r.minion("db02", 3), auth.Full)
}

func TestAutosignAndAutoreject(t *testing.T) {
	r := newRig(t, "[tenant.acme]\nautosign_file = \"sign\"\nautoreject_file = \"reject\"\nautosign_grains_dir = \"grains\"\n",
		map[string]string{
			"sign":        "\ufeffone.example.com\r\n\r\n# a comment\r\n web* \r\ndb\\d+",
			"reject":      "web13\n",
			"grains/uuid": "1234\n1*\n",
		})
	for id, want := range map[string]error{
		"one.example.com": nil, "onexexample.com": auth.Pending, "web01": nil, "web13": auth.Rejected,
		"db7": nil, "db7x": auth.Pending, "# a comment": auth.Pending,
	} {
		wantRefusal(t, r.minion(id, 3), want)
	}
	for uuid, want := range map[int]error{1234: nil, 12345: auth.Pending} {
		m := r.minion(fmt.Sprint("vm", uuid), 3)
		m.Grains = value.MapOf("uuid", uuid)
		wantRefusal(t, m, want)
	}
	r.write("sign", "db7x\n")
	lab.Eventually(t, "the edit to accept a pending key", func() bool { return r.minion("db7x", 3).signIn() == nil })
	r.write("grains/uuid", "12345\n")
	late := r.minion("vm12345", 3)
	late.Grains = value.MapOf("uuid", 12345)
	lab.Eventually(t, "the edit to accept a pending grain", func() bool { return late.signIn() == nil })
}

func TestTheMasterKeyIsSignedOnlyForThoseWhoVerify(t *testing.T) {
	r := newRig(t, openTenant+"master_sign_pubkey = \"new*\"\nmaster_sign_key = \"sign.pem\"\n",
		map[string]string{"sign.pem": string(auth.PrivateText(rsaKeys()[3]))})
	for id, signed := range map[string]bool{"new01": true, "old01": false} {
		m := r.minion(id, 3)
		m.SigningKey = &rsaKeys()[3].PublicKey
		if err := m.signIn(); (err == nil) != signed {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestAnOfflineSignatureIsCheckedAtStart(t *testing.T) {
	signer, key := rsaKeys()[3], auth.PublicText(&rsaKeys()[0].PublicKey)
	r := newRig(t, openTenant, map[string]string{"master_sign.pub": auth.PublicText(&signer.PublicKey)})
	const settings = openTenant + "master_sign_pubkey = true\nmaster_pubkey_signature = \"signature\"\n"

	r.write("signature", must(auth.Endorse(signer, key+"\n", 0)))
	if err := r.Reload(must(r.load(settings))); err == nil || !strings.Contains(err.Error(), "master.toml:7: ") {
		t.Errorf("a signature of other bytes: %v", err)
	}
	r.write("signature", must(auth.Endorse(signer, key, 0))+"\r\n")
	check(t, r.Reload(must(r.load(settings))))
	m := r.minion("web01", 3)
	m.SigningKey = &signer.PublicKey
	check(t, m.signIn())
}

const tokenTenant = "[tenant.acme]\ndefault = true\ntrusted_grains = [\"roles\"]\n"

func (r *rig) token(spec enrol.Token) *value.Map {
	spec.Grains = value.MapOf("roles", "db")
	if spec.Expires.IsZero() {
		spec.Expires = time.Now().Add(time.Hour)
	}
	return value.MapOf(auth.JoinGrain, must(r.handle().Enrol.CreateToken(r.t.Context(), "test", spec)))
}

func (r *rig) joining(id string, token *value.Map) *minion {
	m := r.minion(id, 3)
	m.Grains = token
	return m
}

func TestOfAHundredRacingForOneUseOneWins(t *testing.T) {
	r := newRig(t, tokenTenant, nil)
	token := r.token(enrol.Token{Uses: 1})
	var racers sync.WaitGroup
	var winners atomic.Int32
	for i := range 100 {
		racers.Go(func() {
			if m := r.joining(fmt.Sprint("db", i), token); m.signIn() == nil {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	if granted := r.resolve("grain", "roles:db"); winners.Load() != 1 || len(granted) != 1 {
		t.Errorf("%d signed in, and %v have the role", winners.Load(), granted)
	}
}

func TestJoinTokens(t *testing.T) {
	r := newRig(t, tokenTenant+"[tenant.globex]\ntrusted_grains = [\"roles\"]\nnames = [\"globex.test\"]\n", nil)
	wantRefusal(t, r.minion("db0", 3), auth.Pending)
	r.changeKey(enrol.Accept, "db0", store.Pending)
	token := r.token(enrol.Token{Uses: 2, IDGlob: "db*"})

	wantRefusal(t, r.joining("db0", token), nil) // enrolled already, so it gains and spends nothing
	wantRefusal(t, r.joining("web1", token), auth.Pending)
	wantRefusal(t, r.joining("db1", token), nil)
	wantRefusal(t, r.joining("db1", token), nil) // a repeat spends nothing
	wantRefusal(t, r.minion("db2", 3), auth.Pending)
	wantRefusal(t, r.joining("db2", token), nil)
	wantRefusal(t, r.joining("db3", token), auth.Pending)

	revoked, expiring := r.token(enrol.Token{Uses: 1}), time.Now().Add(300*time.Millisecond)
	expired := r.token(enrol.Token{Uses: 1, Expires: expiring})
	check(t, r.handle().Enrol.RevokeToken(t.Context(), "test", revoked.Text(auth.JoinGrain)))
	foreign := must(acquire(must(r.registry.Tenant("globex"))).Enrol.CreateToken(t.Context(), "test", enrol.Token{Uses: 1, Expires: time.Now().Add(time.Hour)}))
	time.Sleep(time.Until(expiring))
	for id, token := range map[string]*value.Map{"db4": revoked, "db5": expired, "db6": value.MapOf(auth.JoinGrain, foreign)} {
		wantRefusal(t, r.joining(id, token), auth.Pending)
	}
	wantJSON(t, "those with the role", r.resolve("grain", "roles:db"), `["db1","db2"]`)

	secret := must(auth.ParseJoinToken(token.Text(auth.JoinGrain))).Secret
	check(t, r.Close())
	if strings.Contains(lab.ReadFile(t, r.Config().DatabasePath()), secret) || strings.Contains(fmt.Sprint(r.logs.All()), secret) {
		t.Error("the token's secret is in the database or the log")
	}
}

func TestATokenGivesItsGrainsUnderAutoAcceptToo(t *testing.T) {
	r := newRig(t, tokenTenant+"auto_accept = true\n", nil)
	token := r.token(enrol.Token{Uses: 1})
	wantRefusal(t, r.joining("db1", token), nil)
	wantRefusal(t, r.joining("db2", token), nil)
	wantJSON(t, "those with the role", r.resolve("grain", "roles:db"), `["db1"]`)
}
