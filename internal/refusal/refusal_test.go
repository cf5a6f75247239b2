package refusal

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestTheOutermostReasonCountsAndTheCauseIsKept(t *testing.T) {
	err := fmt.Errorf("mine.get: %w", New(NotAllowed, "the target: %w", Invalidf("cut short: %w", io.EOF)))
	if !Is(err, NotAllowed) || Is(err, Invalid) || !errors.Is(err, io.EOF) || Of(err).Text != "the target: cut short: EOF" {
		t.Errorf("got %+v", Of(err))
	}
	if Of(io.EOF) != nil || Is(nil, Invalid) {
		t.Error("another error passes for a refusal")
	}
}
