package cli

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"strait/internal/master"
	"strait/internal/policy"
	"strait/internal/review"
)

// withUnusedPolicies adds an error to the result of a tenant that has no policy, for each policy beside its
// configuration that no tenant uses.
func withUnusedPolicies(results []checked, server *master.Server) []checked {
	tables := server.Config().Tenants
	all := slices.Collect(maps.Values(tables))
	for _, t := range server.Registry().Tenants() { // also those that were added by command
		all = append(all, t.Config())
	}
	var used []string
	for _, table := range all {
		used = append(used, table.Path(table.Policy))
	}
	for i, result := range results {
		table := tables[result.Tenant]
		if table == nil || table.Policy != "" {
			continue
		}
		for _, file := range policy.FilesIn(table.Path(".")) {
			if !slices.ContainsFunc(used, func(other string) bool { return sameFile(file, other) }) {
				text := fmt.Sprintf("%s is not in force, so it hides nothing; give the tenant policy = %q, or move the file away", file, filepath.Base(file))
				results[i].Findings = slices.Insert(results[i].Findings, 0, review.Finding{Error: true, Area: "policy", Text: text})
			}
		}
	}
	return results
}
