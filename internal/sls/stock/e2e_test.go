//go:build e2e

package stock

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

var record = flag.Bool("record", false, "write functions.txt and defaults.txt from every release")

type facts struct {
	Functions       []string
	Master, Modules *value.Map
}

func ask(t *testing.T, release string) (f facts) {
	script, err := os.ReadFile("record.py")
	if err == nil {
		err = json.Unmarshal([]byte(lab.Python(t, release, string(script), "")), &f)
	}
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func (f facts) defaultsText() string {
	var text strings.Builder
	for i, options := range []*value.Map{f.Master, f.Modules} {
		for name, v := range options.All() {
			fmt.Fprintf(&text, "%s %s %s\n", []string{"master", "modules"}[i], name, value.JSON(v))
		}
	}
	return text.String()
}

func write(t *testing.T) {
	var names []string
	for _, release := range lab.Releases {
		names = append(names, ask(t, release).Functions...)
	}
	slices.Sort(names)
	byModule := map[string]string{}
	for _, name := range slices.Compact(names) {
		module, function, _ := strings.Cut(name, ".")
		byModule[module] += " " + function
	}
	var text strings.Builder
	for _, module := range slices.Sorted(maps.Keys(byModule)) {
		fmt.Fprintln(&text, module+byModule[module])
	}
	functionsText, defaultsText = text.String(), ask(t, lab.Latest).defaultsText()
	lab.WriteTree(t, ".", map[string]string{"functions.txt": functionsText, "defaults.txt": defaultsText})
}

func TestRecordingIsWhatSaltHas(t *testing.T) {
	if *record {
		write(t)
	}
	if ask(t, lab.Latest).defaultsText() != defaultsText {
		t.Error("Salt's defaults differ from defaults.txt")
	}
	// The loader finds functions its own way, and so checks how record.py reads the source.
	const load = `
import logging, sys, salt.config, salt.loader
logging.disable()
opts = salt.config.master_config(None)
opts.update(cachedir=sys.argv[1], extension_modules=sys.argv[1], pki_dir=sys.argv[1], file_client="local",
            grains={"os": "Debian", "os_family": "Debian", "kernel": "Linux"})
print(*salt.loader.minion_mods(opts, utils=salt.loader.utils(opts)))
`
	loaded := strings.Fields(lab.Python(t, lab.Latest, load, "", t.TempDir()))
	if unknown := slices.DeleteFunc(slices.Clone(loaded), HasFunction); len(unknown) > 0 || len(loaded) < 500 {
		t.Errorf("of the %d functions that Salt loads, functions.txt lacks %v", len(loaded), unknown)
	}
}
