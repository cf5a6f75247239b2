package master

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

func TestAnOpenTokenGainsNothingByItsChoiceOfID(t *testing.T) {
	r := newRig(t, "[tenant.acme]\ntrusted_grains = ['roles', 'stage', 'site', 'backup', 'tier']\npolicy = 'policy.yaml'\ntrusted_command = './cmdb'\n",
		map[string]string{
			"policy.yaml": `groups: {all: '*'}
grains:
  - {target: 'vault*', set: {stage: prod}}
  - {target: 'L@pay01', set: {stage: pci}}
  - {target: 'G@id:mail*', set: {stage: mail}}
  - {target: '*out and not bad*', set: {tier: 1}}
  - {target: 'N@all', set: {stage: dev}}
  - {target: 'G@roles:db', set: {backup: true}}
`,
			"cmdb": "#!/bin/sh\ncase $1 in cmdb01) echo '{\"site\": \"hq\"}';; broken) exit 1;; *) echo '{\"site\": \"ams\"}';; esac\n",
		})
	check(t, r.handle().Trust.Set(t.Context(), "test", "ca01", value.MapOf("roles", "ca")))
	check(t, r.handle().Trust.Set(t.Context(), "test", "db01", dbRole)) // which the token gives too
	open := r.token(enrol.Token{Uses: 2})

	for id, why := range map[string]string{
		"ca01": "roles from the operator", "vault01": "stage from the policy (policy.yaml:3)", "pay01": "stage from the policy",
		"mail01": "stage from the policy", "scout": "tier from the policy", "cmdb01": "site from the command",
	} {
		wantRefusal(t, r.joining(id, open), auth.Pending)
		wantRefusal(t, r.joining(id, open), auth.Pending) // nor once it is pending
		if told := fmt.Sprint(must(r.acme().Diagnose(t.Context(), id)).Attempts); !strings.Contains(told, why) || !strings.Contains(told, "without --id") {
			t.Errorf("%s: diagnose says %s", id, told)
		}
	}
	r.joining("broken", open).wantNoSignIn()
	if uses := must(r.handle().Enrol.Tokens(t.Context()))[0].Uses; uses != 2 {
		t.Errorf("%d uses are left", uses)
	}

	wantRefusal(t, r.joining("web01", open), nil)
	wantRefusal(t, r.joining("db01", open), nil)
	wantRefusal(t, r.joining("ca01", r.token(enrol.Token{Uses: 1, IDGlob: "ca*"})), nil)
	wantJSON(t, "those with the operator's role", r.resolve("grain", "roles:ca"), `["ca01"]`)
}

func TestATargetIsNoID(t *testing.T) {
	r := newRig(t, tokenTenant+"auto_accept = true\n", nil)
	acme, ctx := r.acme(), t.Context()
	for _, target := range []string{"web*", "web0?", "web[12]", "web01,web02", "G@os:Debian", "web01 or web02"} {
		_, errSign := acquire(acme).Trust.Sign(ctx, "test", target, dbRole, time.Hour)
		for _, err := range []error{
			errSign, acquire(acme).Trust.Set(ctx, "test", target, dbRole), acquire(acme).Trust.Unset(ctx, "test", target, nil), acquire(acme).Trust.Revoke(ctx, "test", target),
		} {
			if !refusal.Is(err, refusal.Invalid) || !strings.Contains(err.Error(), "in the policy") {
				t.Errorf("%s: %v", target, err)
			}
		}
	}
	r.signedIn("odd[1]", 3)
	check(t, acquire(acme).Trust.Set(ctx, "test", "odd[1]", dbRole))
	check(t, acquire(acme).Trust.Set(ctx, "test", "app@host.example.com", dbRole))

	check(t, acme.Rows().Update(ctx, func(tx *store.Tx) error {
		return tx.PutGrants("web*", policy.FromOperator, store.GrantRow{Grains: dbRole})
	}))
	check(t, acquire(acme).Trust.Unset(ctx, "test", "web*", nil))
}

const rejectingTenant = openTenant + "autoreject_file = 'reject'\n"

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	return must(unicode.UTF16(order, bom).NewEncoder().String(text))
}

func TestAnAutorejectFileAsPeopleSaveIt(t *testing.T) {
	const list = "bad01\r\n\r\n# a comment\r\nold\\d{1,3}\r\n"
	r := newRig(t, openTenant, nil)
	for i, saved := range []string{
		utf16(unicode.LittleEndian, unicode.UseBOM, list), utf16(unicode.BigEndian, unicode.UseBOM, list), "\ufeff" + list, strings.ReplaceAll(list, "\n", ""),
	} {
		r.write("reject", saved)
		check(t, r.Reload(must(r.load(rejectingTenant))))
		check(t, r.acme().Setup().CheckEnrolment())
		wantRefusal(t, r.minion("bad01", 3), auth.Rejected)
		wantRefusal(t, r.minion(fmt.Sprint("old", i), 3), auth.Rejected)
		wantRefusal(t, r.minion(fmt.Sprint("web", i), 3), nil)
		r.changeKey(enrol.Delete, "bad01", store.Rejected)
	}
}

func TestAnAutorejectFileFailsClosed(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 3)
	for _, c := range []struct{ saved, want string }{
		{"", "no such file"},
		{utf16(unicode.LittleEndian, unicode.IgnoreBOM, "bad01\n"), "UTF-16 without a byte order mark"},
		{"bad01  # stolen\n", "would match no id"},
		{"'bad01'\n", "would match no id"},
		{"- bad01\n", "would match no id"},
		{"bad01,bad02\n", "would match no id"},
	} {
		if c.saved != "" {
			r.write("reject", c.saved)
		}
		check(t, r.Reload(must(r.load(rejectingTenant))))
		wantFailure(t, r.acme().Setup().CheckEnrolment(), c.want)
		r.minion("bad01", 3).wantNoSignIn()
		r.signedIn("web01", 3)
	}
	wantJSON(t, "the keys", r.keys("acme"), `["web01 accepted"]`)

	r.write("reject", "")
	lab.Eventually(t, "an empty list to admit", func() bool { return r.acme().Setup().CheckEnrolment() == nil })
	check(t, r.Reload(must(r.load(rejectingTenant))))
	r.signedIn("web02", 3)
}

// wantNoSignIn sends a sign-in and then a request that is always answered. The first answer must be to the second.
func (m *minion) wantNoSignIn() {
	m.rig.t.Helper()
	_, _ = m.SignIn(func(load *value.Map) (*value.Map, error) {
		check(m.rig.t, m.send(value.MapOf("enc", "clear", "load", load, "version", 3)))
		if body, err := m.exchange(value.MapOf("enc", "aes", "version", 3)); body != signInAgain {
			m.rig.t.Errorf("the sign-in of %s was answered: %v, %v", m.ID, body, err)
		}
		return nil, errSignInAgain
	})
}

func TestAutosignListsAreChecked(t *testing.T) {
	r := newRig(t, "[tenant.acme]\nautosign_file = 'sign'\nautosign_grains_dir = 'grains'\n", nil)
	wantFailure(t, r.acme().Setup().CheckEnrolment(), "master.toml:4: autosign_file")
	wantFailure(t, r.acme().Setup().CheckEnrolment(), "master.toml:5: autosign_grains_dir")
	wantRefusal(t, r.minion("web01", 3), auth.Pending)

	r.write("sign", utf16(unicode.LittleEndian, unicode.UseBOM, "web01\r\n"))
	r.write("grains/os", utf16(unicode.LittleEndian, unicode.UseBOM, "Rocky Linux\r\n"))
	check(t, r.Reload(must(LoadConfig(filepath.Join(r.dir, "master.toml")))))
	check(t, r.acme().Setup().CheckEnrolment())
	wantRefusal(t, r.minion("web01", 3), nil)
	wantRefusal(t, r.joining("db01", value.MapOf("os", "Rocky Linux")), nil)

	check(t, os.Chmod(filepath.Join(r.dir, "grains/os"), 0o666))
	wantFailure(t, r.acme().Setup().CheckEnrolment(), "anyone may write to it")
}
