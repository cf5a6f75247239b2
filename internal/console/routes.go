package console

import (
	"net/http"
	"strings"
	"time"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/ops"
	"strait/internal/pillar"
)

const (
	maxPage       = 500 // rows that a list gives at once
	chartPeriods  = 24
	maxChartHours = 366 * 24
)

// Routes serve the pages, and what they ask beside the rest of the API: answers that the master has counted, paged and
// turned into text, so that neither the size of a fleet nor the shape of a return troubles a browser.
func Routes() []route.Route {
	return []route.Route{
		route.New("GET "+Path, route.Open, func(*route.Request) (any, error) { return Handler(), nil }),
		route.New("GET /v1/abilities", route.Login, showAbilities),

		route.New("GET /v1/tenants/{tenant}/start", route.Login, showFirstSteps),
		route.New("GET /v1/tenants/{tenant}/fleet", route.Login, showFleet),
		route.New("GET /v1/tenants/{tenant}/fleet/census", route.Login, takeCensus),
		route.New("GET /v1/tenants/{tenant}/fleet/activity", route.Login, showActivity),
		route.New("GET /v1/tenants/{tenant}/fleet/keys", route.Login, pageKeys),
		route.New("GET /v1/tenants/{tenant}/fleet/audit", route.Login, pageAudit),
		route.New("GET /v1/tenants/{tenant}/fleet/states", route.Login, countHighstates),
		route.New("GET /v1/tenants/{tenant}/fleet/states/failing", route.Login, listFailingStates),
		route.New("GET /v1/tenants/{tenant}/fleet/states/minions", route.Login, pageHighstates),
		route.New("GET /v1/tenants/{tenant}/minions", route.Login, pageMinions),
		route.New("GET /v1/tenants/{tenant}/minions/{minion}", route.Login, profileMinion),
		route.New("GET /v1/tenants/{tenant}/minions/{minion}/story", route.Login, showStory),
		route.New("GET /v1/tenants/{tenant}/minions/{minion}/pillar", route.Login, pillarAsText),

		route.New("GET /v1/tenants/{tenant}/forms/tokens", route.Login, listTokens),
		route.New("POST /v1/tenants/{tenant}/forms/tokens", route.Login, createToken),
		route.New("GET /v1/tenants/{tenant}/forms/trust/{minion}", route.Login, showTrustedGrains),
		route.New("PATCH /v1/tenants/{tenant}/forms/trust/{minion}", route.Login, setTrustedGrains),
		route.New("GET /v1/tenants/{tenant}/forms/users", route.Login, listUsers),
		route.New("POST /v1/tenants/{tenant}/forms/users/{name}", route.Login, addUser),
		route.New("PATCH /v1/tenants/{tenant}/forms/users/{name}", route.Login, changeUser),

		route.New("GET /v1/tenants/{tenant}/reports", route.Login, listReports),
		route.New("POST /v1/tenants/{tenant}/reports", route.Login, startReport),
		route.New("GET /v1/tenants/{tenant}/reports/{jid}", route.Login, showReport),
		route.New("GET /v1/tenants/{tenant}/reports/{jid}/{id}", route.Login, showOutcome),
		route.New("GET /v1/tenants/{tenant}/reports/{jid}/{id}/text", route.Login, downloadOutcome),
		route.New("POST /v1/tenants/{tenant}/previews", route.Login, previewReport),
	}
}

// RedirectVisitors sends a person who opens an address in a browser to the console, and leaves scripts to serve.
func RedirectVisitors(serve func(*route.Request) (any, error)) func(*route.Request) (any, error) {
	return func(r *route.Request) (any, error) {
		// Over plain HTTP, a browser sends Sec-Fetch-Dest only to loopback.
		if r.HTTP.Header.Get("Sec-Fetch-Dest") == "document" || r.HTTP.Header.Get("Upgrade-Insecure-Requests") == "1" {
			return http.RedirectHandler(Path, http.StatusFound), nil
		}
		return serve(r)
	}
}

func showAbilities(r *route.Request) (any, error) { return r.Caller.Abilities(r.Ctx) }
func showFleet(r *route.Request) (any, error)     { return r.Caller.Fleet().Summary(r.Ctx) }
func takeCensus(r *route.Request) (any, error)    { return r.Caller.Fleet().Census(r.Ctx) }

// showActivity takes hours, which it cuts into periods.
func showActivity(r *route.Request) (any, error) {
	hours, err := r.WholeNumber("hours", 24, 1, maxChartHours)
	if err != nil {
		return nil, err
	}
	return r.Caller.Jobs().Activity(r.Ctx, time.Duration(hours)*time.Hour/chartPeriods, chartPeriods)
}

// A window is the part of a list that a request asks for, by offset and limit.
type window struct{ offset, limit int }

func windowOf(r *route.Request) (w window, err error) {
	if w.offset, err = r.WholeNumber("offset", 0, 0, 1e9); err == nil {
		w.limit, err = r.WholeNumber("limit", 50, 1, maxPage)
	}
	return w, err
}

func cut[T any](list []T, w window) []T {
	return list[min(w.offset, len(list)):min(w.offset+w.limit, len(list))]
}

// pageMinions takes tgt, tgt_type, offset, limit, again=true, and show, which is connected, lost or false.
func pageMinions(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	return r.Caller.Fleet().Search(r.Ctx, ops.MinionQuery{
		Target: strings.TrimSpace(r.Query("tgt")), Kind: r.Query("tgt_type"), Show: r.Query("show"),
		Offset: w.offset, Limit: w.limit, Again: r.Query("again") == "true",
	})
}

// A profile has nil for each list that the caller may not see.
type profile struct {
	client.Minion
	Fingerprint string      `json:"fingerprint"`
	Accepted    time.Time   `json:"accepted"`
	MayRun      bool        `json:"may_run"`
	MayExplain  bool        `json:"may_explain"`
	MayPillar   bool        `json:"may_pillar"`
	Claimed     []textEntry `json:"claimed"`
	Trusted     []textEntry `json:"trusted"`
	False       []textEntry `json:"false"`
}

func profileMinion(r *route.Request) (any, error) {
	found, err := r.Caller.Fleet().Profile(r.Ctx, r.Path("minion"))
	if err != nil {
		return nil, err
	}
	p := profile{
		Minion: found.Minion, Fingerprint: found.Fingerprint, Accepted: found.Accepted,
		MayRun: found.MayRun, MayExplain: found.MayExplain, MayPillar: found.MayPillar,
	}
	if found.Claimed != nil {
		p.Claimed = textEntries(found.Claimed)
	}
	if trust := found.Trust; trust != nil {
		p.Trusted, p.False = textEntries(trust.Grains), textEntries(trust.False)
		for i, grain := range p.Trusted {
			p.Trusted[i].Source = trust.Sources[grain.Key].String()
		}
	}
	return p, nil
}

func pillarAsText(r *route.Request) (any, error) {
	data, err := r.Caller.Review().Pillar(r.Ctx, r.Path("minion"), pillar.Query{SaltEnv: r.Query("saltenv"), PillarEnv: r.Query("pillarenv")})
	return textEntries(data), err
}
