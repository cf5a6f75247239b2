package migrate

import (
	"slices"
	"strings"

	"strait/internal/value"
)

// loginOptions are read by Salt's Python alone, when it checks a login.
const loginOptions = "auth.* eauth_acl_module permissive_acl django_auth_*"

// carryLogins carries external_auth, with patterns that allow here what they allowed in Salt.
func (im *importer) carryLogins() {
	written := im.salt.Map.Map("external_auth")
	im.handled["external_auth"] = true
	if written.Len() == 0 {
		return
	}
	if slices.Contains(im.Without, "external_auth") || !im.needPython("external_auth is set") {
		im.salt.blockf("external_auth", "is not carried: nobody can log in to the API until you add them with master user add, which takes the same lists of rights")
		return
	}
	backends := &value.Map{}
	for backend := range written.All() {
		users := written.Map(backend).Copy()
		for user, rights := range written.Map(backend).All() {
			if !strings.HasPrefix(value.Str(user), "^") { // a setting of the module's
				users.Set(user, im.userRights(value.AsList(rights)))
			}
		}
		backends.Set(backend, users)
	}
	if !value.Equal(backends, written) {
		im.salt.warnf("external_auth", "is carried with .* after its patterns, since Salt matches only the start of a name; remove it where a whole name is meant")
	}
	if written.Has("pam") {
		im.salt.warnf("external_auth", "has pam, which runs as the master's user; to check local passwords, that user must be able to read /etc/shadow")
	}
	im.carry("external_auth", backends)
}

// userRights is [importer.functions] for a list that may hold rights such as @runner, which are names and not patterns.
func (im *importer) userRights(entries []any) []any {
	converted := im.functions("external_auth", entries)
	for i, entry := range entries {
		if name, isText := entry.(string); isText && strings.HasPrefix(name, "@") {
			converted[i] = name
		}
	}
	return converted
}
