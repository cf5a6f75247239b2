// Package alpn has the values that Strait's programs offer each other in a TLS handshake (RFC 7301). Stock minions offer none.
package alpn

// These name the kind of a minion's stream, so that an edge can tell them apart under one server name.
const (
	Request = "salt-request"
	Publish = "salt-publish"
)

// Heartbeat is offered beside those. A master that selects it promises to write on an idle publish stream.
const Heartbeat = "strait"

// Mux is offered beside those too. A server that selects it takes all of the machine's streams in this connection, in
// the frames of package mux.
const Mux = "strait-mux"
