//go:build e2e

package fleet

import (
	"encoding/json"
	"slices"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// saltLists prints the ids that the salt command reads from each text after -L.
const saltLists = `
import json, sys
import salt.utils.parsers
lists = []
folder = sys.argv[1]
for text in json.load(sys.stdin):
    sys.argv = ["salt", "-c", folder, "-L", text, "test.ping"]
    parser = salt.utils.parsers.SaltCMDOptionParser()
    parser.parse_args(sys.argv[1:])
    lists.append([id for id in parser.config["tgt"] if id])
print(json.dumps(lists))
`

func TestListsAreReadAsTheSaltCommandReadsThem(t *testing.T) {
	t.Parallel()
	texts := []string{"web01", "web01,web02", "web01, web02", " web01 , web02 ,, db01, ", "web01 web02", "web01\tweb02\ndb01"}
	dir := lab.Dir(t)
	lab.WriteTree(t, dir, map[string]string{"master": "root_dir: " + dir + "\n"})
	var want [][]string
	if err := json.Unmarshal([]byte(lab.Python(t, lab.Latest, saltLists, string(value.JSON(texts)), dir)), &want); err != nil {
		t.Fatal(err)
	}
	for i, text := range texts {
		if got := splitList(text, func(string) bool { return false }); !slices.Equal(got, want[i]) {
			t.Errorf("%q gives %q, and in Salt %q", text, got, want[i])
		}
	}
}
