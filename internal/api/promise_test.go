package api_test

import (
	"regexp"
	"testing"

	"strait/internal/api"
	"strait/internal/lab/promise"
)

func TestPromises(t *testing.T) {
	wildcard := regexp.MustCompile(`\{\w+`) // no client sees its name
	var lines []string
	for _, r := range api.Routes() {
		lines = append(lines, "route "+wildcard.ReplaceAllString(r.Pattern, "{"))
	}
	promise.Keep(t, lines)
}
