package policy

import (
	"os"
	"path/filepath"
	"regexp"
)

var policyName = regexp.MustCompile(`(?i)^\s*polic(y|ies)(\.(ya?ml|sls|txt))*\s*$`)

// FilesIn returns the files in a folder that, by their names, are meant as a policy.
func FilesIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // a folder that is absent has none
	for _, entry := range entries {
		if !entry.IsDir() && policyName.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}
