package usage

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"strait/internal/config"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/tenant"
)

// A Report is a tenant's usage beside its limits.
type Report struct {
	tenant.Usage
	Limits []Limit `json:"limits"`
}

// A Limit is one of the host's max_* keys.
type Limit struct {
	Key   string `json:"key"`
	Max   int64  `json:"max" doc:"0 is no limit."`
	Bytes bool   `json:"bytes" doc:"Whether max and used are sizes."`
	Used  *int64 `json:"used,omitempty" doc:"Only for a limit on what is kept."`
}

// Of returns a tenant's report, without loading its minions.
func Of(ctx context.Context, t *tenant.Tenant) (Report, error) {
	u, err := t.Usage(ctx)
	if err != nil {
		return Report{}, err
	}
	tokens, err := t.Rows().CountTokens(ctx)
	if err != nil {
		return Report{}, err
	}
	grants, err := t.Rows().CountGrants(ctx, policy.FromOperator)
	if err != nil {
		return Report{}, err
	}
	used := map[string]*int64{
		"max_minions": &u.Minions, "max_pending_keys": &u.Pending, "max_stored_bytes": &u.StoredBytes,
		"max_join_tokens": &tokens, "max_grants": &grants, "max_git_bytes": new(t.GitBytes()),
	}
	var measured, others []Limit
	for _, limit := range limitsOf(&t.Config().HostConfig) {
		if limit.Used = used[limit.Key]; limit.Used != nil {
			measured = append(measured, limit)
		} else {
			others = append(others, limit)
		}
	}
	return Report{u, append(measured, others...)}, nil
}

// limitsOf finds the limits by their keys, so that a new one cannot be forgotten.
func limitsOf(c *tenant.HostConfig) (limits []Limit) {
	table := reflect.ValueOf(c).Elem()
	for _, field := range reflect.VisibleFields(table.Type()) {
		if key, v := field.Tag.Get("toml"), table.FieldByIndex(field.Index); strings.HasPrefix(key, "max_") && v.CanInt() {
			limit := Limit{Key: key, Bytes: field.Type == reflect.TypeFor[config.Size]()}
			if v.Int() != math.MaxInt { // which a service makes of no limit
				limit.Max = v.Int()
			}
			limits = append(limits, limit)
		}
	}
	return limits
}

// SetLimits returns a tenant's table with some limits changed, and all else as it was written. An empty value leaves a
// limit to its default. The values are checked when the table is.
func SetLimits(table string, values map[string]string) (string, error) {
	file, err := config.Parse("the table", []byte(table), &tenant.Config{})
	if err != nil {
		return "", err
	}
	known, lines, added := limitsOf(&tenant.HostConfig{}), slices.Collect(strings.Lines(table)), ""
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.ContainsFunc(known, func(l Limit) bool { return l.Key == key }) {
			return "", refusal.Invalidf("%.60q is not a limit", key)
		}
		if file.Has(key) {
			lines[file.Line(key)-1] = ""
		}
		text := strings.TrimSpace(values[key])
		if n, err := strconv.ParseInt(text, 10, 64); n < 0 {
			return "", refusal.Invalidf("%s cannot be negative", key)
		} else if err == nil {
			added += key + " = " + strconv.FormatInt(n, 10) + "\n"
		} else if text != "" {
			added += key + " = " + strconv.Quote(text) + "\n"
		}
	}
	return added + strings.Join(lines, ""), nil
}
