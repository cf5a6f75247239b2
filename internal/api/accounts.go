package api

import (
	"cmp"
	"strconv"
	"time"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/value"
)

func login(r *route.Request, fields *value.Map) (any, error) { return route.LogIn(r, fields) }

func logout(r *route.Request) (any, error) { return nil, route.LogOut(r) }

func listUsers(r *route.Request) (any, error) { return r.Caller.Users().List(r.Ctx) }

func addUser(r *route.Request, fields *value.Map) (any, error) {
	return nil, r.Caller.Users().Add(r.Ctx, r.Path("name"), fields)
}

func changeUser(r *route.Request, fields *value.Map) (any, error) {
	return nil, r.Caller.Users().Update(r.Ctx, r.Path("name"), fields)
}

func removeUser(r *route.Request) (any, error) {
	return nil, r.Caller.Users().Remove(r.Ctx, r.Path("name"))
}

// listAudit takes actor, action, subject, refusals=true, limit, and since and until in RFC 3339.
func listAudit(r *route.Request) (any, error) {
	filter := client.AuditFilter{Actor: r.Query("actor"), Action: r.Query("action"), Subject: r.Query("subject"), Refusals: r.Query("refusals") == "true"}
	filter.Limit, _ = strconv.Atoi(cmp.Or(r.Query("limit"), "1000")) // 0 is refused
	for name, into := range map[string]*time.Time{"since": &filter.Since, "until": &filter.Until} {
		if text := r.Query(name); text != "" && into.UnmarshalText([]byte(text)) != nil {
			return nil, refusal.Invalidf("%s is a time such as 2030-01-31T12:00:00Z, not %.40q", name, text)
		}
	}
	return r.Caller.Audit(r.Ctx, filter)
}
