package client

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"strait/internal/field"
	"strait/internal/value"
	"strait/internal/wire"
)

// Abilities say what a user may do, for the console to offer.
type Abilities struct {
	Name    string          `json:"name"`
	Tenants []string        `json:"tenants"`
	May     map[string]bool `json:"may"`
}

// A FleetSummary counts the minions that a user may know of.
type FleetSummary struct {
	Accepted    int `json:"accepted"`
	Connected   int `json:"connected"`
	FalseClaims int `json:"false_claims"`
	Pending     int `json:"pending"`
}

// A Census has the commonest systems and versions.
type Census struct {
	Total    int          `json:"total"`
	Systems  []LabelCount `json:"systems"`
	Versions []LabelCount `json:"versions"`
}

// A Label is what a minion says that it runs, and the grain that says so. The zero Label is for one that has not said.
type Label struct {
	Grain string `json:"grain,omitempty"`
	Value string `json:"value"`
}

// A LabelCount is how many minions have a label.
type LabelCount struct {
	Label
	Count int `json:"count"`
}

// A Minion is one in a list.
type Minion struct {
	ID          string     `json:"id"`
	Connected   bool       `json:"connected"`
	Address     netip.Addr `json:"address,omitzero"`
	System      string     `json:"system,omitempty"`
	Version     string     `json:"version,omitempty"`
	FalseClaims bool       `json:"false_claims"`
}

// A MinionPage is part of a search for minions. Total counts those on all of its pages.
type MinionPage struct {
	Matched     int      `json:"matched"`
	Connected   int      `json:"connected"`
	FalseClaims int      `json:"false_claims"`
	Total       int      `json:"total"`
	Minions     []Minion `json:"minions"`
}

const (
	maxLabel      = 100 // characters of a grain that is shown in a list
	maxCensusRows = 20  // since each minion may claim a version of its own
)

// The first of these grains that a minion has gives its label.
var systemGrains, versionGrains = []string{"osfinger", "os"}, []string{"saltversion"}

// LabelGrains are the grains that [LabelsOf] looks at.
var LabelGrains = slices.Concat(systemGrains, versionGrains)

func isLabel(key string) bool { return slices.Contains(LabelGrains, key) }

// LabelsOf returns the labels in a minion's packed grains, of which it reads no more than it needs.
func LabelsOf(claimed []byte) (system, version Label) {
	grains, _ := wire.UnmarshalKeys(claimed, isLabel) // a minion that has claimed none has no labels
	first := func(keys []string) Label {
		for _, key := range keys {
			if v := grains.Get(key); value.Truth(v) {
				return Label{Grain: key, Value: field.Shorten(value.Str(v), maxLabel)}
			}
		}
		return Label{}
	}
	return first(systemGrains), first(versionGrains)
}

// Commonest returns the rows of a census.
func Commonest(counts map[Label]int) []LabelCount {
	delete(counts, Label{})
	sorted := slices.SortedFunc(maps.Keys(counts), func(a, b Label) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(b.Value, a.Value))
	})
	rows := []LabelCount{}
	for _, l := range sorted[:min(len(sorted), maxCensusRows)] {
		rows = append(rows, LabelCount{Label: l, Count: counts[l]})
	}
	return rows
}
