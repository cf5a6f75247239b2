package api

import (
	"errors"
	"net/http"
	"net/netip"

	"strait/internal/acl"
	"strait/internal/master"
	"strait/internal/pillar"
	"strait/internal/review"
)

func explainRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/pillar/{minion}", acl.Pillar, showPillar},
		{"GET /v1/tenants/{tenant}/explain/{minion}", acl.Explain, explainMinion},
		{"GET /v1/tenants/{tenant}/who", acl.Explain, explainWho},
		{"GET /v1/tenants/{tenant}/diagnose/{minion}", acl.Explain, diagnose},
		{"GET /v1/diagnose/{minion}", anyUser, diagnoseAnywhere},
	}
}

const pillarWithheld = "it fails; the cause may quote pillar values, so seeing it needs the right " + string(acl.Pillar)

// pillarOptions reads saltenv and pillarenv.
func (r *request) pillarOptions() master.PillarOptions {
	query := r.http.URL.Query()
	return master.PillarOptions{SaltEnv: query.Get("saltenv"), PillarEnv: query.Get("pillarenv")}
}

func showPillar(r *request) (any, error) {
	result, err := r.tenant.Pillar(r.ctx, r.http.PathValue("minion"), nil, r.pillarOptions())
	if failures, ok := errors.AsType[pillar.Failures](err); ok {
		return nil, failure(http.StatusUnprocessableEntity, "%v", failures)
	} else if err != nil {
		return nil, err
	}
	return result.Answer, nil
}

// explainMinion takes file, a salt:// URL, to explain only that.
func explainMinion(r *request) (any, error) {
	id := r.http.PathValue("minion")
	if query := r.http.URL.Query(); query.Has("file") {
		return review.ExplainFile(r.ctx, r.tenant, id, query.Get("file"))
	}
	e, err := review.Explain(r.ctx, r.tenant, id, r.pillarOptions())
	if err != nil {
		return nil, err
	}
	mayRead, err := r.covers(r.who.rights.Holds(acl.Pillar), id)
	for _, failures := range []*[]string{&e.PillarErrors, &e.StateErrors} {
		if !mayRead && len(*failures) > 0 {
			*failures = []string{pillarWithheld}
		}
	}
	return e, err
}

// explainWho takes either file, a salt:// URL, or pillar, a key.
func explainWho(r *request) (any, error) {
	switch query := r.http.URL.Query(); {
	case query.Has("file") == query.Has("pillar"):
		return nil, invalid("give either file or pillar")
	case query.Has("file"):
		return review.WhoReads(r.ctx, r.tenant, query.Get("file"))
	default:
		return review.WhoHasPillar(r.ctx, r.tenant, query.Get("pillar"))
	}
}

// diagnose tells of an id or an address.
func diagnose(r *request) (any, error) {
	who := r.http.PathValue("minion")
	if r.who.isOperator() {
		return r.server.master.Diagnose(r.ctx, who, r.tenant)
	}
	if _, err := netip.ParseAddr(who); err == nil { // any minion may be behind it
		if err := r.require(acl.Explain, ""); err != nil {
			return nil, err
		}
	}
	d, err := r.tenant.Diagnose(r.ctx, who)
	for i := range d.Sources { // they name the host's folders
		d.Sources[i].Cause = faultWithheld
	}
	for i, attempt := range d.Attempts {
		if attempt.MastersFault() {
			d.Attempts[i].Cause = faultWithheld
		} else if attempt.MayQuotePillar() {
			if mayRead, err := r.covers(r.who.rights.Holds(acl.Pillar), attempt.Minion); err != nil {
				return nil, err
			} else if !mayRead {
				d.Attempts[i].Cause = pillarWithheld
			}
		}
	}
	return d, err
}

// diagnoseAnywhere looks in every tenant that the caller may, since the fault may be that a minion reaches the wrong one.
func diagnoseAnywhere(r *request) (any, error) {
	who := r.http.PathValue("minion")
	if r.who.isOperator() {
		return r.server.master.Diagnose(r.ctx, who, r.server.master.Tenants()...)
	}
	if err := r.enter(impliedTenant); err != nil {
		return nil, err
	}
	if err := r.require(acl.Explain, who); err != nil {
		return nil, err
	}
	return diagnose(r)
}
