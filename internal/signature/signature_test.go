package signature

import (
	"fmt"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestBindNamed(t *testing.T) {
	for _, c := range []struct {
		params string
		args   []any
		kwargs *value.Map
		want   string
	}{
		{"a b? c=x", []any{"1"}, value.MapOf("c", "3"), "{'a': '1', 'c': '3'} []"},
		{"a *args b?", []any{"1", "2"}, value.MapOf("b", "3"), "{'a': '1', 'b': '3'} [2]"},
		{"a **", nil, value.MapOf("z", "9", "a", "1"), "{'z': '9', 'a': '1'} []"},
		{"a * b?", []any{"1", "2"}, nil, "takes at most 1 positional arguments (2 given)"},
		{"a **", []any{"1"}, value.MapOf("a", "2"), "got multiple values for argument 'a'"},
		{"a / b?", nil, value.MapOf("a", "1"), "got an unexpected keyword argument 'a'"},
		{"*args", nil, value.MapOf("*args", "1"), "got an unexpected keyword argument '*args'"},
		{"a b", []any{[]any{}}, nil, "is missing the argument 'b'"},
	} {
		s := New(strings.Fields(c.params), func(text string) any { return text })
		named, rest, err := s.BindNamed(c.args, c.kwargs)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(named, " ", rest)
		}
		if got != c.want {
			t.Errorf("(%s) with %v, %v: got %s, want %s", c.params, c.args, c.kwargs, got, c.want)
		}
	}
}
