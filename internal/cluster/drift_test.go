package cluster

import (
	"fmt"
	"testing"

	"strait/internal/store"
)

func TestTheOddNodeOut(t *testing.T) {
	same := func(owner, node string) store.ServedDigests {
		return store.ServedDigests{Tenant: owner, Node: node, Files: "f", Pillar: "p", Policy: "y"}
	}
	served := []store.ServedDigests{same("acme", "a"), same("acme", "b"), same("acme", "c"), same("globex", "a"), same("globex", "b"), same("alone", "c")}
	served[2].Policy, served[4].Files = "other", "other"
	if got := fmt.Sprint(inMinority(served)); got != "map[a:[{globex files}] b:[{globex files}] c:[{acme policy}]]" {
		t.Error(got)
	}
}
