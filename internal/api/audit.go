package api

import (
	"cmp"
	"strconv"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/store"
)

// These bound the records in one answer.
const (
	defaultAuditLimit = 1000
	maxAuditLimit     = 1_000_000
)

func auditRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/audit", acl.Audit, listAudit},
		{"GET /v1/audit", operator, listAudit},
	}
}

// listAudit returns the newest records first. It takes actor, action, subject, refusals=true, limit, and since and until
// in RFC 3339.
func listAudit(r *request) (any, error) {
	query := r.http.URL.Query()
	filter := store.AuditFilter{
		Actor: query.Get("actor"), Action: query.Get("action"), Subject: query.Get("subject"), Refusals: query.Get("refusals") == "true",
	}
	var err error
	filter.Limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultAuditLimit)))
	if err != nil || filter.Limit < 1 || filter.Limit > maxAuditLimit {
		return nil, invalid("limit is a number from 1 to %d", maxAuditLimit)
	}
	for name, into := range map[string]*time.Time{"since": &filter.Since, "until": &filter.Until} {
		if text := query.Get(name); text != "" && into.UnmarshalText([]byte(text)) != nil {
			return nil, invalid("%s is a time such as 2030-01-31T12:00:00Z, not %.40q", name, text)
		}
	}
	records, err := r.rows().Audit(r.ctx, filter)
	return append([]store.Record{}, records...), err
}

// auditPace is the rate at which minions' refusals are audited too. Without it, any user could fill the disk.
func auditPace(tenant string) limit { return limit{"refusals in " + tenant, 200, time.Second / 20} }

func (r *request) auditRefusal(tenant, actor, action, why string) {
	if r.server.pace.take(auditPace(tenant)) > 0 {
		return
	}
	record := store.Record{Refusal: true, Actor: actor, Action: action, Subject: r.http.Pattern, Detail: why}
	if err := r.server.master.Store().Tenant(tenant).Update(r.ctx, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
		r.server.throttle.Warn("audit", "a refusal was not recorded", zap.Error(err))
	}
}
