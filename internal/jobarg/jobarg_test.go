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
