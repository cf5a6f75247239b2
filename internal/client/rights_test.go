package client

import (
	"strings"
	"testing"
	"unicode/utf8"

	"strait/internal/value"
	"strait/internal/yaml"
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

// The console shows rights as YAML, and saves what its field then holds.
func FuzzRightsSurviveEditing(f *testing.F) {
	for _, text := range []string{"test.*, @jobs", "- 'web*': [{cmd.run: {args: ['a b']}}]", "a:\n b", "[1, '1']"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rights, err := ParseRights(text)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		shown := yaml.Dump(rights, yaml.DumpOptions{Width: -1})
		if saved, err := ParseRights(shown); err != nil || value.Repr(saved) != value.Repr(rights) {
			t.Errorf("%s is shown as %q, which gives %s, %v", value.Repr(rights), shown, value.Repr(saved), err)
		}
	})
}
