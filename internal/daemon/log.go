package daemon

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"

	"strait/internal/redact"
)

func addLogFlags(root *cobra.Command) {
	for _, flag := range []struct {
		name, usage string
		choice      *choice
	}{
		{"log-level", "the lowest `LEVEL` to log", &choice{"info", []string{"debug", "info", "warn", "error"}}},
		{"log-format", "the `FORMAT` of the log", &choice{"text", []string{"text", "json"}}},
	} {
		root.PersistentFlags().Var(flag.choice, flag.name, flag.usage+": "+strings.Join(flag.choice.among, ", "))
		complete := cobra.FixedCompletions(flag.choice.among, cobra.ShellCompDirectiveNoFileComp)
		_ = root.RegisterFlagCompletionFunc(flag.name, complete) // the flag exists, and has no completion yet
	}
}

// A choice is a flag that takes one of a few words.
type choice struct {
	value string
	among []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(text string) error {
	if text = strings.ToLower(text); text == "warning" { // as Salt spells it
		text = "warn"
	}
	if !slices.Contains(c.among, text) {
		return fmt.Errorf("choose from %s", strings.Join(c.among, ", "))
	}
	c.value = text
	return nil
}

// Logger returns the log that the flags of a command under [Root] ask for. It goes to stderr, one line for each entry.
func Logger(cmd *cobra.Command) *zap.Logger {
	flags := cmd.Root().PersistentFlags()
	level, _ := zapcore.ParseLevel(flags.Lookup("log-level").Value.String()) // the flag has checked it

	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if flags.Lookup("log-format").Value.String() == "text" {
		format.EncodeLevel = zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = " "
		encoder = oneLine{zapcore.NewConsoleEncoder(format)}
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(redact.NewWriter(cmd.ErrOrStderr()))), level))
}

// oneLine keeps a peer's text from forging an entry or driving the terminal. zap's console encoder writes the message
// as it is, and leaves C1 controls in fields.
type oneLine struct{ zapcore.Encoder }

func (e oneLine) Clone() zapcore.Encoder { return oneLine{e.Encoder.Clone()} }

func (e oneLine) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	line, err := e.Encoder.EncodeEntry(entry, fields)
	if err != nil {
		return nil, err
	}
	line.TrimNewline()
	text := escape(line.String(), "")
	line.Reset()
	line.AppendString(text)
	line.AppendByte('\n')
	return line, nil
}
