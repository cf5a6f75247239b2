package api_test

import (
	"testing"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/store"
	"strait/internal/value"
)

func TestABatchSkipsAnIDThatHasChangedHands(t *testing.T) {
	f := newFixture(t, "", "")
	for _, id := range []string{"web01", "web02", "web03"} {
		f.minion(id)
	}
	other, err := auth.GenerateKey()
	f.check(err)
	wait := "until [ -e " + f.dir + "/gate ]; do sleep 0.02; done"
	job := value.MapOf("tgt", "*", "fun", "cmd.run", "arg", []any{wait}, "batch", 1)
	states := &value.Map{}
	for message, err := range f.operator("acme").Stream(t.Context(), "POST", "jobs", job) {
		f.check(err)
		if message.Has("id") {
			states.Set(message.Text("id"), message.Get("state"))
		} else if states.Len() == 0 {
			f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error {
				if err := tx.DeleteMinion("web02"); err != nil {
					return err
				}
				return tx.PutMinion("web02", store.Accepted, auth.PublicText(&other.PublicKey))
			}))
			f.write("gate")
		}
	}
	f.wantValue("the outcomes", states, `{web01: returned, web02: skipped, web03: returned}`)
	f.wantValue("the jobs", int64(f.jobCount("cmd.run")), "2")
}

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
