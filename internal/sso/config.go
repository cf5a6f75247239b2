package sso

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"strait/internal/acl"
	"strait/internal/config"
	"strait/internal/value"
)

const (
	defaultRecheck = 5 * time.Minute
	minRecheck     = time.Second
	maxRecheck     = 24 * time.Hour
)

// Config is an oidc table: a tenant's, or the one under [api] for the host's operators.
type Config struct {
	Client
	Rights    GroupRights     `toml:"rights"`
	Recheck   config.Duration `toml:"recheck"`   // how long the provider's word about a user holds
	Passwords *bool           `toml:"passwords"` // whether they work too
}

// Client is the keys that decide whether a login at the provider succeeds.
type Client struct {
	Issuer      string   `toml:"issuer"`
	ID          string   `toml:"client_id"`
	Secret      string   `toml:"client_secret"`
	CACerts     string   `toml:"ca_certs"` // PEM, in place of the system's authorities
	Scopes      []string `toml:"scopes"`
	Prompt      string   `toml:"prompt"`
	GroupsClaim string   `toml:"groups_claim"`
}

// GroupRights has the rights of each group's members.
type GroupRights map[string]*acl.List

// UnmarshalTOML takes a table of lists.
func (g *GroupRights) UnmarshalTOML(data any) (err error) {
	table, ok := value.FromTOML(data).(*value.Map)
	if !ok {
		return errors.New(`expected a table such as { platform = ["@admin"] }`)
	}
	*g = GroupRights{}
	for group, v := range table.All() {
		entries, isList := v.([]any)
		if !isList {
			return fmt.Errorf("%q needs a list of rights; quote a group that has a dot", group)
		}
		if (*g)[value.Str(group)], err = acl.Parse(entries); err != nil {
			return fmt.Errorf("%q: %w", group, err)
		}
	}
	return nil
}

// Of returns the rights of a member of some groups, or nil if none of them is listed.
func (g GroupRights) Of(groups []string) *acl.List {
	var lists []*acl.List
	for _, group := range groups {
		if list := g[group]; list != nil {
			lists = append(lists, list)
		}
	}
	if lists == nil {
		return nil
	}
	return acl.Union(lists...)
}

// chosenByUsers are the standard claims that many providers let users edit, or give to somebody else later.
var chosenByUsers = []string{"email", "preferred_username", "name", "nickname"}

// Check refuses a table that could not work, or would not be safe. It asks the provider nothing.
func (c *Config) Check() error {
	issuer, err := url.Parse(c.Issuer)
	switch recheck := time.Duration(c.Recheck); {
	case c.Issuer == "" || c.ID == "":
		return errors.New("issuer and client_id are both needed")
	case err != nil || !isSecure(issuer) || issuer.User != nil || issuer.RawQuery != "" || issuer.Fragment != "":
		return errors.New("issuer must be a URL such as https://login.example.com, with no password and no query")
	case len(c.Rights) == 0:
		return errors.New(`rights must name the groups that may log in, as in rights = { platform = ["@admin"] }`)
	case slices.Contains(chosenByUsers, c.GroupsClaim):
		return fmt.Errorf(`groups_claim cannot be %q, which does not identify a user; to give rights to single users, use "sub"`, c.GroupsClaim)
	case recheck != 0 && (recheck < minRecheck || recheck > maxRecheck):
		return fmt.Errorf("recheck must be from %s to %s", config.Duration(minRecheck), config.Duration(maxRecheck))
	case c.CACerts != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(c.CACerts)):
		return errors.New("ca_certs must be the certificates themselves, in PEM, and not the name of a file")
	}
	return nil
}

// CheckForOperators is Check for the host's table. An operator may do everything, so lesser rights would mislead.
func (c *Config) CheckForOperators() error {
	for group, list := range c.Rights {
		if !list.Holds(acl.Admin).All {
			return fmt.Errorf(`an operator may do everything, so the rights of %q must be ["@admin"]`, group)
		}
	}
	return c.Check()
}

// AllowsPasswords reports whether users may also log in by a password. A nil table allows it.
func (c *Config) AllowsPasswords() bool { return c == nil || c.Passwords == nil || *c.Passwords }
