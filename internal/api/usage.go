package api

import (
	"errors"
	"fmt"
	"strconv"

	"strait/internal/api/route"
	"strait/internal/usage"
)

func showUsage(r *route.Request) (usage.Report, error) { return r.Caller.Tenants().Usage(r.Ctx) }

func showUsageHistory(r *route.Request) ([]usage.Period, error) {
	since, errSince := r.Moment("since")
	until, errUntil := r.Moment("until")
	if err := errors.Join(errSince, errUntil); err != nil {
		return nil, err
	}
	return r.Caller.Tenants().UsageHistory(r.Ctx, usage.Query{Tenant: r.Query("name"), Step: r.Query("step"), Since: since, Until: until})
}

func setLimits(r *route.Request, values *map[string]any) error {
	texts := map[string]string{}
	for key, v := range *values {
		switch v := v.(type) {
		case nil:
			texts[key] = ""
		case float64:
			texts[key] = strconv.FormatFloat(v, 'f', -1, 64)
		default:
			texts[key] = fmt.Sprint(v)
		}
	}
	return r.Caller.Tenants().SetLimits(r.Ctx, r.Path("name"), texts)
}
