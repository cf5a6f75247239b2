package value

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var huge = new(big.Int).Lsh(big.NewInt(1), 70)

// A Map must act as a plain list of pairs would, on both sides of the size at which it gains an index.
func TestMapAgainstAList(t *testing.T) {
	keys := []any{nil, true, false, 1.5, "", "a", "b", "1", "é"}
	for i := range int64(12) {
		keys = append(keys, i)
	}
	rapid.Check(t, func(t *rapid.T) {
		m, model := &Map{}, []entry{}
		for step := range int64(80) {
			key := rapid.SampledFrom(keys).Draw(t, "key")
			at := slices.IndexFunc(model, func(e entry) bool { return e.key == key })
			if got, ok := m.Lookup(key); ok != (at >= 0) || ok && got != model[at].value {
				t.Fatalf("Lookup(%v) = %v, %v in %v", key, got, ok, model)
			}
			switch action := rapid.IntRange(0, 4).Draw(t, "action"); {
			case action == 4:
				old := m
				m = old.Copy()
				old.Delete(key)
			case action == 3:
				m.Delete(key)
				model = slices.DeleteFunc(model, func(e entry) bool { return e.key == key })
			case at >= 0:
				m.Set(key, step)
				model[at].value = step
			default:
				m.Set(key, step)
				model = append(model, entry{key, step})
			}
			var got []entry
			for key, v := range m.All() {
				got = append(got, entry{key, v})
			}
			if !slices.Equal(got, model) {
				t.Fatalf("got %v, want %v", got, model)
			}
		}
	})
}

func TestNaNIsOneKey(t *testing.T) {
	for _, others := range []int{0, smallMap + 1} {
		m := MapOf("first", nil, math.NaN(), "old")
		for i := range others {
			m.Set(float64(i), nil)
		}
		m.Delete("first")
		if m.Set(math.NaN(), "new"); m.Get(math.NaN()) != "new" || m.Len() != others+1 {
			t.Errorf("after setting it twice, the map is %v", m)
		}
		if m.Delete(math.NaN()); m.Has(math.NaN()) || m.Len() != others {
			t.Errorf("after deleting it, the map is %v", m)
		}
	}
}

func TestGettersTakeAnything(t *testing.T) {
	m := MapOf("text", "a", "bytes", []byte("b"), "n", 7, "list", []string{"c"})
	if m.Text("bytes") != "b" || string(m.Bytes("text")) != "a" || m.Int("n") != 7 || !Equal(m.List("list"), []any{"c"}) {
		t.Errorf("a getter misread %v", m)
	}
	if m.Text("n") != "" || m.Int("text") != 0 || m.Has([]any{}) || m.Map("list").Map("deeper").Len() != 0 {
		t.Errorf("a getter of the wrong type found something in %v", m)
	}
}

func TestUpdateKeepsPlacesAndAsListWrapsALoneItem(t *testing.T) {
	m := MapOf("a", 1, "b", 2)
	m.Update(nil)
	if m.Update(MapOf("c", 3, "a", nil)); m.String() != "{'a': None, 'b': 2, 'c': 3}" {
		t.Errorf("the map is %v", m)
	}
	if got := Repr([]any{AsList(nil), AsList(""), AsList([]any{nil}), AsList([]string{"a"})}); got != "[[], [''], [None], ['a']]" {
		t.Errorf("the lists are %s", got)
	}
}

func TestEqualAndTruth(t *testing.T) {
	falsy := func() []any { return []any{nil, false, int64(0), 0.0, "", []byte{}, []any{}, &Map{}} }
	truthy := func() []any {
		return []any{true, int64(1), 1.0, huge, "1", []byte("1"), []any{nil}, MapOf("a", nil), MapOf("b", nil)}
	}
	for i, a := range slices.Concat(falsy(), truthy()) {
		if Truth(a) != (i >= len(falsy())) {
			t.Errorf("Truth(%s) is wrong", Repr(a))
		}
		for j, b := range slices.Concat(falsy(), truthy()) {
			if Equal(a, b) != (i == j) {
				t.Errorf("Equal(%s, %s) is wrong", Repr(a), Repr(b))
			}
		}
	}
	if !Equal(MapOf("a", 1, "b", 2), MapOf("b", 2, "a", 1)) {
		t.Error("the order of keys counts")
	}
}

func TestReprAndJSON(t *testing.T) {
	for _, c := range []struct {
		v          any
		repr, json string
	}{
		{[]any{nil, true, -1, huge}, `[None, True, -1, 1180591620717411303424]`, `[null,true,-1,1180591620717411303424]`},
		{[]any{1.0, 1e15, 1e16, 1e-4, 1e-5}, `[1.0, 1000000000000000.0, 1e+16, 0.0001, 1e-05]`, `[1.0,1000000000000000.0,1e+16,0.0001,1e-05]`},
		{[]any{math.NaN(), math.Inf(-1)}, `[nan, -inf]`, `["nan","-inf"]`},
		{[]string{`it's`, `'"\`, "<é>\n\x1b\u200b"}, `["it's", '\'"\\', '<é>\n\x1b\u200b']`, `["it's","'\"\\","<é>\n\u001b` + "\u200b" + `"]`},
		{[]byte("é\t"), `b'\xc3\xa9\t'`, `"é\t"`},
		{MapOf("z", &Map{}, 1, "a", nil, false), `{'z': {}, 1: 'a', None: False}`, `{"z":{},"1":"a","null":false}`},
	} {
		if got := Repr(c.v); got != c.repr {
			t.Errorf("got %s, want %s", got, c.repr)
		}
		if got := string(JSON(c.v)); got != c.json {
			t.Errorf("got %s, want %s", got, c.json)
		}
	}
}

func TestParseJSON(t *testing.T) {
	nest := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for text, want := range map[string]string{
		`{"b": 1, "a": [1.0, 1180591620717411303424], "b": 2}`: `{'b': 2, 'a': [1.0, 1180591620717411303424]}`,

		nest(MaxDepth):                   nest(MaxDepth),
		nest(MaxDepth + 1):               "line 1: bad JSON: nested more than 100 deep",
		strings.Repeat("9", maxDigits+1): "line 1: bad JSON: an integer has more than 4300 digits",
		"":                               "line 1: bad JSON: unexpected EOF",
		"1\n2":                           "line 2: bad JSON: more text follows the value",
		"{\n\"a\": 1,\n}":                "line 3: bad JSON: invalid character '}'",
		"\ufeff{\r\n}":                   "{}",
	} {
		v, err := ParseJSON([]byte(text))
		got := Repr(v)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%.50q: got %s, want %s", text, got, want)
		}
	}
}

func TestMapInAStruct(t *testing.T) {
	const text = `{"Grains":{"z":1,"a":[2.0]}}`
	var s struct{ Grains *Map }
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(s); string(got) != text {
		t.Errorf("got %s, %v", got, err)
	}
	if err := json.Unmarshal([]byte(`{"Grains":[]}`), &s); err == nil {
		t.Error("a list was taken for a map")
	}
}

// What parses is JSON by the standard library's judgement, and is written back as the same value in the same order.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"b":[1,-0.0,1e300,null],"a":{"":"\ud83d\ude00\u0000"}}`, `123456789012345678901234567890`, `[1,]`, `{"a"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		v, err := ParseJSON(text)
		if err != nil {
			return
		}
		written := JSON(v)
		if !json.Valid([]byte(strings.TrimPrefix(string(text), "\ufeff"))) || !json.Valid(written) {
			t.Fatalf("read %q, wrote %q", text, written)
		}
		if again, err := ParseJSON(written); err != nil || !Equal(v, again) || Repr(v) != Repr(again) {
			t.Fatalf("%s came back as %s, %v", Repr(v), Repr(again), err)
		}
	})
}
