package client

import (
	"time"

	"strait/internal/value"
)

// The API's own headers.
const (
	TokenHeader  = "X-Auth-Token"
	TenantHeader = "X-Strait-Tenant"
	// UserHeader gives the name that the socket's owner has in jobs and in the audit log.
	UserHeader = "X-Strait-User"
	// StatusTrailer gives the status of a stream that has failed midway.
	StatusTrailer = "X-Strait-Status"
)

// A *value.Map may travel as msgpack, which keeps the bytes, floats and keys that JSON cannot.
const (
	JSONType    = "application/json"
	MsgpackType = "application/x-msgpack" // in a stream, each value follows its length in four bytes
)

// ImpliedTenant stands for the user's own tenant, or the only one.
const ImpliedTenant = "-"

// An Error is a refusal or a failure, as the caller is told of it.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// A TenantTable has the keys of a [tenant.NAME] table, in TOML. It can name the host's files and programs, so only the
// host's operator may send or see one.
type TenantTable struct {
	Name     string `json:"name,omitempty"`
	Settings string `json:"settings"`
	// Adopt lets a new tenant keep the users, keys and data that the store still has under its name.
	Adopt bool `json:"adopt,omitempty"`
}

// A CredentialRequest asks for a signed grain or, with IDGlob and Uses, a join token.
type CredentialRequest struct {
	Grains *value.Map `json:"grains,omitempty"`
	TTL    float64    `json:"ttl"` // in seconds
	IDGlob string     `json:"id_glob,omitempty"`
	Uses   int        `json:"uses,omitempty"`
}

// A Credential is a signed grain or a join token. It is shown only once.
type Credential struct {
	Text string `json:"text"`
}

// An AuditRecord is one line of the audit log.
type AuditRecord struct {
	At      time.Time `json:"time"`
	Refusal bool      `json:"refusal"`
	Actor   string    `json:"actor"`
	Action  string    `json:"action"`
	Subject string    `json:"subject"`
	Detail  string    `json:"detail,omitempty"`
}

// An AuditFilter picks the records that fit each of its fields that is set.
type AuditFilter struct {
	Since, Until time.Time
	Actor        string
	Action       string // or its part before a dot: "key" picks "key.accept"
	Subject      string
	Refusals     bool // only those
	Limit        int
}

// A Period counts the jobs that started within some time.
type Period struct {
	Start      time.Time `json:"start"`
	Jobs       int       `json:"jobs"`
	Failing    int       `json:"failing"`    // the jobs that failed on any minion
	Unanswered int       `json:"unanswered"` // the other jobs that some minion has not returned
	Failures   int       `json:"failures"`   // the returns that failed
}
