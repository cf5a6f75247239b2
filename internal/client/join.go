package client

// A TokenRequest asks for a join token, and for the line that joins a machine with it.
type TokenRequest struct {
	CredentialRequest
	JoinChoices
}

// JoinChoices are what the line says besides the token. The master keeps none of them.
type JoinChoices struct {
	Agent       bool   `json:"agent,omitempty" doc:"Set up the agent, and not the relay for a stock minion."`
	Proxy       string `json:"proxy,omitempty" doc:"A URL, with any user and password."`
	ProxyAuth   string `json:"proxy_auth,omitempty" doc:"negotiate, ntlm or basic. The default follows the proxy's challenge."`
	ProxyKeytab string `json:"proxy_keytab,omitempty" doc:"The path of a keytab on the minion."`
}

// A NewToken is a join token. It is shown only once.
type NewToken struct {
	Credential
	Command  string `json:"command" doc:"One line for a POSIX shell, which joins a machine and starts its services."`
	Installs bool   `json:"installs" doc:"Whether the line first downloads strait-minion from the master."`
}
