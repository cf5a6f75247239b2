package docs

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/minion"
	"strait/internal/pillar"
	"strait/internal/pushed/upload"
	"strait/router"
)

// A key is a setting, and the file or table that it is written in.
type key struct{ table, name string }

// documented returns each key of configuration.md with its default. The header of a column of keys names their table.
func documented(t *testing.T) map[key]string {
	keys := map[key]string{}
	var header []string
	for line := range strings.Lines(prose(t, "configuration.md")) {
		cells := strings.Split(strings.ReplaceAll(line, `\|`, "/"), "|")
		switch last := slices.Index(header, " Default "); {
		case len(cells) == 1:
			header = nil
		case header == nil:
			header = cells
		case last > 0:
			for i, cell := range cells[:last] {
				for _, table := range names(header[i]) {
					for _, name := range names(cell) {
						if keys[key{table, name}] != "" {
							t.Errorf("configuration.md has %s of %s twice", name, table)
						}
						keys[key{table, name}] = cells[last]
					}
				}
			}
		}
	}
	return keys
}

// names returns what a cell has in backticks, with "tenant" for "[tenant.NAME]".
func names(cell string) (found []string) {
	for _, span := range codeSpan.FindAllStringSubmatch(cell, -1) {
		found = append(found, strings.TrimSuffix(strings.Trim(span[1], "[]"), ".NAME"))
	}
	return found
}

// addFields adds the keys of a struct and of the tables within it, each with its value if it has one.
func addFields(keys map[key]reflect.Value, table string, v reflect.Value) {
	for field, v := range v.Fields() {
		name := field.Tag.Get("toml")
		if field.Anonymous {
			addFields(keys, table, v)
		} else if field.IsExported() && name != "-" {
			keys[key{table, name}] = reflect.Indirect(v)
			inner := field.Type
			for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, inner.Kind()) && !readsItself(inner) {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct && !readsItself(inner) {
				addFields(keys, name, reflect.Zero(inner))
			}
		}
	}
}

func readsItself(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case toml.Unmarshaler, encoding.TextUnmarshaler:
		return true
	}
	return false
}

// offered returns the keys of a table that is read by hand. The refusal of an unknown key lists them.
func offered(t *testing.T, setting, before string) []string {
	_, err := master.ParseConfig("master.toml", "[tenant.acme]\n"+setting)
	_, list, found := strings.Cut(fmt.Sprint(err), before)
	if !found {
		t.Fatalf("%s: %v", setting, err)
	}
	return strings.Split(list, ", ")
}

func TestEveryKeyIsInTheReference(t *testing.T) {
	keys := map[key]reflect.Value{}
	addFields(keys, "master.toml", reflect.ValueOf(master.Config{}))
	addFields(keys, "edge.toml", reflect.ValueOf(router.Config{}))
	agent, err := minion.LoadLocal(lab.WriteTree(t, t.TempDir(), map[string]string{"minion.yaml": "id: web01\ntransport: tcp"}) + "/minion.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for table, names := range map[string][]string{
		"minion.yaml": agent.Keys(),
		"remote":      offered(t, "gitfs_remotes = [{url = 'states.git', qqqqqqqq = 1}]", "a remote has "),
		"ext_pillar":  pillar.NativeSources(),
		"file_tree":   offered(t, "ext_pillar = [{file_tree = {qqqqqqqq = 1}}]", "use one of "),
	} {
		for _, name := range names {
			keys[key{table, name}] = reflect.Value{}
		}
	}

	rows := documented(t)
	for k := range keys {
		if rows[k] == "" {
			t.Errorf("configuration.md has no row for %s, a key of %s", k.name, k.table)
		}
	}
	for k := range rows {
		if _, ok := keys[k]; !ok {
			t.Errorf("configuration.md has a row for %s, which is no key of %s", k.name, k.table)
		}
	}
}

// Where loading fills in a default, to write the documented one must change nothing.
func TestTheMastersDefaultsAreAsDocumented(t *testing.T) {
	headers := map[string]string{"master.toml": "%s\n[tenant.acme]", "api": "[api]\n%s\n[tenant.acme]", "tenant": "[tenant.acme]\n%s"}
	load := func(table, line string) map[key]reflect.Value {
		cfg, err := master.ParseConfig("master.toml", fmt.Sprintf(headers[table], line))
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		keys := map[key]reflect.Value{}
		addFields(keys, "master.toml", reflect.ValueOf(*cfg))
		addFields(keys, "api", reflect.ValueOf(cfg.API))
		addFields(keys, "tenant", reflect.ValueOf(*cfg.Tenants["acme"]))
		return keys
	}
	unset, rows := load("tenant", ""), documented(t)
	for k := range rows {
		text := strings.TrimSpace(rows[k])
		if headers[k.table] == "" || text != codeSpan.FindString(text) || !unset[k].IsValid() || unset[k].IsZero() || k.name == "default" {
			continue
		}
		if set := load(k.table, k.name+" = "+strings.Trim(text, "`"))[k]; fmt.Sprint(set) != fmt.Sprint(unset[k]) {
			t.Errorf("the default of %s is %v, not %s", k.name, unset[k], text)
		}
	}
}

func TestExamplesHaveOnlyRealKeys(t *testing.T) {
	for _, page := range pages(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(lab.ReadFile(t, page), -1) {
			if block[1] != "toml" {
				continue
			}
			if strings.HasPrefix(block[2], "# strait.toml") {
				if _, err := config.Parse(page, []byte(block[2]), new(upload.LayoutKeys)); err != nil {
					t.Error(err)
				}
				continue
			}
			_, asMaster := config.Parse(page, []byte(block[2]), new(master.Config))
			_, asEdge := config.Parse(page, []byte(block[2]), new(router.Config))
			if asMaster != nil && asEdge != nil {
				t.Errorf("%s\nfor the master: %v\nfor the edge: %v", block[2], asMaster, asEdge)
			}
		}
	}
}
