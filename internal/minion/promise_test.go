package minion

import (
	"slices"
	"testing"

	"strait/internal/lab/promise"
)

func TestPromises(t *testing.T) {
	cfg, err := parse("minion.yaml", []byte("{id: web01, master: 127.0.0.1, transport: tcp}"))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, key := range slices.Concat(cfg.relayKeys, cfg.agentKeys) {
		lines = append(lines, "key "+key)
	}
	promise.Keep(t, lines)
}
