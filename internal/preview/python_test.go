//go:build e2e

package preview_test

import (
	"fmt"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/value"
)

func TestPythonIsCheckedAndChangesNothing(t *testing.T) {
	s := newSite(t, fmt.Sprintf("salt_python = %q", lab.Salt(t, "", "python").Path), "python = 'sandbox'\next_pillar = [{ site = {} }]")
	s.enrol(value.MapOf("os", "Debian"), "web01", "db01")
	source := func(body string) files {
		return files{"salt/_pillar/site.py": "def ext_pillar(minion_id, pillar, *args, **kwargs):\n    " + body + "\n"}
	}
	s.served = files{"pillar/top.sls": "base: {'db*': [db]}\n", "pillar/db.sls": "port: 1\n"}
	s.serve(source("return {'site': 'ams'}"))

	edited := source("return {'site': 'ams' if minion_id == 'db01' else 'fra'}")
	edited["pillar/db.sls"] = "port: {{ salt['saltutil.runner']('mine.get', tgt='*', fun='ports') | length }}\n"
	s.wantPreview(edited, "changed", "[db01 web01] ~salt://_pillar/site.py", "[db01] ~pillar port", "[web01] ~pillar site")

	result := s.push(client.PushRequest{}, source("raise KeyError('sword' + 'fish')"))
	if got, want := summarise(result.Preview), "refused\nfails [db01 web01] pillar _pillar/site.py:2: Python raised KeyError"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}

	deletes := files{"pillar/db.sls": "port: 1\n{% do salt['saltutil.wheel']('key.delete', match='web01') %}\n"}
	s.wantPreview(deletes, "changed",
		`unknown [db01] pillar : Python asks for the wheel "key.delete", which a check does not run; what rests on that is not checked`)
	s.serve(deletes)
	countKeys := func() int {
		var keys []client.Key
		s.must(s.api.Call(t.Context(), "GET", "keys", nil, &keys))
		return len(keys)
	}
	if countKeys() != 2 {
		t.Fatal("the check of a tree has deleted a key")
	}
	s.push(client.PushRequest{DryRun: true}, files{"pillar/db.sls": "port: 2\n"})
	if countKeys() != 2 {
		t.Fatal("the served tree has deleted a key in a dry run")
	}
	s.must(s.api.Call(t.Context(), "GET", "pillar/db01", nil, nil))
	if countKeys() != 1 {
		t.Error("the pillar deletes no key even when it is served, so this test shows nothing")
	}
}
