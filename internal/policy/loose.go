package policy

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// rootName finds the folders that lead to a usual file root, as in srv/salt/, and the literal name that follows.
	rootName = regexp.MustCompile(`^(?:[^*?\[{]*/)?(?:salt|states|base)/([^*?\[{].*)`)
	// regexpSigns finds what no glob has, and a /.* after a literal folder. A glob for hidden files is none: **/.*
	regexpSigns  = regexp.MustCompile(`^\^|\$$|\\\.|^[^*]+/\.[*+]$`)
	regexpAsGlob = strings.NewReplacer(".*", "**", ".+", "**", `\.`, ".", "^", "", "$", "")
	// listItem finds the paths in one text that has several. A comma within braces separates choices.
	listItem = regexp.MustCompile(`(?:\{[^}]*\}|[^,;|\s])+`)
)

// looseCorrections returns more patterns that text may be a slip for: it may be several paths, a regular expression,
// or start or end at the wrong depth. They are less evident than [corrections], so they count only for a file that a
// wider rule would otherwise serve to more minions.
func looseCorrections(text string) (all []string) {
	for _, item := range pathsIn(text) {
		if regexpSigns.MatchString(item) {
			item = regexpAsGlob.Replace(item)
		}
		for _, near := range corrections(item) {
			all = append(all, near)
			if found := rootName.FindStringSubmatch(near); found != nil {
				all = append(all, found[1])
			}
			if slash := strings.LastIndexByte(near, '/'); !strings.Contains(near, "**") && slash > 0 {
				all = append(all, near[:slash]+"/**"+near[slash:])
			}
			// Beneath another folder, hosts/** means a folder, and not a file such as etc/hosts.
			if folder, whole := strings.CutSuffix(near, "/**"); whole {
				near = folder + beneath
			}
			if literalStart(near) != "" {
				all = append(all, "**/"+near)
			}
		}
	}
	evident := corrections(text)
	return slices.DeleteFunc(all, func(text string) bool { return slices.Contains(evident, text) })
}

// beneath ends a pattern for all that is in a folder. Unlike /**, it does not match a file of the folder's name.
const beneath = "/**/*"

// pathsIn returns the paths of a list that was written as one text, or else the text.
func pathsIn(text string) []string {
	items := listItem.FindAllString(text, -1)
	if len(items) < 2 || !strings.ContainsAny(text, ",;|") && !strings.Contains(text, "* ") {
		return []string{text}
	}
	return items
}

// listAdvice returns a sentence to end an error with, if text is a list.
func listAdvice(text string) string {
	if len(pathsIn(text)) == 1 {
		return ""
	}
	return " Write several as a list: ['a', 'b']"
}
