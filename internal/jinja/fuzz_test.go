package jinja

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"strait/internal/jinja/py"
)

func seed(f *testing.F) (files map[string]string) {
	for _, c := range readCases(f, "testdata/cases.txt") {
		f.Add(c.source)
		files = c.files
	}
	return files
}

// Parsing does not depend on the kind of line ending, and its errors name a line that exists.
func FuzzParse(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, source string) {
		source = strings.ReplaceAll(source, "\r", "")
		for _, o := range []Options{{}, {TrimBlocks: true, LstripBlocks: true, LineStatementPrefix: "%", LineCommentPrefix: "##"}} {
			tmpl, err := new(Env).Parse("main", source, o)
			if _, crlf := new(Env).Parse("main", strings.ReplaceAll(source, "\n", "\r\n"), o); fmt.Sprint(err) != fmt.Sprint(crlf) {
				t.Fatalf("%v, but with CRLF: %v", err, crlf)
			}
			if err == nil {
				tmpl.Lookups()
			} else if e, ok := errors.AsType[*Error](err); !ok || e.Line < 1 || e.Line > 1+strings.Count(source, "\n") {
				t.Fatalf("misplaced error: %v", err)
			}
		}
	})
}

// A render meets no bug, keeps within its limits, and gives the same result again unless it says that it will not.
func FuzzRender(f *testing.F) {
	files := seed(f)
	limits := py.Limits{Steps: 50_000, Bytes: 1 << 20}
	f.Fuzz(func(t *testing.T, source string) {
		once := func() (string, bool) {
			thread := py.NewThread(t.Context(), limits)
			out, err := testCase{source: source, files: files}.render(thread)
			if spent := thread.Spent(); errors.Is(err, errBug) || spent.Steps > limits.Steps || spent.Bytes > limits.Bytes {
				t.Fatalf("%v, having spent %+v", err, spent)
			}
			if err != nil {
				return err.Error(), thread.Unrepeatable
			}
			if len(out.Text) > limits.Bytes {
				t.Fatalf("printed %d bytes", len(out.Text))
			}
			out.Source(2)
			return out.Text, thread.Unrepeatable
		}
		first, unrepeatable := once()
		if second, _ := once(); first != second && !unrepeatable {
			t.Fatalf("%q, and then %q", first, second)
		}
	})
}
