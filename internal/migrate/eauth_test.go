package migrate

import "testing"

func TestExternalAuth(t *testing.T) {
	t.Parallel()
	const settings = `
external_auth:
  ldap: {ann.lee: [test, '@jobs'], 'ops%': [{'web*': [state]}, {'@runner': [manage]}]}
  rest: {^url: 'https://login.example'}
auth.ldap.groupou: ''
permissive_acl: true
`
	s := newSite(t, settings, nil)
	s.SaltPython = "/opt/salt/bin/python3"
	s.run("external_auth is carried with .*", `external_auth is set, so python = "host"`)
	s.wantLines(
		`python = "host"`, `salt_options = { "auth.ldap.groupou" = "", permissive_acl = true }`,
		`external_auth.ldap = { "ann.lee" = ["test.*", "@jobs"], "ops%" = [{ "web*" = ["state.*"] }, { "@runner" = ["manage.*"] }] }`,
		`external_auth.rest = { "^url" = "https://login.example" }`,
	)

	newSite(t, "external_auth: {pam: {ann: [{'*': [{cmd.run: {args: [ls]}}]}]}}", nil).wantBlocked("external_auth.arguments")

	s = newSite(t, settings, nil)
	s.Without = []string{"external_auth"}
	if s.run(); s.open().Config().ExternalAuth.Any() || s.open().Setup().Python.Enabled() {
		t.Error("it was carried, although the operator chose to go without")
	}
}
