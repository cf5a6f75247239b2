package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(t *testing.T, name string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), "GET", Path+name, nil))
	return w
}

func TestEveryFileIsReachedFromThePageAndServedUnderThePolicy(t *testing.T) {
	reference := regexp.MustCompile(`(?:from |href=|src=)"([^"]+)"`)
	reached := map[string]bool{}
	var follow func(name string)
	follow = func(name string) {
		reached[name] = true
		w := get(t, name)
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" || w.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s: %d, with %v", name, w.Code, w.Header())
		}
		for _, found := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			if next := path.Join(path.Dir(name), found[1]); !reached[next] {
				follow(next)
			}
		}
	}
	follow("index.html")
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !reached[strings.TrimPrefix(name, "static/")] {
			t.Errorf("nothing loads %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, name := range []string{"views", "views/", "../console.go", "missing.js"} {
		if code := get(t, name).Code; code != http.StatusNotFound {
			t.Errorf("%s gives %d", name, code)
		}
	}
}
