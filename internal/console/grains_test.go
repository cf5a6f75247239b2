package console

import (
	"math/big"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestAGrainIsTypedAsOnTheCommandLine(t *testing.T) {
	for text, want := range map[string]any{
		"web": "web", " web ": "web", "2": int64(2), `"2"`: "2", "true": true, "[web, db]": []any{"web", "db"}, "[1, '1']": []any{int64(1), "1"},
		"'a,b'": "a,b", `"a=b"`: "a=b", "two words": "two words", "{a: 1}": value.MapOf("a", 1),
	} {
		if got, err := parseGrains(map[string]string{"k": text, "left": " "}); err != nil || !value.Equal(got, value.MapOf("k", want)) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"web,stage=prod": "[a, b]", "web roles=db": "[a, b]", "web,db": "[a, b]", "[web, db": "not YAML", "“web”": "curly",
		strings.Repeat("a", maxFormText): "KiB",
	} {
		if _, err := parseGrains(map[string]string{"k": text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gives %v, want a refusal with %q", text, err, want)
		}
	}
}

func wantSameAfterEditing(t *testing.T, v any) {
	t.Helper()
	text := grainText(v)
	got, err := parseGrains(map[string]string{"k": text})
	if err != nil || strings.ContainsAny(text, "\r\n") || !got.Has("k") || value.Repr(got.Get("k")) != value.Repr(v) {
		t.Errorf("%s is shown as %q, which gives %v, %v", value.Repr(v), text, got, err)
	}
}

func TestSavingAGrainAsItIsShownChangesNothing(t *testing.T) {
	for _, v := range []any{
		nil, true, int64(-2), 1.5, 1e21, new(big.Int).Lsh(big.NewInt(1), 64), []any{}, []any{"a,b", "2", int64(2), nil, "two\nlines"},
		value.MapOf("a", []any{"b"}, "1", 1),
	} {
		wantSameAfterEditing(t, v)
	}
}

func FuzzSavingTextAsItIsShownChangesNothing(f *testing.F) {
	for _, text := range []string{"web", "", " a", "2", "010", "yes", "None", "a,b", "a=b", "[a", "a: b", "#a", `"`, "a\nb", "a\n", "“a”", "a,“b”", "é"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		wantSameAfterEditing(t, text)
		wantSameAfterEditing(t, []any{text})
	})
}
