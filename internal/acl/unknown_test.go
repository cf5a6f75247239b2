package acl_test

import "testing"

func TestCurlyQuotesAreRefusedInRights(t *testing.T) {
	for text, refused := range map[string]bool{
		"[‘@jobs’, test.*]": true, "[“test.*”]": true, "[{‘web*’: [test.ping]}]": true, "[{web*: [‘test.ping’]}]": true,
		"['@jobs', test.*]": false, "[{'G@owner:O’Neil': [{test.echo: {args: [‘hi’]}}]}]": false,
	} {
		if err := parse(t, text).CheckRights(nil); (err != nil) != refused {
			t.Errorf("%s gives the error %v", text, err)
		}
	}
}
