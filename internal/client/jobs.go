package client

import "time"

// A JobState is how far a job has come on one minion.
type JobState string

// The states of a minion that a job is sent to.
const (
	Offline  JobState = "offline"
	Sent     JobState = "sent"
	Returned JobState = "returned"
	Lost     JobState = "lost"
)

// The states of a minion that a job's target asks for, or might, and that the job is not sent to.
const (
	// Missing is the state of an id in a list that has no accepted key.
	Missing JobState = "missing"
	// Skipped is the state of a minion that the master cannot vouch for as the one that was meant.
	Skipped JobState = "skipped"
)

// The states of a minion in a batch that has not reached it.
const (
	Waiting JobState = "waiting"
	// Cancelled means that the batch halted first.
	Cancelled JobState = "cancelled"
)

// A BatchState is how far a batch has come.
type BatchState string

// The states of a batch. One that is stopping starts no more minions, and waits for those that are at work.
const (
	BatchRunning  BatchState = "running"
	BatchStopping BatchState = "stopping"
	BatchStopped  BatchState = "stopped"
	BatchFinished BatchState = "finished"
)

// A Batch describes a job that runs on a few minions at a time.
type Batch struct {
	Size     int        `json:"size"`
	Asked    string     `json:"asked"` // the size as it was given, such as 10%
	Wait     float64    `json:"wait"`  // in seconds
	FailHard bool       `json:"failhard"`
	State    BatchState `json:"state"`
	// Halt is stop, failhard, refused or interrupted, and Reason says the same in words. Both are empty unless it has halted.
	Halt       string    `json:"halt,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Progressed time.Time `json:"progressed"`
}

// A StopRequest stops a job. Kill also ends it on the minions that are at work.
type StopRequest struct {
	Kill bool `json:"kill"`
}

// LookUp is Salt's advice on a job that is still running. Its id follows.
const LookUp = "The minions may not have all finished running and any remaining minions will return upon completion. " +
	"To look up the return data for this job later, run the following command:\n\nsalt-run jobs.lookup_jid "

// NoReturn gives Salt's words for a minion that has not returned, which scripts look for.
func NoReturn(jid string, state JobState) string {
	if state == Offline {
		return "Minion did not return. [Not connected]"
	}
	return "Minion did not return. [No response]\n" + LookUp + jid
}

// NotSent gives Salt's words for a minion that has not returned, which scripts look for, and why it never got the job.
func NotSent(reason string) string {
	return "Minion did not return. [No response]\nThe job was not sent to it: " + reason + "."
}
