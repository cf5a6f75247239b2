package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"strait/router"
)

const askTimeout = 10 * time.Second

func routesCommand(configPath *string) *cobra.Command {
	var admin string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "routes",
		Short:   "Show the routes of the running edge: streams, bytes and backend health",
		Example: "  edge routes --config edge.toml\n  edge routes --admin 127.0.0.1:9100 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if admin == "" {
				cfg, err := router.LoadConfig(*configPath)
				if err != nil {
					return err
				}
				if admin = cfg.Admin; admin == "" {
					return fmt.Errorf(`%s gives the edge no admin address to ask; add admin = "127.0.0.1:9100" and reload`, *configPath)
				}
			}
			status, err := fetchStatus(cmd.Context(), admin)
			if err != nil {
				return fmt.Errorf("cannot ask the edge at %s (is it running?): %w", admin, err)
			}
			if asJSON {
				out := json.NewEncoder(cmd.OutOrStdout())
				out.SetIndent("", "  ")
				return out.Encode(status)
			}
			warnIfStale(cmd, status)
			return printRoutes(cmd.OutOrStdout(), status.Routes)
		},
	}
	cmd.Flags().StringVar(&admin, "admin", "", "ask the edge at this `address`, not the one in the configuration")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func warnIfStale(cmd *cobra.Command, status *router.Status) {
	for _, path := range status.LeftOut {
		cmd.PrintErrf("warning: the edge has started without %q\n", path)
	}
	if status.Stale {
		cmd.PrintErrln(`warning: these routes are not all that the files say; run "edge check", and reload`)
	}
}

func fetchStatus(ctx context.Context, admin string) (*router.Status, error) {
	host, port, err := net.SplitHostPort(admin)
	if err != nil {
		return nil, err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/routes", nil)
	if err != nil {
		return nil, err
	}
	// A transport of its own, so that HTTP_PROXY is not asked for a local port.
	client := http.Client{Transport: &http.Transport{}, Timeout: askTimeout}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	var status router.Status
	return &status, json.NewDecoder(response.Body).Decode(&status)
}

// printRoutes gives each backend a line, and each route the first of its own.
func printRoutes(out io.Writer, routes []router.RouteStatus) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ROUTE\tSTREAMS\tREFUSED\tIN\tOUT\tBACKEND\tHEALTH\tBACKEND STREAMS")
	for _, r := range routes {
		left := fmt.Sprintf("%s\t%d\t%d\t%s\t%s", routeName(r), r.Streams, r.Refused, humanize.IBytes(r.BytesIn), humanize.IBytes(r.BytesOut))
		for _, b := range r.Backends {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\n", left, backendName(b), health(b), b.Streams)
			left = "\t\t\t\t"
		}
	}
	return table.Flush()
}

func routeName(r router.RouteStatus) string {
	switch {
	case len(r.Names) == 0:
		return r.Route
	case r.Default:
		return strings.Join(r.Names, ",") + ",default"
	}
	return strings.Join(r.Names, ",")
}

func backendName(b router.BackendStatus) string {
	name := b.Backend
	if b.Address != "" && b.Address != b.Backend {
		name += " at " + b.Address
	}
	if b.Publish {
		name += " (publish)"
	}
	return name
}

func health(b router.BackendStatus) string {
	switch {
	case b.Address == "":
		return "unresolved"
	case b.Up:
		return "up"
	}
	return "down"
}
