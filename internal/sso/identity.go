package sso

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// These bound what is stored for a user.
const (
	maxSubject = 255 // as in OpenID Connect Core, section 2
	maxGroups  = 64 << 10
	maxRefresh = 16 << 10
)

// An Identity is what a provider says of a user. Only the provider's issuer and the Subject say who that is.
type Identity struct {
	Subject string
	Label   string   // a user name or an e-mail address, for people to read
	Groups  []string // sorted
	Refresh string   // the token for [Provider.Confirm], if the provider gave one
}

// verify checks the signature, issuer, audience and expiry of the ID token among tokens. It returns nil if there is none.
func (p *Provider) verify(ctx context.Context, d *discovery, tokens *oauth2.Token) (*oidc.IDToken, error) {
	raw, _ := tokens.Extra("id_token").(string)
	if raw == "" {
		return nil, nil
	}
	id, err := d.Verifier(&oidc.Config{ClientID: p.ID}).Verify(ctx, raw)
	if err != nil {
		return nil, refused("%.400s", err.Error())
	}
	var party struct {
		Client string `json:"azp"`
	}
	if err := id.Claims(&party); err != nil || party.Client != "" && party.Client != p.ID {
		return nil, refused("the ID token was made for another client")
	}
	if id.Subject == "" || len(id.Subject) > maxSubject || strings.ContainsFunc(id.Subject, unicode.IsControl) {
		return nil, refused("the ID token's subject must be 1 to %d printable characters", maxSubject)
	}
	return id, nil
}

// identify reads the claims of an ID token, which may be nil. It asks the UserInfo endpoint if they lack the groups.
func (p *Provider) identify(ctx context.Context, d *discovery, subject string, id *oidc.IDToken, tokens *oauth2.Token) (Identity, error) {
	claims, name := map[string]any{}, cmp.Or(p.GroupsClaim, "groups")
	if id != nil {
		if err := id.Claims(&claims); err != nil {
			return Identity{}, unavailable(err)
		}
	}
	if claim(claims, name) == nil && d.UserInfoEndpoint() != "" {
		info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		if err != nil {
			return Identity{}, unavailable(err)
		} else if info.Subject != subject {
			return Identity{}, refused("its UserInfo is about another user")
		} else if err := info.Claims(&claims); err != nil {
			return Identity{}, unavailable(err)
		}
	}
	username, _ := claims["preferred_username"].(string)
	email, _ := claims["email"].(string)
	who := Identity{Subject: subject, Label: cmp.Or(username, email), Groups: groupsIn(claim(claims, name)), Refresh: tokens.RefreshToken}
	if len(strings.Join(who.Groups, " ")) > maxGroups || len(who.Refresh) > maxRefresh {
		return Identity{}, refused("a user's groups may take %d KiB, and a refresh token %d KiB", maxGroups>>10, maxRefresh>>10)
	}
	return who, nil
}

// claim returns the claim of a name or, failing that, at a path such as realm_access.roles.
func claim(claims map[string]any, name string) any {
	if v, ok := claims[name]; ok {
		return v
	}
	outer, rest, _ := strings.Cut(name, ".")
	if inner, ok := claims[outer].(map[string]any); ok {
		return claim(inner, rest)
	}
	return nil
}

// groupsIn takes a list of groups, a single one, or an object whose keys are the groups.
func groupsIn(claim any) (groups []string) {
	switch claim := claim.(type) {
	case string:
		groups = []string{claim}
	case map[string]any:
		groups = slices.Collect(maps.Keys(claim))
	case []any:
		for _, item := range claim {
			if group, ok := item.(string); ok {
				groups = append(groups, group)
			}
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
