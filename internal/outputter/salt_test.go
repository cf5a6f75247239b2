//go:build e2e

package outputter_test

import (
	"testing"

	"strait/internal/lab"
)

func TestRecordingIsSalts(t *testing.T) {
	lab.CheckRecording(t, lab.Latest, "testdata/record.py", "testdata/recorded.jsonl")
	lab.CheckRecording(t, "3007.17", "testdata/record.py", "testdata/recorded-3007.jsonl")
}
