package jobarg_test

import (
	"fmt"
	"strings"
	"testing"

	"strait/internal/jobarg"
	"strait/internal/lab"
	"strait/internal/value"
)

func Example() {
	list := jobarg.Join(jobarg.Parse([]string{"nginx", "port=8080", "tags=[a, b]", "pin=1234"}, []string{"pin"}))
	fmt.Println(value.Repr(list))
	fmt.Println(jobarg.Split(append(list, "text=1")))
	// Output:
	// ['nginx', {'__kwarg__': True, 'port': 8080, 'tags': ['a', 'b'], 'pin': '1234'}]
	// [nginx text=1] {'port': 8080, 'tags': ['a', 'b'], 'pin': '1234'}
}

func TestAsSaltDoes(t *testing.T) {
	for line := range strings.Lines(lab.ReadFile(t, "testdata/recorded.jsonl")) {
		parsed, err := value.ParseJSON([]byte(line))
		if err != nil {
			t.Fatal(err)
		}
		record := parsed.([]any)
		var noParse []string
		for _, name := range record[1].([]any) {
			noParse = append(noParse, name.(string))
		}
		words := record[0].([]any)
		before := value.Repr(words)
		if got := value.Repr(jobarg.Join(jobarg.Parse(words, noParse))); got != record[2] {
			t.Errorf("%s: got %s, want %s", before, got, record[2])
		}
		if value.Repr(words) != before {
			t.Errorf("%s was changed to %s", before, value.Repr(words))
		}
	}
}

// A word makes one argument, a keyword that is not to be typed keeps its text, and packing loses no keyword.
func FuzzParse(f *testing.F) {
	for _, word := range []string{"a==b", "tags=[a, b]", "x={a: 1} # b", "1_000", "2030-01-31", "é=1\n"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		args, kwargs := jobarg.Parse([]string{word}, nil)
		name, text, isKeyword := jobarg.Keyword(word)
		if len(args)+kwargs.Len() != 1 || kwargs.Has(name) != isKeyword {
			t.Fatalf("%q gave %v and %v", word, args, kwargs)
		}
		if !isKeyword || name == "__kwarg__" {
			return
		}
		_, kept := jobarg.Split(jobarg.Join(jobarg.Parse([]string{word}, []string{name})))
		if kept.Get(name) != text || strings.TrimSuffix(word, "\n") != name+"="+text {
			t.Fatalf("%q gave %v", word, kept)
		}
	})
}

func TestAliasesCannotMultiplyAWord(t *testing.T) {
	if got := value.Repr(jobarg.Type("[&a [x], *a, *a]")); got != "[['x'], ['x'], ['x']]" {
		t.Errorf("a few aliases give %s", got)
	}
	bomb := "[&a [x, x, x, x], &b [*a, *a, *a, *a], &c [*b, *b, *b, *b], [*c, *c, *c, *c]]"
	if got := jobarg.Type(bomb); got != bomb {
		t.Errorf("many give %.50v", got)
	}
}
