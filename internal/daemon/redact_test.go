package daemon

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
)

func TestLogsAndErrorsHoldNoToken(t *testing.T) {
	const token = "strait1_eyJzZWNyZXQiOiJBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWiJ9"
	for _, format := range []string{"text", "json"} {
		_, text, _ := run(t, "key list --log-format "+format, func(cmd *cobra.Command, _ string) error {
			Logger(cmd).Warn("saw "+token, zap.String("id", "strait1_web01"), zap.Strings("arg", []string{token}))
			return errors.New("cannot use " + token)
		})
		if strings.Count(text, "REDACTED-join-token") != 3 || strings.Contains(text, token) || !strings.Contains(text, "strait1_web01") {
			t.Errorf("the %s log is %q", format, text)
		}
	}
}
