package client

// An ExportedKey is a private key of the tenant's or, with a State, the public key of a minion.
type ExportedKey struct {
	Name  string `json:"name" doc:"master.pem, master_sign.pem, or a minion's id."`
	State string `json:"state"`
	Text  string `json:"text"`
}
