package wire

import (
	"time"

	"strait/internal/value"
)

// MaxOutage is the longest outage that loses no return: an hour, and the time to notice its end and to catch up.
const MaxOutage = 75 * time.Minute

// TryLater is a master's answer, without a box, to a relay whose return it cannot store now. No minion is sent it.
const TryLater = "try later"

// A Delay says how a request was held up at a relay.
type Delay string

// The delays.
const (
	// Prompt is a request that was not held up.
	Prompt Delay = ""
	// Held is one that waited for a connection and that no master has seen, or that the relay tries in its minion's place.
	Held Delay = "held"
	// Repeated is one that a master may have carried out already, or that the minion may have given up.
	Repeated Delay = "repeated"
	// Abandoned is one whose answer the minion no longer waits for.
	Abandoned Delay = "abandoned"
)

// A RelayNote is what a relay adds to an envelope with a box, for a Strait master only. A relay cannot open the box, so
// it leaves to the master what is safe to do late or twice. Nothing proves the note.
type RelayNote struct {
	// Minion is the last id that signed in through the relay, since an envelope of version 2 has none.
	Minion string
	Delay  Delay
}

// AddTo puts the note in an envelope, in place of any other.
func (n RelayNote) AddTo(envelope *value.Map) {
	envelope.Set("relay", value.MapOf("id", n.Minion, "delay", string(n.Delay)))
}

// RelayNoteOf returns an envelope's note, and whether it has one.
func RelayNoteOf(envelope *value.Map) (RelayNote, bool) {
	note := envelope.Map("relay")
	return RelayNote{Minion: note.Text("id"), Delay: Delay(note.Text("delay"))}, envelope.Has("relay")
}

// MarkReport has the reply to a relay's request say that the request was a return or an event, and so the last on its
// stream. It reports false if the request is not a relay's.
func (m *Message) MarkReport() bool {
	_, relayed := RelayNoteOf(m.Envelope)
	if !relayed || m.head == nil {
		return false
	}
	m.head.Set("report", true)
	return true
}

// AnswersReport reports whether the head of a reply has that mark.
func AnswersReport(head *value.Map) bool { return head.Get("report") == true }
