package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

type (
	longFile struct {
		Title string             `toml:"title"`
		Ports []string           `toml:"ports"`
		Rows  []longRow          `toml:"row"`
		Other *struct{ N int64 } `toml:"other"`
	}
	longRow struct {
		Name  string   `toml:"name"`
		Names []string `toml:"names"`
		On    bool     `toml:"on"`
		Maybe *bool    `toml:"maybe"`
		Wait  Duration `toml:"wait"`
		LongLimits
	}
	// LongLimits is exported so that the library can fill it.
	LongLimits struct {
		Max   int    `toml:"max"`
		Allow Ranges `toml:"allow"`
	}
)

const plainText = `title = "t" # [[row]]
[[row]] # first
name = 'C:\a "b"'
	names = [ "é#", # why
  'b',
]
on=true
maybe = false
max = 1_000
allow = ["10.0.0.0/8", "::1"]

[other]
n = 1
  [[row]]
names = []
max = 0`

func TestUsualTablesArePlain(t *testing.T) {
	rows, rest, ok := cutPlainTables[longRow](plainText, "row")
	if !ok || len(rows) != 2 || rows[0].Max != 1000 || rest != "title = \"t\" # [[row]]\n[other]\nn = 1\n" {
		t.Errorf("got %+v, %q, %v", rows, rest, ok)
	}
}

func FuzzParseLongAgreesWithParse(f *testing.F) {
	f.Add(plainText)
	f.Add("\uFEFF" + strings.ReplaceAll(plainText, "\n", "\r\n"))
	for _, text := range []string{
		"", "# [[row]]", "row = []\n[[row]]", "row = [{on = true}]", "[[row]]\n[[ row ]]\non = true", "[[row]]\n[row.x]", "[[row]] on = true",
		"title = '''\n[[row]]\n[other]'''", "ports = [\n[[row]]\n['a']]", "ports = [\n[[row]]\n[[row]]", "[[row]]\n[other]\n[[row]]\n[other]", "title = 1\n[[row]]",
	} {
		f.Add(text)
	}
	for _, pair := range []string{
		"on = true\non = true", "On = true", "on = True", "on = truey", "on =\ntrue", "on = true max = 1", "title = 't'", "wait = '1s'", "'on' = true",
		"max = 01", "max = 1__0", "max = 1_", "max = _1", "max = 0x1f", "max = -1", "max = 1e3", "max = 1.5", "max =", "max = 99999999999999999999",
		`name = "a\tb"`, `name = """a"""`, `name = ''''`, "name = 'a\nb'", "name = 'a", "name = '\x01'", "# \xff", "# \r.",
		"names = 'a'", "names = ['a' 'b']", "names = [,]", "names = ['a',,]", "names = ['a'", "names = [1]", "names = ['a'\n,'b'\n]", "allow = ['a']", "allow = []",
	} {
		f.Add("[[row]]\n" + pair + "\n[[row]]\non = true")
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want, got longFile
		slow, wantErr := Parse("a.toml", []byte(text), &want)
		fast, gotErr := ParseLong("a.toml", []byte(text), &got, "row", &got.Rows)
		if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Fatalf("got %v, want %v", gotErr, wantErr)
		}
		if wantErr == nil && (!reflect.DeepEqual(got, want) || fast.Line("row", "1", "max") != slow.Line("row", "1", "max")) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
