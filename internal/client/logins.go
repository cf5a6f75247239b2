package client

import (
	"errors"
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
