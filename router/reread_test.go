package router

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"strait/internal/config"
)

func parseAfter(text string, before []Route) (*Config, error) {
	c := new(Config)
	_, err := parseRoutes("edge.toml", []byte(text), c, &c.Routes, before)
	return c, err
}

func TestOnlyChangedRoutesAreParsedAgain(t *testing.T) {
	before, err := parseAfter(routeFor("a")+routeFor("b")+routeFor("c"), nil)
	if err != nil {
		t.Fatal(err)
	}
	after, err := parseAfter(routeFor("a")+routeFor("new")+routeFor("c")+routeFor("b"), before.Routes)
	if err != nil || len(after.Routes) != 4 || &after.Routes[2].Names[0] != &before.Routes[2].Names[0] || after.Routes[1].Names[0] != "new" {
		t.Errorf("got %+v, %v", after.Routes, err)
	}
}

func FuzzAReloadReadsWhatAStartDoes(f *testing.F) {
	a, b, c := routeFor("a"), routeFor("b"), routeFor("c")
	for _, after := range []string{
		"", a + b + c, c + a + b + b, a + b + "max_rate = 1\n" + c, a + b + "[tunnel]\n" + c, a + b + c + "[route.x]", "route = []\n" + a + b,
		a + "[[ route ]]\n" + b + c, a + b + "  [['route']]\ndefault = true\n" + c, "admin = '''\n" + a + b + c + "[tunnel]'''", a + b + c + "[[route]]\noops",
		"[[route]]\nnames = [\n" + b + c, "\uFEFF" + strings.ReplaceAll(a+b+c, "\n", "\r\n"), "route = [{default = true},\n{cert = 'a'}]",
	} {
		f.Add(a+b+c, after)
		f.Add(after, a+b+c)
		f.Add(after, after)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		before, err := parseAfter(first, nil)
		if err != nil {
			return
		}
		var want Config
		file, wantErr := config.Parse("edge.toml", []byte(second), &want)
		got, err := parseAfter(second, before.Routes)
		if (err == nil) != (wantErr == nil) || err == nil && len(got.Routes) != len(want.Routes) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
		if err != nil {
			return
		}
		for i, r := range got.Routes {
			if line, wantLine := r.file.Line("route", fmt.Sprint(r.item-1), "names"), file.Line("route", fmt.Sprint(i), "names"); line != wantLine {
				t.Fatalf("route %d is at line %d, want %d", i, line, wantLine)
			}
			w := &want.Routes[i]
			w.file, w.item, w.text, w.Cert, w.Key = r.file, r.item, r.text, file.Path(w.Cert), file.Path(w.Key)
		}
		if len(want.Routes) == 0 {
			want.Routes = got.Routes
		}
		if !reflect.DeepEqual(*got, want) { //nolint:govet // neither holds an error
			t.Fatalf("got %+v, want %+v", *got, want)
		}
	})
}
