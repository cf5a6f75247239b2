//go:build e2e

package fleet

import (
	"strings"
	"testing"

	"strait/internal/lab"
)

// saltList prints the ids that the salt command reads from its arguments.
const saltList = `
import salt.utils.parsers
parser = salt.utils.parsers.SaltCMDOptionParser()
parser.parse_args()
print(",".join(id for id in parser.config["tgt"] if id))
`

func TestListsAreReadAsTheSaltCommandReadsThem(t *testing.T) {
	t.Parallel()
	dir := lab.Dir(t)
	lab.WriteTree(t, dir, map[string]string{"master": "root_dir: " + dir + "\n"})
	for _, text := range []string{"web01, web02", " web01 ,web02 ,, db01, ", "web01 web02\tdb01\ndb02"} {
		want := strings.TrimSpace(lab.Python(t, lab.Latest, saltList, "", "-c", dir, "-L", text, "test.ping"))
		if got := strings.Join(splitList(text, func(string) bool { return false }), ","); got != want {
			t.Errorf("%q gives %q, and in Salt %q", text, got, want)
		}
	}
}
