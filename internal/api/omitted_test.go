package api_test

import (
	"testing"

	"strait/internal/client"
	"strait/internal/value"
)

func TestAUserIsToldOnlyOfMissingIDsThatTheyMayKnowOf(t *testing.T) {
	f := newFixture(t, "", `nodegroups = { mixed = "L@web01,web09,db09" }`)
	f.minion("web01")
	oncall := f.user("oncall", `[{'web*': [test.ping]}]`)
	for _, c := range [][3]string{{"nodegroup", "mixed", `[web09]`}, {"list", "web01,web09,db09", `[db09, web09]`}} {
		var missing []any
		for message, err := range oncall.Stream(t.Context(), "POST", "jobs", value.MapOf("tgt_type", c[0], "tgt", c[1], "fun", "test.ping")) {
			if f.check(err); message.Text("state") == string(client.Missing) {
				missing = append(missing, message.Get("id"))
			}
		}
		f.wantValue("the missing of the "+c[0], missing, c[2])
	}
	f.wantLow(oncall, `{client: local, tgt: 'web01,web09', tgt_type: list, fun: test.ping}`,
		`{web01: true, web09: "Minion did not return. [No response]\nThe job was not sent to it: it has no accepted key."}`)
}
