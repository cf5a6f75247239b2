package client

import (
	"strings"
	"testing"

	"strait/internal/value"
)

func TestRightsAreWordsOrYAML(t *testing.T) {
	const two = `["test.*", "@jobs"]`
	for text, want := range map[string]string{
		"test.*,@jobs": two, "test.*, @jobs": two, "test.*\n@jobs\n": two, " test.* \r\n\r\n  @jobs": two,
		"[test.*, '@jobs']": two, "- test.*\n- '@jobs'\n": two, "---\n- test.* # all\n- '@jobs'": two, "'test.*'\n\"@jobs\"": two,
		"": `[]`, "# none": `[]`, "web*:\n  [test.ping]": `[{"web*": ["test.ping"]}]`, "- 'web*': [test.ping]": `[{"web*": ["test.ping"]}]`,
	} {
		wanted, _ := value.ParseJSON([]byte(want))
		if got, err := ParseRights(text); err != nil || !value.Equal(got, wanted) {
			t.Errorf("%q gives %s, %v", text, value.JSON(got), err)
		}
	}
	for text, want := range map[string]string{"- @jobs": "needs quotes", "test.* cmd.run": "commas", "test.*\n@jobs @audit": "commas"} {
		if got, err := ParseRights(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}
