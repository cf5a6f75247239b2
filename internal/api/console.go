package api

import (
	"net/http"
	"strconv"

	"strait/internal/acl"
	"strait/internal/console"
)

// maxPage bounds the rows that the console's lists give at once.
const maxPage = 500

// consoleRoutes serve the console's pages, and what they ask beside the rest of the API: answers that the master has
// counted, paged and turned into text, so that neither the size of a fleet nor the shape of a return troubles a browser.
func consoleRoutes() []route {
	return []route{
		{"GET " + console.Path, nothing, func(*request) (any, error) { return console.Handler(), nil }},
		{"GET /v1/abilities", anyUser, showAbilities},

		{"GET /v1/tenants/{tenant}/fleet", anyUser, showFleet},
		{"GET /v1/tenants/{tenant}/fleet/census", anyUser, takeCensus},
		{"GET /v1/tenants/{tenant}/fleet/activity", anyUser, showActivity},
		{"GET /v1/tenants/{tenant}/fleet/keys", anyUser, listUnacceptedKeys},
		{"GET /v1/tenants/{tenant}/minions", anyUser, pageMinions},
		{"GET /v1/tenants/{tenant}/minions/{minion}", anyUser, profileMinion},
		{"GET /v1/tenants/{tenant}/minions/{minion}/pillar", acl.Pillar, pillarAsText},

		{"GET /v1/tenants/{tenant}/reports", anyUser, listReports},
		{"POST /v1/tenants/{tenant}/reports", anyUser, startReport},
		{"GET /v1/tenants/{tenant}/reports/{jid}", anyUser, showReport},
		{"GET /v1/tenants/{tenant}/reports/{jid}/{id}", anyUser, showOutcome},
	}
}

// orConsole sends a person to the console, and leaves salt-api's clients to serve.
func orConsole(serve func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		if console.Visited(r.http) {
			return http.RedirectHandler(console.Path, http.StatusFound), nil
		}
		return serve(r)
	}
}

// showAbilities tells the console what to offer. It grants nothing: each route checks for itself.
func showAbilities(r *request) (any, error) {
	rights, tenants := r.who.rights, []string{}
	if r.who.isOperator() {
		for _, t := range r.server.master.Tenants() {
			tenants = append(tenants, t.Name())
		}
	} else {
		tenants = append(tenants, r.who.tenant)
	}
	onKeys := func(fun string) bool { return r.mayCall(wheel(), "key."+fun, nil) }
	return map[string]any{"name": r.who.name, "tenants": tenants, "may": map[string]bool{
		"run":      !rights.Observer(),
		"jobs":     !rights.Observer() || r.mayListJobs(),
		"activity": r.maySeeActivity(),
		"claims":   !r.trustScope().Empty(),
		"keys":     onKeys("list_all"),
		"accept":   onKeys("accept"),
		"reject":   onKeys("reject"),
		"delete":   onKeys("delete"),
		"tokens":   rights.Holds(acl.Tokens).All,
		"grant":    rights.Holds(acl.Trust).All,
		"audit":    rights.Holds(acl.Audit).All,
		"host":     r.who.isOperator(),
	}}, nil
}

// A window is the part of a list that a request asks for, by offset and limit.
type window struct{ offset, limit int }

func (r *request) window() (w window, err error) {
	if w.offset, err = r.wholeNumber("offset", 0, 0, 1e9); err == nil {
		w.limit, err = r.wholeNumber("limit", 50, 1, maxPage)
	}
	return w, err
}

func cut[T any](list []T, w window) []T {
	return list[min(w.offset, len(list)):min(w.offset+w.limit, len(list))]
}

func (r *request) wholeNumber(parameter string, otherwise, least, most int) (int, error) {
	text := r.http.URL.Query().Get(parameter)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, invalid("%s must be a whole number from %d to %d, not %.40q", parameter, least, most, text)
	}
	return n, nil
}
