package saltapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/ops"
	"strait/internal/value"
)

// maxHook is a push of many commits. What the tenant's max_event_size does not hold is left out of the event.
const maxHook = 4 << 20

// signatureHeaders hold an HMAC-SHA256 of the body: from GitHub, Bitbucket, Gitea and Forgejo, and Gogs. GitLab sends the
// secret itself.
var signatureHeaders = []string{"X-Hub-Signature-256", "X-Hub-Signature", "X-Gitea-Signature", "X-Gogs-Signature"}

const gitLabHeader = "X-Gitlab-Token"

func postHook(r *route.Request) (any, error) {
	hook, err := admitHook(r)
	if err != nil {
		return nil, err
	}
	body, err := r.Body(maxHook)
	if err != nil {
		return nil, err
	}
	return value.MapOf("success", true), hook.Send(r.Ctx, ops.Post{
		Tag: strings.Trim(r.Path("tag"), "/"), Body: body, Headers: harmlessHeaders(r),
		SignedWith: func(secret string) bool { return signedWith(r, secret, body) },
		Parse:      func() (any, error) { return parseBody(r, body, true) },
	})
}

func admitHook(r *route.Request) (ops.Hook, error) {
	if r.Anonymous() {
		tenant, host := r.TenantHint(nil)
		return r.Ops.HookWithoutLogin(r.Ctx, r.Origin(), tenant, host)
	}
	if err := admitCommand(r, nil); err != nil {
		return ops.Hook{}, err
	}
	return r.Caller.Hook(r.Ctx)
}

func signedWith(r *route.Request, secret string, body []byte) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	signature := []byte(hex.EncodeToString(mac.Sum(nil)))
	given, wanted := sha256.Sum256([]byte(r.HTTP.Header.Get(gitLabHeader))), sha256.Sum256([]byte(secret)) // of one length
	return hmac.Equal(given[:], wanted[:]) ||
		slices.ContainsFunc(signatureHeaders, func(name string) bool {
			return hmac.Equal([]byte(strings.TrimPrefix(r.HTTP.Header.Get(name), "sha256=")), signature)
		})
}

// harmlessHeaders leaves out those that prove the caller, since others read the event.
func harmlessHeaders(r *route.Request) *value.Map {
	secret := append([]string{client.TokenHeader, gitLabHeader, "Authorization", "Proxy-Authorization", "Cookie"}, signatureHeaders...)
	headers := value.MapOf("Remote-Addr", r.Origin().Source, "Host", r.HTTP.Host)
	for _, name := range slices.Sorted(maps.Keys(r.HTTP.Header)) {
		if !slices.Contains(secret, name) && !headers.Has(name) {
			headers.Set(name, strings.Join(r.HTTP.Header[name], ", "))
		}
	}
	return headers
}
