package api

import (
	"time"

	"strait/internal/acl"
	"strait/internal/master"
	"strait/internal/review"
	"strait/internal/value"
)

func trustRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/trust/{minion}", acl.Trust, showTrust},
		{"PATCH /v1/tenants/{tenant}/trust/{minion}", acl.Trust, setTrust},
		{"DELETE /v1/tenants/{tenant}/trust/{minion}", acl.Trust, unsetTrust},
		{"POST /v1/tenants/{tenant}/trust/{minion}/sign", acl.Trust, signGrains},
		{"POST /v1/tenants/{tenant}/trust/{minion}/revoke", acl.Trust, revokeTrust},
		{"GET /v1/tenants/{tenant}/tokens", acl.Tokens, listJoinTokens},
		{"POST /v1/tenants/{tenant}/tokens", acl.Tokens, createJoinToken},
		{"DELETE /v1/tenants/{tenant}/tokens/{id}", acl.Tokens, revokeJoinToken},
	}
}

// maxTTL keeps an expiry within what a time.Duration holds.
const maxTTL = 100 * 365 * 24 * time.Hour

// A Grant asks for a signed grain or, with IDGlob and Uses, a join token.
type Grant struct {
	Grains *value.Map `json:"grains,omitempty"`
	TTL    float64    `json:"ttl"` // in seconds
	IDGlob string     `json:"id_glob,omitempty"`
	Uses   int        `json:"uses,omitempty"`
}

func (g Grant) lifetime() time.Duration {
	return time.Duration(min(max(g.TTL, 0), maxTTL.Seconds()) * float64(time.Second))
}

// A Credential is a signed grain or a join token. It is shown only once.
type Credential struct {
	Text string `json:"text"`
}

func showTrust(r *request) (any, error) {
	return review.TrustOf(r.ctx, r.tenant, r.http.PathValue("minion"))
}

// setTrust takes a map of grains, and leaves the minion's others as they are.
func setTrust(r *request) (any, error) {
	grains := &value.Map{}
	if err := r.decode(grains); err != nil {
		return nil, err
	}
	if grains.Len() == 0 {
		return nil, invalid("the body must be a map with at least one grain")
	}
	return nil, r.tenant.SetTrust(r.ctx, r.who.name, r.http.PathValue("minion"), grains)
}

// unsetTrust takes key, any number of times. Without one, it unsets all.
func unsetTrust(r *request) (any, error) {
	return nil, r.tenant.UnsetTrust(r.ctx, r.who.name, r.http.PathValue("minion"), r.http.URL.Query()["key"])
}

func signGrains(r *request) (any, error) {
	var g Grant
	if err := r.decode(&g); err != nil {
		return nil, err
	}
	text, err := r.tenant.SignGrains(r.ctx, r.who.name, r.http.PathValue("minion"), g.Grains, g.lifetime())
	return Credential{text}, err
}

func revokeTrust(r *request) (any, error) {
	return nil, r.tenant.RevokeTrust(r.ctx, r.who.name, r.http.PathValue("minion"))
}

func listJoinTokens(r *request) (any, error) { return r.tenant.Tokens(r.ctx) }

func createJoinToken(r *request) (any, error) {
	var g Grant
	if err := r.decode(&g); err != nil {
		return nil, err
	}
	if g.Grains.Len() > 0 { // whoever holds the token can have them
		if err := r.require(acl.Trust, ""); err != nil {
			return nil, err
		}
	}
	spec := master.Token{IDGlob: g.IDGlob, Grains: g.Grains.Copy(), Uses: g.Uses, Expires: time.Now().Add(g.lifetime())}
	text, err := r.tenant.CreateToken(r.ctx, r.who.name, spec)
	return Credential{text}, err
}

func revokeJoinToken(r *request) (any, error) {
	return nil, r.tenant.RevokeToken(r.ctx, r.who.name, r.http.PathValue("id"))
}
