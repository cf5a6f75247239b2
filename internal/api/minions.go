package api

import (
	"cmp"
	"strings"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/enrol"
	"strait/internal/installer"
	"strait/internal/ops"
	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/review"
	"strait/internal/tenant"
	"strait/internal/value"
)

// listKeys takes match and state, which are globs and states joined by commas, and pub=true for the text of each key.
func listKeys(r *route.Request) ([]client.Key, error) {
	search := ops.KeySearch{Globs: strings.Split(cmp.Or(r.Query("match"), "*"), ","), WithText: r.Query("pub") == "true"}
	for state := range strings.FieldsFuncSeq(r.Query("state"), func(r rune) bool { return r == ',' }) {
		search.States = append(search.States, client.KeyState(state))
	}
	return r.Caller.Keys().List(r.Ctx, search)
}

func listLocalKeys(r *route.Request) (*value.Map, error) { return r.Caller.Keys().Local(r.Ctx) }

func changeKeys(r *route.Request, keys *[]client.Key) ([]client.Key, error) {
	return r.Caller.Keys().Change(r.Ctx, client.KeyAct(r.Path("act")), *keys)
}

func showTrust(r *route.Request) (review.Trust, error) {
	return r.Caller.Trust().Show(r.Ctx, r.Path("minion"))
}

func setTrust(r *route.Request, grains *value.Map) error {
	return r.Caller.Trust().Set(r.Ctx, r.Path("minion"), grains)
}

// unsetTrust takes key, any number of times.
func unsetTrust(r *route.Request) error {
	return r.Caller.Trust().Unset(r.Ctx, r.Path("minion"), r.QueryAll("key"))
}

func signGrains(r *route.Request, asked *client.CredentialRequest) (client.Credential, error) {
	return r.Caller.Trust().Sign(r.Ctx, r.Path("minion"), *asked)
}

func revokeTrust(r *route.Request) error {
	return r.Caller.Trust().Revoke(r.Ctx, r.Path("minion"))
}

func listJoinTokens(r *route.Request) ([]enrol.Token, error) { return r.Caller.Tokens().List(r.Ctx) }

func createJoinToken(r *route.Request, asked *client.TokenRequest) (client.NewToken, error) {
	return r.Caller.Tokens().CreateWithCommand(r.Ctx, *asked, installer.DialledURL(r.HTTP))
}

func revokeJoinToken(r *route.Request) error {
	return r.Caller.Tokens().Revoke(r.Ctx, r.Path("id"))
}

func envsOf(r *route.Request) pillar.Query {
	return pillar.Query{SaltEnv: r.Query("saltenv"), PillarEnv: r.Query("pillarenv")}
}

// showPillar takes details=true, to add the warnings and what needed Python.
func showPillar(r *route.Request) (*value.Map, error) {
	if r.Query("details") == "true" {
		return r.Caller.Review().PillarDetails(r.Ctx, r.Path("minion"), envsOf(r))
	}
	return r.Caller.Review().Pillar(r.Ctx, r.Path("minion"), envsOf(r))
}

// explainMinion takes file, a salt:// URL, to explain only that.
func explainMinion(r *route.Request) (any, error) {
	if len(r.QueryAll("file")) > 0 {
		return r.Caller.Review().ExplainFile(r.Ctx, r.Path("minion"), r.Query("file"))
	}
	return r.Caller.Review().Explain(r.Ctx, r.Path("minion"), envsOf(r))
}

// explainWho takes either file, a salt:// URL, or pillar, a key.
func explainWho(r *route.Request) ([]review.Holder, error) {
	switch byFile, byPillar := len(r.QueryAll("file")) > 0, len(r.QueryAll("pillar")) > 0; {
	case byFile == byPillar:
		return nil, refusal.Invalidf("give either file or pillar")
	case byFile:
		return r.Caller.Review().WhoReads(r.Ctx, r.Query("file"))
	default:
		return r.Caller.Review().WhoHasPillar(r.Ctx, r.Query("pillar"))
	}
}

func diagnose(r *route.Request) (tenant.Diagnosis, error) {
	return r.Caller.Review().Diagnose(r.Ctx, r.Path("minion"))
}
