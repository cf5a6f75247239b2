package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"strait/internal/value"
)

func quoted(names []string) string { return `"` + strings.Join(names, `", "`) + `"` }

func placeholders(n int) string {
	places := make([]string, n)
	for i := range places {
		places[i] = "$" + strconv.Itoa(i+1)
	}
	return strings.Join(places, ", ")
}

func pointersTo(values []any) []any {
	pointers := make([]any, len(values))
	for i := range values {
		pointers[i] = &values[i]
	}
	return pointers
}

func (t table) insert() string {
	return fmt.Sprintf(`INSERT INTO %q (%s) VALUES (%s)`, t.name, quoted(t.columns), placeholders(len(t.columns)))
}

// A row is one of any table.
type row struct {
	table
	values []any
}

func (r row) get(column string) any {
	if i := slices.Index(r.columns, column); i >= 0 {
		return r.values[i]
	}
	return nil
}

func (r row) set(column string, v any) {
	if i := slices.Index(r.columns, column); i >= 0 {
		r.values[i] = v
	}
}

func (r row) tenant() string { return value.Str(r.get(r.owner)) }

func (r row) secret() secretRow {
	sealed, _ := r.get("secret").([]byte)
	return secretRow{Secret{Name: value.Str(r.get("name")), Value: sealed}, r.tenant(), value.Str(r.get("key_id"))}
}

// storable returns the values, with no empty one that would be stored as NULL.
func (r row) storable() []any {
	for i, v := range r.values {
		if b, ok := v.([]byte); ok {
			r.values[i] = blob(b)
		}
	}
	return r.values
}
