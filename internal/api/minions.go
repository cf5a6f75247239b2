package api

import (
	"cmp"
	"strings"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/value"
)

// listKeys takes match, which is globs joined by commas, and pub=true for the text of each key.
func listKeys(r *route.Request) (any, error) {
	return r.Caller.Keys().List(r.Ctx, strings.Split(cmp.Or(r.Query("match"), "*"), ","), r.Query("pub") == "true")
}

func listLocalKeys(r *route.Request) (any, error) { return r.Caller.Keys().Local(r.Ctx) }

func changeKeys(r *route.Request, keys *[]client.Key) (any, error) {
	return r.Caller.Keys().Change(r.Ctx, client.KeyAct(r.Path("act")), *keys)
}

func showTrust(r *route.Request) (any, error) { return r.Caller.Trust().Show(r.Ctx, r.Path("minion")) }

func setTrust(r *route.Request, grains *value.Map) (any, error) {
	return nil, r.Caller.Trust().Set(r.Ctx, r.Path("minion"), grains)
}

// unsetTrust takes key, any number of times.
func unsetTrust(r *route.Request) (any, error) {
	return nil, r.Caller.Trust().Unset(r.Ctx, r.Path("minion"), r.HTTP.URL.Query()["key"])
}

func signGrains(r *route.Request, asked *client.CredentialRequest) (any, error) {
	return r.Caller.Trust().Sign(r.Ctx, r.Path("minion"), *asked)
}

func revokeTrust(r *route.Request) (any, error) {
	return nil, r.Caller.Trust().Revoke(r.Ctx, r.Path("minion"))
}

func listJoinTokens(r *route.Request) (any, error) { return r.Caller.Tokens().List(r.Ctx) }

func createJoinToken(r *route.Request, asked *client.CredentialRequest) (any, error) {
	return r.Caller.Tokens().Create(r.Ctx, *asked)
}

func revokeJoinToken(r *route.Request) (any, error) {
	return nil, r.Caller.Tokens().Revoke(r.Ctx, r.Path("id"))
}

func envsOf(r *route.Request) pillar.Query {
	return pillar.Query{SaltEnv: r.Query("saltenv"), PillarEnv: r.Query("pillarenv")}
}

// showPillar takes details=true, to add the warnings and what needed Python.
func showPillar(r *route.Request) (any, error) {
	if r.Query("details") == "true" {
		return r.Caller.Review().PillarDetails(r.Ctx, r.Path("minion"), envsOf(r))
	}
	return r.Caller.Review().Pillar(r.Ctx, r.Path("minion"), envsOf(r))
}

// explainMinion takes file, a salt:// URL, to explain only that.
func explainMinion(r *route.Request) (any, error) {
	if r.HTTP.URL.Query().Has("file") {
		return r.Caller.Review().ExplainFile(r.Ctx, r.Path("minion"), r.Query("file"))
	}
	return r.Caller.Review().Explain(r.Ctx, r.Path("minion"), envsOf(r))
}

// explainWho takes either file, a salt:// URL, or pillar, a key.
func explainWho(r *route.Request) (any, error) {
	switch query := r.HTTP.URL.Query(); {
	case query.Has("file") == query.Has("pillar"):
		return nil, refusal.Invalidf("give either file or pillar")
	case query.Has("file"):
		return r.Caller.Review().WhoReads(r.Ctx, query.Get("file"))
	default:
		return r.Caller.Review().WhoHasPillar(r.Ctx, query.Get("pillar"))
	}
}

func diagnose(r *route.Request) (any, error) {
	return r.Caller.Review().Diagnose(r.Ctx, r.Path("minion"))
}
