package minion

import (
	"testing"

	"strait/internal/lab/promise"
)

func TestPromises(t *testing.T) {
	cfg, err := parse("minion.yaml", []byte("{id: web01, master: 127.0.0.1, transport: tcp}"))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, key := range cfg.Keys() {
		lines = append(lines, "key "+key)
	}
	promise.Keep(t, lines)
}
