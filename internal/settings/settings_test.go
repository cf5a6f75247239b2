package settings

import (
	"reflect"
	"strings"
	"testing"

	"strait/internal/value"
)

func types(key string) (reflect.Type, error) {
	if strings.HasSuffix(key, "secret") || strings.HasSuffix(key, "password") {
		return reflect.TypeFor[string](), nil
	}
	return reflect.TypeFor[any](), nil
}

// apply takes KEY=VALUE, or -KEY to unset one, and returns the settings or the error as text.
func apply(t *testing.T, stored string, words ...string) string {
	t.Helper()
	before, err := Parse(stored)
	if err != nil {
		t.Fatal(err)
	}
	change := Change{Typed: &value.Map{}}
	for _, word := range words {
		if key, unset := strings.CutPrefix(word, "-"); unset {
			change.Unset = append(change.Unset, key)
		} else {
			key, typed, _ := strings.Cut(word, "=")
			change.Typed.Set(key, typed)
		}
	}
	after, _, err := change.Apply(before, types)
	if err != nil {
		return "error: " + err.Error()
	}
	text, err := Format(after)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(text)
}

func TestValuesAreReadAsTyped(t *testing.T) {
	const stored = "t = { b = 1, a = [1, 2] }"
	for word, want := range map[string]string{
		"x=true": "x = true", "x=terse": `x = "terse"`, "x=a b # c": `x = "a b # c"`, "x=1\ny=2": `x = "1\ny=2"`, "x=1.0": "x = 1.0",
		`x={"z": 1, "y": ["a"]}`: `x = { z = 1, y = ["a"] }`, "x=[oops": "neither TOML nor JSON", `x={"a": null}`: "a value is text",
		"webhook_secret=12345": `webhook_secret = "12345"`, "webhook_secret=[a": `webhook_secret = "[a"`, "x.token=1": `x = { token = "1" }`,
		`t."c.d"=3`: `{ b = 1, a = [1, 2], "c.d" = 3 }`, "t.a.1=5": "a = [1, 5]", "-t.a.0": "a = [2]", "-t.b": "t = { a = [1, 2] }",
		"t.a.2=5": "no item", "t.b.c=1": "not a table", "a b=1": "is not a key", "x=" + strings.Repeat("[", 20) + strings.Repeat("]", 20): "levels deep",
	} {
		if got := apply(t, stored, word); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", word, got, want)
		}
	}
}

func TestAStoredSecretGoesToNoOtherAddress(t *testing.T) {
	const (
		remote  = `gitfs_remotes = [{ url = "https://a.test/r", password = "s3cret" }]`
		inURL   = `gitfs_remotes = ["https://u:s3cret@a.test/r"]`
		salts   = `ext_pillar = [{ git = [{ "main https://s3cret@a.test/r" = [{ root = "p" }] }] }]`
		shared  = `gitfs_remotes = ["https://a.test/r"]` + "\n" + `gitfs_password = "s3cret"`
		oidc    = `oidc = { issuer = "https://a.test", client_secret = "s3cret" }`
		inQuery = `ext_pillar = [{ http_json = { url = "https://a.test/?token=s3cret" } }]`
		python  = `salt_options = { vault = { url = "https://a.test", auth = { token = "s3cret" } } }`
	)
	const kept, refused, gone = "kept", "refused", "gone"
	for _, c := range [][]string{
		{kept, remote, "gitfs_remotes.0.root=salt"},
		{kept, remote, `gitfs_remotes=["https://b.test/r", { root = "salt", password = "(hidden)", url = "https://a.test/r" }]`},
		{refused, remote, "gitfs_remotes.0.url=https://b.test/r"},
		{refused, remote, "gitfs_remotes.0.url=https://a.test/other"},
		{refused, remote, "gitfs_remotes.0.ssl_verify=false"},
		{refused, remote, "gitfs_ssl_verify=false"},
		{refused, remote, "gitfs_remotes.0.root=(hidden)"},
		{refused, remote, `policy_remote={ url = "https://a.test/r", password = "(hidden)" }`},
		{gone, remote, `gitfs_remotes=["https://b.test/r"]`},
		{gone, remote, "gitfs_remotes.0.url=https://b.test/r", "gitfs_remotes.0.password=new"},
		{kept, inURL, `gitfs_remotes=[ "https://u:(hidden)@a.test/r" ]`},
		{refused, inURL, `gitfs_remotes=["https://u:(hidden)@b.test/r"]`},
		{kept, salts, `ext_pillar=[{ nodegroups = {} }, { git = [{ "main https://(hidden)@a.test/r" = [{ root = "q" }] }] }]`},
		{refused, salts, `ext_pillar=[{ git = [{ "main https://(hidden)@b.test/r" = [{ root = "p" }] }] }]`},
		{kept, shared, `gitfs_remotes=[{ url = "https://a.test/r", root = "salt" }]`},
		{refused, shared, `gitfs_remotes=["https://a.test/r", "https://b.test/r"]`},
		{refused, shared, `gitfs_remotes=["https://b.test/r"]`, "gitfs_password=(hidden)"},
		{refused, shared, "gitfs_ssl_verify=false"},
		{gone, shared, "-gitfs_remotes"},
		{gone, shared, `gitfs_remotes=["https://b.test/r"]`, "gitfs_password=new"},
		{kept, `gitfs_password = "s3cret"`, `gitfs_remotes=["https://a.test/r"]`},
		{kept, inQuery, `ext_pillar=[{ nodegroups = {} }, { http_json = { url = "https://a.test/?token=(hidden)" } }]`},
		{refused, inQuery, `ext_pillar=[{ http_json = { url = "https://b.test/?token=(hidden)" } }]`},
		{kept, oidc, `oidc.rights.ops=["@admin"]`},
		{refused, oidc, "oidc.issuer=https://b.test"},
		{kept, python, "salt_options.site.name=ams"},
		{refused, python, "salt_options.vault.url=https://b.test"},
	} {
		text, got := apply(t, c[1], c[2:]...), gone
		if strings.HasPrefix(text, "error: ") {
			got = refused
		}
		if strings.Contains(text, "s3cret") {
			got = kept
		}
		if got != c[0] || got != refused && strings.Contains(text, Hidden) {
			t.Errorf("%s\nwith %q, the secret is %s, not %s: %s", c[1], c[2:], got, c[0], text)
		}
	}
}

func TestSecretsAreHiddenAndNothingElse(t *testing.T) {
	got, err := WithoutSecrets(`
webhook_secret = "s3cret"
gpg_keys = "-----BEGIN PGP PRIVATE KEY BLOCK-----s3cret"
gitfs_remotes = ["git@plain.test:r", "ssh://plain@a.test/r", "https://s3cret@a.test/r", { "https://u:s3c@s3cret@a.test" = [{ privkey = "s3cret" }] }]
ext_pillar = [{ netbox = { api_token = "s3cret", site = "plain" } }, { http_json = { url = "https://a.test/?site=plain&api_key=s3cret" } }]
salt_options = { "mysql.pass" = 53053, url = "mysql://plain:s3cret@db/a", bypass = "plain" }
nodegroups = { token = "plain" }`)
	if err != nil || strings.Contains(got, "s3c") || strings.Contains(got, "53053") || strings.Count(got, "plain") != 7 {
		t.Errorf("%v\n%s", err, got)
	}
}

func FuzzATypedValueIsStoredAsItWasRead(f *testing.F) {
	f.Add("a.b", `{ x = [1, 2.0, "\u007f\t"], "y.z" = {} }`)
	f.Add(`"a b"`, `[{"url": "https://u:p@a.test"}]`)
	f.Fuzz(func(t *testing.T, key, typed string) {
		next, _, err := Change{Typed: value.MapOf(strings.ToValidUTF8(key, ""), strings.ToValidUTF8(typed, ""))}.Apply(&value.Map{}, types)
		if err != nil {
			return
		}
		text, err := Format(next)
		if err != nil {
			return // too deep
		}
		if again, err := Parse(text); err != nil || value.Repr(again) != value.Repr(next) {
			t.Errorf("%v was stored as %s and read as %v, %v", next, text, again, err)
		}
	})
}
