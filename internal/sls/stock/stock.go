// Package stock holds facts about stock Salt: the names of its functions, and its defaults.
//
//	stock.HasFunction("vault.read_secret") // true, though no template can call it here
//	stock.MasterOptions().Get("renderer")  // "jinja|yaml"
//
// record.py takes them from Salt's releases: go test -tags e2e ./internal/sls/stock -record
package stock

import (
	_ "embed" // for the recorded files
	"slices"
	"strings"
	"sync"

	"strait/internal/value"
)

var (
	//go:embed functions.txt
	functionsText string // a line for each module: its name, and then its functions
	//go:embed defaults.txt
	defaultsText string // a line for each default: "master" or "modules", the name, and JSON
)

var modules = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(functionsText) {
		words := strings.Fields(line)
		all[words[0]] = words[1:]
	}
	return all
})

// HasModule reports whether any release from 3005 on has an execution module of that name, on any system.
func HasModule(name string) bool { return modules()[name] != nil }

// HasFunction is [HasModule] for a dotted name, such as cmd.run.
func HasFunction(name string) bool {
	module, function, _ := strings.Cut(name, ".")
	return slices.Contains(modules()[module], function)
}

var defaults = sync.OnceValue(func() map[string]*value.Map {
	all := map[string]*value.Map{"master": {}, "modules": {}}
	for line := range strings.Lines(defaultsText) {
		words := strings.SplitN(line, " ", 3)
		v, err := value.ParseJSON([]byte(words[2]))
		if err != nil {
			panic("stock: defaults.txt: " + err.Error())
		}
		all[words[0]].Set(words[1], v)
	}
	return all
})

// MasterOptions returns the defaults of Salt 3008's master. The caller must not change them.
func MasterOptions() *value.Map { return defaults()["master"] }

// ModuleOptions returns the defaults that config.get and config.option look in last. The caller must not change them.
func ModuleOptions() *value.Map { return defaults()["modules"] }

// withoutDefault are options that Salt's master heeds, and that are absent unless they are set.
var withoutDefault = []string{
	"allow_undefined", "autoreject_file", "autosign_file", "autosign_grains_dir", "ext_pillar_first", "gpg_keydir", "mine_get",
	"peer_run", "pillar_raise_on_missing", "pillarenv_from_saltenv", "require_minion_sign_fileserver_messages",
}

// IsMasterOption reports whether Salt's master has an option of that name.
func IsMasterOption(name string) bool {
	return MasterOptions().Has(name) || slices.Contains(withoutDefault, name)
}
