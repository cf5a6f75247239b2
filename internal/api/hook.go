package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"strait/internal/master"
	"strait/internal/value"
)

const (
	// maxHook is a push of many commits. What the tenant's max_event_size does not hold is left out of the event.
	maxHook    = 4 << 20
	maxHookTag = 1024
	// gitHook is the hook that also fetches the tenant's git remotes.
	gitHook = "git"
)

// signatureHeaders hold an HMAC-SHA256 of the body: from GitHub, Bitbucket, Gitea and Forgejo, and Gogs. GitLab sends the
// secret itself.
var signatureHeaders = []string{"X-Hub-Signature-256", "X-Hub-Signature", "X-Gitea-Signature", "X-Gogs-Signature"}

const gitLabHeader = "X-Gitlab-Token"

// postHook raises an event with what was posted.
func postHook(r *request) (any, error) {
	name := strings.Trim(r.http.PathValue("tag"), "/")
	if len(name) > maxHookTag || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, invalid("this path cannot be a tag")
	}
	body, err := r.admitHook()
	if err != nil {
		return nil, err
	}
	if err := r.keepPace("hooks", limit{"hook " + r.tenant.Name(), 100, 100 * time.Millisecond}); err != nil {
		return nil, err
	}

	data := value.MapOf("body", "", "post", &value.Map{}, "headers", r.harmlessHeaders())
	if 2*int64(len(body)) <= int64(r.tenant.Config().MaxEventSize) {
		post, err := r.parseBody(body)
		if err != nil {
			return nil, err
		}
		if data.Set("body", string(body)); value.Truth(post) {
			data.Set("post", post)
		}
	} else if name != gitHook {
		return nil, failure(http.StatusRequestEntityTooLarge, "the body is larger than half of max_event_size")
	}
	if name == gitHook {
		// A git host hangs up after a few seconds, and the fetch must go on.
		if err := r.tenant.UpdateRemotes(r.server.ctx); err != nil {
			return nil, err
		}
	}
	return value.MapOf("success", true), r.tenant.Announce(r.server.ctx, strings.TrimSuffix("salt/netapi/hook/"+name, "/"), data)
}

// admitHook takes a user's token, a git host's signature, or anyone if the configuration says so. It returns the body.
func (r *request) admitHook() ([]byte, error) {
	if r.token() != "" || r.ctx.Value(overSocket{}) != nil {
		err := r.admit()
		if err == nil {
			err = r.enter(r.tenantHint(nil))
		}
		if err != nil {
			return nil, err
		}
		body, err := r.body(maxHook)
		if err != nil {
			return nil, err
		}
		return body, r.readmit()
	}
	var tenant *master.Tenant
	if name := r.tenantHint(nil); name == impliedTenant {
		tenant = r.server.master.TenantAt(r.host())
	} else {
		tenant, _ = r.server.master.Tenant(name) // a stranger is not told which exist
	}
	open := r.server.master.Config().API.WebhookDisableAuth
	if tenant == nil || tenant.Config().WebhookSecret == "" && !open {
		return nil, errNoLogin
	}
	guesses := limit{"hook from " + r.source(), 20, time.Second}
	if err := r.checkPace("hooks with a wrong signature", guesses); err != nil {
		return nil, err
	}
	body, err := r.body(maxHook)
	if secret := tenant.Config().WebhookSecret; err == nil && secret != "" && !r.signedWith(secret, body) {
		r.server.pace.spend(guesses)
		return nil, errNoLogin
	}
	r.tenant = tenant
	return body, err
}

func (r *request) signedWith(secret string, body []byte) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	signature := []byte(hex.EncodeToString(mac.Sum(nil)))
	return hmac.Equal([]byte(hashToken(r.http.Header.Get(gitLabHeader))), []byte(hashToken(secret))) ||
		slices.ContainsFunc(signatureHeaders, func(name string) bool {
			return hmac.Equal([]byte(strings.TrimPrefix(r.http.Header.Get(name), "sha256=")), signature)
		})
}

// harmlessHeaders leaves out those that prove the caller, since others read the event.
func (r *request) harmlessHeaders() *value.Map {
	secret := append([]string{tokenHeader, gitLabHeader, "Authorization", "Proxy-Authorization", "Cookie"}, signatureHeaders...)
	headers := value.MapOf("Remote-Addr", r.source(), "Host", r.http.Host)
	for _, name := range slices.Sorted(maps.Keys(r.http.Header)) {
		if !slices.Contains(secret, name) && !headers.Has(name) {
			headers.Set(name, strings.Join(r.http.Header[name], ", "))
		}
	}
	return headers
}
