package api_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// largeJob stores a job whose returns are more than one answer keeps in memory.
func (f *fixture) largeJob(size int) (jid string, returns *value.Map) {
	returns = value.MapOf("a", "small", "b", strings.Repeat("b", size), "c", value.MapOf("k", []any{int64(1), "é"}))
	f.check(f.acme.Rows.Update(f.t.Context(), func(tx *store.Tx) error {
		load := value.MapOf("fun", "test.arg", "tgt", "*", "tgt_type", "glob")
		serial, err := tx.AddJob(store.Job{Load: load}, []string{"a", "b", "c", "silent"}, time.Time{})
		for id, data := range returns.All() {
			if err == nil {
				_, err = tx.PutResult(serial, value.Str(id), wire.Marshal(value.MapOf("return", data)), false)
			}
		}
		jid = jobs.JID(serial)
		return err
	}))
	return jid, returns
}

func TestALargeJobIsTheSameInEveryForm(t *testing.T) {
	f := newFixture(t, "", "")
	jid, returns := f.largeJob(3 << 20)
	admin := f.user("admin", `["@admin"]`)
	want := func(what string, got any) {
		t.Helper()
		if !value.Equal(got, returns) {
			t.Errorf("%s gave %.200s", what, value.Repr(got))
		}
	}
	want("the runner client", f.low(admin, `{client: runner, fun: jobs.lookup_jid, jid: "`+jid+`"}`))
	for kind, parse := range map[string]func(string) any{
		yamlType: f.yaml,
		client.JSONType: func(text string) any {
			v, err := value.ParseJSON([]byte(text))
			f.check(err)
			return v
		},
	} {
		job := parse(f.want(http.StatusOK, admin.Token, "GET /jobs/"+jid, "", "Accept", kind).body).(*value.Map)
		want("GET /jobs/JID as "+kind, job.List("return")[0])
		f.wantValue("its info", job.List("info")[0].(*value.Map).Map("Result").Get("c"), `{return: {k: [1, é]}}`)
	}
	report := &value.Map{}
	f.check(admin.Call(t.Context(), "POST", "runners/jobs.lookup_jid", value.MapOf("arg", []any{jid}), report))
	want("one msgpack", report.Get("return"))

	parts := 0
	report, err := admin.Runner(t.Context(), "jobs.lookup_jid", []any{jid}, nil, func(packed []byte) (value.Deferred, error) {
		parts++
		return func() (any, error) { return wire.Unmarshal(packed) }, nil
	})
	f.check(err)
	f.wantValue("the parts", int64(parts), "2")
	for id, part := range report.Map("return").All() {
		loaded, err := value.Load(part)
		f.check(err)
		report.Map("return").Set(id, loaded)
	}
	want("parts", report.Get("return"))
}

func TestALargeJobOfTheLocalClientIsWhole(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	admin, text := f.user("admin", `["@admin"]`), strings.Repeat("x", 3<<20)
	for _, kind := range []string{"local", "local_batch"} {
		body := f.want(http.StatusOK, admin.Token, "POST /", `{"client": "`+kind+`", "tgt": "*", "fun": "test.echo", "arg": ["`+text+`"]}`, "Content-Type", client.JSONType).body
		if body != `{"return":[{"web01":"`+text+`"}]}` {
			t.Errorf("%s gave %.200s", kind, body)
		}
	}
}

func TestAJobThatExpiresMidwayCutsTheAnswerOff(t *testing.T) {
	f := newFixture(t, "", "")
	jid, _ := f.largeJob(24 << 20) // the master waits to write this one
	response := f.open(t.Context(), f.user("admin", `["@admin"]`).Token, "GET /jobs/"+jid, "")
	defer response.Body.Close()
	f.check(f.acme.Rows.PruneJobs(t.Context(), time.Now().Add(time.Hour)))
	if size, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("%d bytes passed for the whole answer", size)
	}
}
