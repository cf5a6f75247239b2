package client

import "net/netip"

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
