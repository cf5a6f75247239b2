package jobs

import "strait/internal/value"

// A Cause is why something was started without a person asking. The zero Cause is a person's request.
type Cause struct {
	Text  string // such as the tag of an event
	Depth int    // how many reactions have led to it
}

// The fields of a stored load that have its job's cause. No minion gets them.
const (
	causeField = "cause"
	depthField = "depth"
)

// CauseOf returns the cause of the job that has a load.
func CauseOf(load *value.Map) Cause {
	return Cause{load.Text(causeField), int(load.Int(depthField))}
}

// Mark notes the cause in a job's load.
func (c Cause) Mark(load *value.Map) {
	if c != (Cause{}) {
		load.Update(value.MapOf(causeField, c.Text, depthField, int64(c.Depth)))
	}
}

// Explain returns the detail of an audit record, with the cause at its end.
func (c Cause) Explain(detail string) string {
	switch {
	case c.Text == "":
		return detail
	case detail == "":
		return "because of " + c.Text
	}
	return detail + ", because of " + c.Text
}
