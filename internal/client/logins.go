package client

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"time"
)

// A Link lets its holder add one administrator to a tenant.
type Link struct {
	URL     string    `json:"url" doc:"It starts with a slash if the master does not know its own address."`
	Expires time.Time `json:"expires"`
}

// welcomePath has the secret in the fragment, which a browser sends to no server.
const welcomePath = "/console/#welcome/"

// LinkPath returns what follows the master's URL in a one-time link.
func LinkPath(tenant, secret string) string { return welcomePath + tenant + "/" + secret }

// A Welcome redeems a [Link].
type Welcome struct {
	Tenant   string `json:"tenant"`
	Secret   string `json:"secret" doc:"The link ends with the tenant, a slash and this."`
	Username string `json:"username"`
	Password string `json:"password"`
}

// ParseLink returns the master's URL from a one-time link, and a Welcome that still lacks the name and the password.
func ParseLink(link string) (master string, w Welcome, err error) {
	master, rest, _ := strings.Cut(strings.TrimSpace(link), welcomePath)
	w.Tenant, w.Secret, _ = strings.Cut(rest, "/")
	if master == "" || w.Secret == "" {
		return "", w, errors.New("a one-time link looks like https://salt.example.com" + LinkPath("TENANT", "SECRET"))
	}
	return master, w, nil
}

// Operators stands for the host's operators where single sign-on names a tenant. No tenant can have this name.
const Operators = "_operators"

// SSOPath follows the master's URL in a provider's redirect URL, and is followed by a tenant's name or by [Operators].
const SSOPath = "/console/sso/"

// An SSOOffer says who has a login provider.
type SSOOffer struct {
	Tenants   bool `json:"tenants" doc:"Whether any tenant has."`
	Operators bool `json:"operators"`
}

// An SSORequest begins a login at a provider.
type SSORequest struct {
	Tenant string `json:"tenant,omitempty" doc:"Or _operators. By default, the one at this host name, or else the default or only one."`
}

// An SSOFlow is a login that has begun.
type SSOFlow struct {
	URL     string `json:"url" doc:"The provider's page, for a browser."`
	Secret  string `json:"secret" doc:"Keep it for the answer."`
	Console string `json:"console" doc:"Where the browser will come back."`
}

// An SSOAnswer finishes an [SSOFlow].
type SSOAnswer struct {
	Secret string `json:"secret"`
	Answer string `json:"answer" doc:"The URL that the provider sent the browser to, or its end, from sso/ on."`
}

// Parse returns the tenant, or [Operators], and the provider's query.
func (a SSOAnswer) Parse() (tenant string, query url.Values, err error) {
	address, text, _ := strings.Cut(strings.TrimSpace(a.Answer), "?")
	if query, err = url.ParseQuery(text); err != nil || !query.Has("state") {
		return "", nil, errors.New("the answer should look like sso/TENANT?code=…&state=…; copy all of it")
	}
	return path.Base(address), query, nil
}
