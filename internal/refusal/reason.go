package refusal

// A Reason names a kind of refusal, in the log, in metrics and for tests.
type Reason string

// The reasons that users and minions share.
const (
	Invalid      Reason = "invalid"
	NotFound     Reason = "not_found"
	NotAllowed   Reason = "not_allowed"
	TooLarge     Reason = "too_large"
	OverQuota    Reason = "over_quota"
	Busy         Reason = "busy"
	Unavailable  Reason = "unavailable"
	Suspended    Reason = "tenant_suspended"
	PillarFailed Reason = "pillar_failed"
)

// The reasons that only users meet.
const (
	NoLogin      Reason = "no_login"
	Conflict     Reason = "conflict"
	TooFast      Reason = "too_fast"
	DiskFull     Reason = "disk_full"
	SourceFailed Reason = "source_failed"
)
