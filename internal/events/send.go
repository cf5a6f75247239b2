package events

import (
	"strings"
	"unicode"

	"strait/internal/refusal"
)

// CheckSentTag refuses a tag that a user may not give an event. Reactors believe what the tags of the master and of
// each minion say, so those need mayImitate. Nobody may use Strait's own, which tell the nodes what to do.
func CheckSentTag(tag string, mayImitate bool) error {
	first, _, _ := strings.Cut(strings.TrimLeft(tag, "/"), "/")
	switch {
	case tag == "" || len(tag) > maxTag || strings.ContainsFunc(tag, unicode.IsControl):
		return refusal.Invalidf("a tag is from 1 to %d bytes of text, with no control characters", maxTag)
	case first == "strait":
		return refusal.Invalidf("the tags below strait/ are the master's own")
	case !mayImitate && !mayRaise("/", tag): // no minion has that id, nor any part of a tag
		return refusal.New(refusal.NotAllowed, "the tag %.200q is the master's or a minion's, so sending it needs the right @admin", tag)
	}
	return nil
}
