package jmespath

import (
	"testing"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// Results are compared with Salt's in package sls. Here, any query leaves its data alone, and means the same within
// parentheses and on either side of a pipe.
func FuzzSearch(f *testing.F) {
	for _, query := range []string{"a[?n > `1`].n | [0]", "a[*].{x: l[::-1], \"y\": 'z'}", "sort_by(a, &n)[].l[] || !b.*", "merge(b, a[-1])"} {
		f.Add(query)
	}
	const text = `{"a":[{"n":2,"l":[1,[2]]},{"n":1,"l":[]}],"b":{"c":"d","e":null}}`
	f.Fuzz(func(t *testing.T, query string) {
		search := func(query string) (result string, err error) {
			thread := py.NewThread(t.Context(), py.Limits{Steps: 100_000})
			data := thread.FromValue(py.Must(value.ParseJSON([]byte(text))))
			err = py.Try(func() { result = thread.JSON(Search(thread, query, data), py.JSONOptions{}) })
			if err == nil && string(value.JSON(thread.ToValue(data))) != text {
				t.Error("the data was changed")
			}
			return result, err
		}
		want, err := search(query)
		if got, wrapped := search("@ | (" + query + ") | @"); err == nil && wrapped == nil && got != want {
			t.Errorf("%s alone, but %s within parentheses", want, got)
		}
	})
}
