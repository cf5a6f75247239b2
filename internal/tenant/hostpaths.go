package tenant

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// hostPath finds an absolute path, and not the slashes of a URL or of a path within a tree.
var hostPath = regexp.MustCompile(`(^|[\s"'(\[=]|\bgit(?:fs)?:)/[^\s:"',;)\]]+`)

// PathHider returns a function that takes the host's paths out of a text. A root keeps its last name, so that its files can
// still be told apart.
func (s *Setup) PathHider() func(string) string {
	roots := s.treeFolders()
	if s.Policy != "" && s.PolicyRemote == nil {
		roots = append(roots, s.Path(s.Policy))
	}
	slices.SortFunc(roots, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, root := range roots {
		if filepath.IsAbs(root) && filepath.Dir(root) != "/" {
			pairs = append(pairs, root, "…/"+filepath.Base(root))
		}
	}
	for _, folder := range []string{s.host.DataDir, s.base()} { // whose names may have spaces
		if strings.Contains(folder, " ") {
			pairs = append(pairs, folder, "/host")
		}
	}
	known := strings.NewReplacer(pairs...)
	return func(text string) string {
		return hostPath.ReplaceAllString(known.Replace(text), "$1<a path on the host>")
	}
}
