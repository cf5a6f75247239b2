package saltapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"strait/internal/acl"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/value"
	"strait/internal/wire"
)

// In a body of any type, the calls that are checked against a user's rights are those that a minion will read.
func FuzzLowstate(f *testing.F) {
	types := []string{client.JSONType, yamlType, formType, "text/plain"}
	f.Add(uint8(0), `[{"client": "local", "tgt": "web*", "fun": "cmd.run", "arg": ["ls", "cwd=/tmp"], "kwarg": {"env": {"A": 1}}, "timeout": 5}]`)
	f.Add(uint8(0), `{"tgt": ["a", "b"], "tgt_type": "list", "fun": ["test.ping", "test.arg"], "arg": [[], [1, {"__kwarg__": true, "x": 2}]]}`)
	f.Add(uint8(1), "- client: local_batch\n  tgt: 'G@os:Debian'\n  fun: state.apply\n  batch: 25%\n  kwarg: {test: true}\n")
	f.Add(uint8(2), "client=local&tgt=*&fun=test.arg&arg=1&arg=tags%3D[a,+b]&arg=20260102030405000006&kwarg={port:+80}&subset=2&async=false")
	f.Fuzz(func(t *testing.T, kind uint8, body string) {
		r := &route.Request{Caller: &ops.Caller{}, Writer: httptest.NewRecorder(), HTTP: httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))}
		r.HTTP.Header.Set("Content-Type", types[int(kind)%len(types)])
		commands, _ := readCommands(r, route.MaxBody)
		for _, command := range commands {
			o, err := publish.Parse(command)
			if err != nil {
				continue
			}
			if o.Subset < 0 || min(o.Timeout, o.Gather, o.BatchWait) < 0 {
				t.Fatalf("the job %+v is out of bounds", o)
			}
			o.Arg = jobarg.Join(jobarg.Parse(o.Arg, nil)) // as the command line and a peer's publish type them
			calls, err := acl.Calls(o.Fun, o.Arg)
			if err != nil {
				continue
			}
			sent, err := wire.UnmarshalMap(wire.Marshal(value.MapOf("fun", o.Fun, "arg", o.Arg)))
			if err != nil {
				continue
			}
			read, err := acl.Calls(sent.Get("fun"), sent.List("arg"))
			if err != nil || len(read) != len(calls) {
				t.Fatalf("%v was checked, and %v is sent: %v", calls, read, err)
			}
			for i, call := range read {
				checked := calls[i]
				args, _ := jobarg.Split(call.Arg)
				if seen, _ := jobarg.Split(checked.Arg); call.Fun != checked.Fun || len(args) != len(seen) {
					t.Fatalf("%v was checked, and %v is sent", checked, call)
				}
			}
		}
	})
}
