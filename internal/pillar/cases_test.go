package pillar

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/BurntSushi/toml"

	"strait/internal/value"
)

// The cases record what Salt 3008.6 gives.
func TestRecordedCases(t *testing.T) { replay(t, "testdata/templates.json") }

// These are what a renderer can get wrong without failing.
func TestRecordedFaults(t *testing.T) { replay(t, "testdata/faults.json") }

func replay(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	check(t, err)
	var cases []struct {
		Name, ID       string
		Files          map[string]string
		Options        map[string]any
		Grains, Expect *value.Map
		Error          bool
		Unsupported    string // what the case needs Python for, and must fail by
	}
	check(t, json.Unmarshal(text, &cases))
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			settings, err := toml.Marshal(c.Options)
			check(t, err)
			f, req := setup(t, string(settings), c.Files), as(c.ID)
			req.Minion.Grains = c.Grains
			c.Grains.Set("id", c.ID)
			for range 2 { // fresh, and then remembered
				if c.Unsupported != "" {
					f.fails(req, c.Unsupported)
					continue
				}
				if c.Error {
					f.fails(req, ".sls:")
					continue
				}
				result, err := f.compile(req)
				check(t, err)
				if got, want := string(value.JSON(result.Data)), string(value.JSON(c.Expect)); got != want {
					t.Fatalf("got  %s\nwant %s", got, want)
				}
			}
		})
	}
}
