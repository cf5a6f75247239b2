//go:build e2e

package jinja

import (
	"testing"

	"strait/internal/lab"
)

func TestRecordingIsWhatJinja2Gives(t *testing.T) {
	lab.CheckRecording(t, lab.Latest, "testdata/record.py", "testdata/recorded.jsonl")
}
