package client

import "strait/internal/value"

// Settings are a tenant's own keys, and what the host allows it.
type Settings struct {
	Settings []Setting  `json:"settings"` // every key that a tenant can have, by name
	Limits   *value.Map `json:"limits"`   // the host's, by key
}

// A Setting is one of a tenant's own keys. Its secrets are "(hidden)".
type Setting struct {
	Key    string `json:"key"`
	SetBy  string `json:"set_by,omitempty"` // "tenant" or "host"; if neither, it has its default
	Value  any    `json:"value,omitempty"`  // left out if it is the host's, and may hold a path
	TOML   string `json:"toml,omitempty"`   // of Value
	Stored bool   `json:"stored,omitempty"` // the tenant has stored a value, in force or not
	Pinned string `json:"pinned,omitempty"` // why the tenant cannot set it
	Fault  string `json:"fault,omitempty"`  // why the stored value is not in force
}

// A SettingsChange is made whole or not at all. Its keys may be dotted, as in oidc.client_id.
type SettingsChange struct {
	Set   *value.Map `json:"set,omitempty"`
	Typed *value.Map `json:"typed,omitempty"` // of text, as it would be typed after KEY=
	Unset []string   `json:"unset,omitempty"`
}
