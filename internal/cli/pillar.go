package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/pillar"
	"strait/internal/tenant"
	"strait/internal/value"
)

func (a *app) pillarCommand() *cobra.Command {
	var grainsFile string
	cmd := &cobra.Command{
		Use:   "pillar ID",
		Short: "Print a minion's pillar as JSON, or name the file that fails",
		Long: "Print a minion's pillar as JSON, or name the file that fails. It goes by the grains that the minion last claimed,\n" +
			"or by those of --grains. Either way, trusted grains come only from their sources. No server need be running.",
		Example: "  master pillar web01\n  master pillar --grains web01.json --pillarenv prod web01",
		Args:    cobra.ExactArgs(1),
	}
	envs := envFlags(cmd)
	cmd.Flags().StringVar(&grainsFile, "grains", "", "take the minion's grains from this JSON `FILE`, or from stdin for -")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) (err error) {
		id, answer := args[0], &value.Map{}
		var claimed *value.Map
		if grainsFile != "" {
			if claimed, err = readGrains(cmd, grainsFile, id); err != nil {
				return err
			}
		} else {
			err = api.Call(cmd.Context(), http.MethodGet, client.Path("pillar", id)+"?details=true&"+envQuery(envs).Encode(), nil, answer)
			tellStranger(cmd, api, id)
		}
		if claimed != nil || errors.Is(err, client.ErrNotRunning) {
			answer, err = a.compileHere(cmd, id, claimed, *envs)
		}
		if err != nil {
			return err
		}
		for _, warning := range answer.List("warnings") {
			remark(cmd, "warning: %v", warning)
		}
		for _, what := range answer.List("python") {
			remark(cmd, "needed Python: %v", what)
		}
		return printJSON(cmd.OutOrStdout(), answer.Map("pillar"))
	})
}

func envFlags(cmd *cobra.Command) *pillar.Query {
	var o pillar.Query
	cmd.Flags().StringVar(&o.SaltEnv, "saltenv", "", "as if the minion's saltenv were `ENV`")
	cmd.Flags().StringVar(&o.PillarEnv, "pillarenv", "", "as if the minion's pillarenv were `ENV`")
	return &o
}

func envQuery(o *pillar.Query) url.Values {
	return url.Values{"saltenv": {o.SaltEnv}, "pillarenv": {o.PillarEnv}}
}

// inspector is master.Inspect for a command that reports faults itself, and so logs only when it is asked to.
func inspector(cmd *cobra.Command) opener {
	return func(ctx context.Context, cfg *master.Config, _ *zap.Logger) (*master.Server, error) {
		if cmd.Flags().Changed("log-level") {
			return master.Inspect(ctx, cfg, daemon.Logger(cmd))
		}
		return master.Inspect(ctx, cfg, zap.NewNop())
	}
}

func (a *app) compileHere(cmd *cobra.Command, id string, claimed *value.Map, o pillar.Query) (answer *value.Map, err error) {
	err = a.withTenant(cmd, inspector(cmd), func(t *tenant.Tenant) error {
		for _, key := range t.Config().TrustedGrains {
			if key != "id" && claimed.Has(key) {
				remark(cmd, "%s is one of trusted_grains, so its value in --grains counts for nothing.", key)
			}
		}
		h, err := t.Acquire(cmd.Context())
		if err != nil {
			return err
		}
		result, err := h.Pillar.Compile(cmd.Context(), id, claimed, o)
		if failures, ok := errors.AsType[pillar.Failures](err); ok {
			return failures.WithTracebacks()
		} else if err != nil {
			return err
		}
		answer = result.Details()
		return nil
	})
	return answer, err
}

// readGrains also takes what salt and salt-call print for grains.items.
func readGrains(cmd *cobra.Command, path, id string) (*value.Map, error) {
	var text []byte
	var err error
	if path == "-" {
		text, err = io.ReadAll(cmd.InOrStdin())
	} else {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	parsed, err := value.ParseJSON(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", path, err)
	}
	grains, ok := parsed.(*value.Map)
	if !ok {
		return nil, fmt.Errorf(`%s must hold an object, such as {"os": "Debian"}`, path)
	}
	for _, wrapper := range []string{id, "local"} {
		if inner := grains.Map(wrapper); grains.Len() == 1 && inner.Has("id") {
			return inner, nil
		}
	}
	return grains, nil
}
