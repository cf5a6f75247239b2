package client

// OutputDefaults say how a tenant's state runs are shown, unless a command's flags say otherwise.
type OutputDefaults struct {
	StateOutput  string `json:"state_output"`
	StateVerbose bool   `json:"state_verbose"`
}
