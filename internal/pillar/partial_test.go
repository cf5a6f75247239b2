package pillar

import (
	"testing"

	"strait/internal/target"
	"strait/internal/value"
)

func TestAFailedPillarHasOnlyWhatIsSurelyTheMinions(t *testing.T) {
	for name, c := range map[string]struct{ settings, top, want string }{
		"a broken file":  {"", "base: {'*': [a, broken, b]}", `{"a":1,"b":2}`},
		"a missing file": {"", "base: {'*': [a, nosuch, b]}", `{"a":1,"b":2}`},
		"a broken top":   {"", "include: [broken]\nbase: {'*': [a]}", `{}`},
		"a broken source": {
			"ext_pillar_first = true\next_pillar = [{cmd_json = 'false'}]", "base: {'*': [a, unless], 'not I@role:guest': [b]}", `{"a":1}`,
		},
		"a broken layer": {"pillar_layers = true", "base: {'*': [a, broken, unless], 'not I@role:guest': [b]}", `{"a":1}`},
	} {
		f := setup(t, c.settings, map[string]string{
			"top.sls": c.top, "a.sls": "a: 1", "b.sls": "b: 2", "broken.sls": "role: guest\n{{ nope }}",
			"unless.sls": "{% if pillar.get('role') != 'guest' %}secret: 3{% endif %}",
		})
		result, err := f.Compile(t.Context(), Request{Minion: target.Minion{ID: "web01"}})
		if err == nil || result.Data != nil {
			t.Fatalf("%s passes for a whole pillar: %v", name, result.Data)
		}
		if got := string(value.JSON(result.Answer.Copy())); got != c.want {
			t.Errorf("%s gives %s, want %s", name, got, c.want)
		}
	}
}
