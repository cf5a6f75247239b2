package api

import (
	"regexp"
	"testing"

	"strait/internal/lab/promise"
)

func TestPromises(t *testing.T) {
	wildcard := regexp.MustCompile(`\{\w+`) // no client sees its name
	var lines []string
	for _, route := range routes() {
		lines = append(lines, "route "+wildcard.ReplaceAllString(route.pattern, "{"))
	}
	promise.Keep(t, lines)
}
