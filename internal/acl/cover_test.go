package acl_test

import (
	"testing"

	"strait/internal/acl"
	"strait/internal/value"
	"strait/internal/yaml"
)

func TestAListCoversOnlyWhatItAllows(t *testing.T) {
	parse := func(text string) *acl.List {
		entries, err := yaml.Load([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		list, err := acl.Parse(value.AsList(entries))
		if err != nil {
			t.Fatal(err)
		}
		return list
	}
	for _, c := range []struct{ held, covered, wider string }{
		{`[".*", "@runner", "@wheel"]`, `[test.*, {web*: [cmd.run]}]`, `["@admin"]`},
		{`[test.*]`, `[test.ping]`, `["test.ping|cmd.run"]`},
		{`['test\.p..g']`, `['test\.p..g']`, `[test.p..g]`},
		{`[{web*: [test.*]}]`, `[{web*: [test.ping]}]`, `[test.ping]`},
		{`[{web*: [test.*]}]`, `[]`, `[{"*": [test.ping]}]`},
		{`[{web*: [test.*]}, {db*: [cmd.run]}]`, `[{db*: [cmd.run]}]`, `[{web*: [cmd.run]}]`},
		{`[{"*": [{cmd.run: {args: [uptime]}}]}]`, `[{web*: [{cmd.run: {args: [uptime]}}]}]`, `[cmd.run]`},
		{`[{"*": [{cmd.run: {args: [uptime]}}]}]`, `[]`, `[{"*": [{cmd.run: {args: [uptime], others: true}}]}]`},
		{`[{"*": [{cmd.run: {kwargs: {cmd: id}}}]}]`, `[{"*": [{cmd.run: {kwargs: {cmd: id}}}]}]`, `[{"*": [{cmd.run: {kwargs: {cmd: null}}}]}]`},
		{`[{"@runner": [manage.*]}]`, `[{"@runner": [manage.up]}]`, `["@runner"]`},
		{`["@runner"]`, `[{"@runner": [manage.up]}]`, `[{"@wheel": [key.list]}]`},
		{`[{web*: ["@pillar"]}]`, `[{web*: ["@pillar"]}]`, `["@pillar"]`},
		{`["@tree", "@jobs"]`, `["@tree"]`, `["@settings"]`},
		// Without its functions, a list would see every job, and every minion.
		{`[test.ping, "@jobs", "@tree"]`, `["@tree"]`, `["@jobs"]`},
		{`[{web*: [test.ping]}, "@tree"]`, `[{web*: [test.ping]}, "@tree"]`, `["@tree"]`},
	} {
		if err := parse(c.held).Covers(parse(c.covered)); err != nil {
			t.Errorf("%s does not cover %s: %v", c.held, c.covered, err)
		}
		if parse(c.held).Covers(parse(c.wider)) == nil {
			t.Errorf("%s covers %s", c.held, c.wider)
		}
		if err := acl.Union(parse(c.held), parse(c.wider)).Covers(parse(c.wider)); err != nil && !parse(c.wider).Observer() {
			t.Errorf("a union with %s does not cover it: %v", c.wider, err)
		}
	}
}
