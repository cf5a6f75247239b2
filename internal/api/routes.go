package api

import (
	"slices"
	"strings"

	"strait/internal/api/openapi"
	"strait/internal/api/route"
	"strait/internal/api/saltapi"
	"strait/internal/client"
	"strait/internal/console"
	"strait/internal/daemon"
	"strait/internal/review"
	"strait/internal/tenant"
	"strait/internal/value"
)

// Routes returns all that can be asked: the routes of /v1, the console's and salt-api's.
func Routes() []route.Route {
	all := slices.Concat(tenantRoutes(), hostRoutes(), console.Routes(), saltapi.Routes())
	root := &all[slices.IndexFunc(all, func(r route.Route) bool { return r.Pattern == "GET /{$}" })]
	root.Serve = console.RedirectVisitors(root.Serve)
	return all
}

const auditQuery = "?actor&action&subject&refusals&limit&since&until"

func tenantRoutes() []route.Route {
	in := func(pattern, summary string, h route.Handler) route.Route {
		return route.Described(strings.Replace(pattern, " ", " /v1/tenants/{tenant}/", 1), route.Login, summary, h)
	}
	return []route.Route{
		route.Described("GET /v1/openapi.json", route.Open, "Describe the API.", route.Gives(describeAPI)),
		route.Described("POST /v1/login", route.Open, "Log in.", route.GivesFor(login).Taking(credentials{}).Giving(session{})),
		route.Described("POST /v1/welcome", route.Open, "Redeem a one-time link.", route.GivesFor(welcome).Giving(session{})),
		route.Described("GET /v1/sso", route.Open, "Say who has single sign-on.", route.Gives(offerSSO)),
		route.Described("POST /v1/sso/begin", route.Open, "Begin a single sign-on.", route.GivesFor(beginSSO)),
		route.Described("POST /v1/sso/finish", route.Open, "Finish a single sign-on.", route.GivesFor(finishSSO).Giving(session{})),
		route.Described("POST /v1/logout", route.Login, "Log out.", route.Does(logout)),
		route.Described("GET /v1/diagnose/{minion}", route.Login, "Diagnose a minion of any tenant.", route.Gives(diagnose)),

		in("GET keys?match&state&pub", "List the keys.", route.Gives(listKeys)),
		in("GET keys/local", "Show the master's fingerprints.", route.Gives(listLocalKeys)),
		in("POST keys/{act}", "Change keys. The act is accept, reject or delete.", route.GivesFor(changeKeys)),

		in("POST targets", "Preview a target.", route.GivesFor(previewTarget).Taking(target{}).Giving(targetPreview{})),
		in("POST jobs", "Run a job.", route.GivesFor(startJob).Taking(jobRequest{}).Giving(published{}, outcome{})),
		in("GET jobs?limit&before&fun&user&minion&outcome&since&until", "List the jobs.", route.Gives(listJobs).Giving(storedJob{})),
		in("GET jobs/{jid}", "Show a job.", route.Gives(showJob).Giving(storedJob{}, outcome{})),
		in("GET jobs/{jid}/watch", "Watch a job until it ends.", route.Gives(watchJob).Giving(published{}, outcome{})),
		in("POST jobs/{jid}/stop", "Stop a job. It must be a batch, or run on the master.", route.DoesWith(stopJob)),
		in("GET jobs/{jid}/steps?offset&limit", "List a runner's steps.", route.Gives(listSteps).Giving(stepPage{})),
		in("POST runners/{fun}?parts&progress", "Call a runner. With parts or progress, the reply is a stream for the commands.",
			route.GivesFor(callRunner).Taking(runnerRequest{}).Giving(runnerReport{}, startedRunner{})),

		in("GET events", "Follow the events. The header Last-Event-ID resumes after an id.", route.Gives(streamEvents).Giving(event{})),
		in("GET reactors", "List the reactors. Schedules and returners are among them.", route.Gives(listReactors)),
		in("POST reactors/test", "Test the reactors. Nothing is started.", route.GivesFor(testReactors)),

		in("GET trust/{minion}", "Show trusted grains.", route.Gives(showTrust)),
		in("PATCH trust/{minion}", "Set trusted grains.", route.DoesWith(setTrust)),
		in("DELETE trust/{minion}?key", "Unset trusted grains.", route.Does(unsetTrust)),
		in("POST trust/{minion}/sign", "Sign grains.", route.GivesFor(signGrains)),
		in("POST trust/{minion}/revoke", "Revoke signed grains.", route.Does(revokeTrust)),
		in("GET tokens", "List the join tokens.", route.Gives(listJoinTokens)),
		in("POST tokens", "Create a join token.", route.GivesFor(createJoinToken)),
		in("DELETE tokens/{id}", "Revoke a join token.", route.Does(revokeJoinToken)),

		in("POST tree/missing", "List the missing blobs. Those are what the master lacks of a push.", route.GivesFor(listMissingBlobs)),
		in("POST tree/blobs", "Send blobs. They change nothing that is served.", route.DoesWith(putBlobs)),
		in("POST tree/pushes", "Push a tree. It is checked and then, unless it has problems, served.", route.GivesFor(pushTree)),
		in("GET tree/pushes", "List the pushes.", route.Gives(listPushes)),
		in("POST tree/rollback", "Serve an earlier push.", route.GivesFor(rollBackTree)),
		in("POST tree/prune", "Delete the earlier pushes.", route.Gives(prunePushes)),
		in("GET tree/status", "Show the sources. Each says what it serves, since when, and its last error.", route.Gives(showSources)),
		in("POST tree/allow-empty", "Accept that a source is empty.", route.DoesWith(allowEmpty)),
		in("POST check", "Check the tenant. That covers its policy and trees, and each minion's pillar and state top.", route.Gives(checkTenant)),

		in("GET pillar/{minion}?saltenv&pillarenv&details", "Show a pillar.", route.Gives(showPillar)),
		in("GET explain/{minion}?saltenv&pillarenv&file", "Explain a minion. With file, explain its access to that.",
			route.Gives(explainMinion).Giving(review.Explanation{}, review.FileExplanation{})),
		in("GET who?file&pillar", "List the holders. Those are the minions that may read a file, or have a pillar key.", route.Gives(explainWho)),
		in("GET diagnose/{minion}", "Diagnose a minion.", route.Gives(diagnose)),
		in("GET audit"+auditQuery, "Read the audit log.", route.Gives(listAudit)),

		in("GET settings", "Show the settings. Secrets are hidden, and the host's limits are beside them.", route.Gives(showSettings)),
		in("PATCH settings", "Change the settings. The change is made whole or not at all.", route.GivesFor(changeSettings)),

		in("GET users", "List the users.", route.Gives(listUsers).Giving(map[string]user{})),
		in("POST users/{name}", "Add a user.", route.DoesWith(addUser).Taking(userChange{})),
		in("PATCH users/{name}", "Change a user.", route.DoesWith(changeUser).Taking(userChange{})),
		in("DELETE users/{name}", "Remove a user.", route.Does(removeUser)),
		in("GET user-tokens", "List the user tokens. They are for programs, and are listed by id.", route.Gives(listUserTokens).Giving(map[string]userToken{})),
		in("POST user-tokens", "Create a user token.", route.GivesFor(createUserToken).Taking(userTokenRequest{}).Giving(userToken{})),
		in("DELETE user-tokens/{id}", "Revoke a user token. Its name will do for the id.", route.Does(revokeUserToken)),
		in("POST link", "Make a one-time link. Only an operator may. Its holder can add one administrator.", route.Gives(newLink)),
		in("GET usage", "Show the usage. The tenant's limits are beside it.", route.Gives(showUsage)),
		in("POST backup", "Download a backup. It is of this tenant alone, and is not encrypted.", route.Gives(downloadBackup)),
		in("POST export", "Export the keys. The tenant's private keys come first.", route.Gives(exportKeys).Giving(client.ExportedKey{})),
		in("GET output", "Show the output defaults.", route.Gives(showOutputDefaults)),
	}
}

// hostRoutes say {name}, since {tenant} would turn away one that is suspended or not served.
func hostRoutes() []route.Route {
	at := func(pattern, summary string, h route.Handler) route.Route {
		return route.Described(strings.Replace(pattern, " ", " /v1/", 1), route.Host, summary, h)
	}
	return []route.Route{
		at("GET tenants", "List the tenants.", route.Gives(listTenants)),
		at("POST tenants", "Add a tenant.", route.GivesFor(addTenant)),
		at("GET tenants/{name}", "Show a tenant.", route.Gives(showTenant)),
		at("PUT tenants/{name}?dry_run", "Update a tenant.", route.GivesFor(updateTenant).Giving(tenant.Info{}, client.TenantTable{})),
		at("DELETE tenants/{name}?dry_run", "Remove a tenant.", route.Does(removeTenant)),
		at("POST tenants/{name}/suspend", "Suspend a tenant.", route.Does(suspendTenant)),
		at("POST tenants/{name}/resume", "Resume a tenant.", route.Does(resumeTenant)),
		at("PATCH tenants/{name}/limits", "Change a tenant's limits. A null leaves one to its default.", route.DoesWith(setLimits)),
		at("GET usage?name&step&since&until", "List usage over time. The step is day or hour.", route.Gives(showUsageHistory)),
		at("GET operators", "List the operators.", route.Gives(listUsers).Giving(map[string]user{})),
		at("POST operators/{name}", "Add an operator.", route.DoesWith(addUser).Taking(userChange{})),
		at("PATCH operators/{name}", "Change an operator.", route.DoesWith(changeUser).Taking(userChange{})),
		at("DELETE operators/{name}", "Remove an operator.", route.Does(removeUser)),
		at("GET operator-tokens", "List the operator tokens.", route.Gives(listUserTokens).Giving(map[string]userToken{})),
		at("POST operator-tokens", "Create an operator token.", route.GivesFor(createUserToken).Taking(userTokenRequest{}).Giving(userToken{})),
		at("DELETE operator-tokens/{id}", "Revoke an operator token.", route.Does(revokeUserToken)),
		at("GET audit"+auditQuery, "Read the host's audit log.", route.Gives(listAudit)),
	}
}

func describeAPI(*route.Request) (*value.Map, error) {
	return openapi.Describe(slices.Concat(tenantRoutes(), hostRoutes()), daemon.Version()), nil
}
