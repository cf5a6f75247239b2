// Package demo runs an edge, a master with two tenants, and a few agents in one process, and shows what they do.
//
//	err := demo.Run(ctx, demo.Options{Out: os.Stdout, Log: log})
//
// Every line of its output is a real result, checked against what it should be. It uses only loopback and a temporary
// folder.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"

	"strait/internal/minion/agent"
)

// demoTimeout bounds the scenes, which take about a second on an idle machine.
const demoTimeout = time.Minute

// Options say how to run the demo.
type Options struct {
	Out   io.Writer
	Color bool
	Log   *zap.Logger
	// Keep leaves everything up after the scenes, until the context ends.
	Keep bool
	// Program is how to type this program's name, in the commands to try.
	Program string
}

// Run plays every scene, and fails at the first that goes otherwise than it says.
func Run(ctx context.Context, o Options) (err error) {
	s := &stage{Options: o, agents: map[string]agent.Config{}}
	s.ctx, s.stop = context.WithCancel(ctx)
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.play(ctx); err != nil {
		return err
	}
	if !o.Keep {
		fmt.Fprintf(o.Out, "\nTo leave it running and try it yourself: %s demo --keep\n", o.Program)
		return nil
	}
	if err := s.openConsole(ctx); err != nil {
		return err
	}
	fmt.Fprintf(o.Out, "\n%s\n\n  export STRAIT_CONFIG=%s STRAIT_TENANT=acme\n", s.paint(bold, "Running until Ctrl-C. In another terminal, try:"), s.configPath())
	for _, command := range toTry {
		fmt.Fprintf(o.Out, "  %s %s\n", o.Program, command)
	}
	fmt.Fprintf(o.Out, "\nEdits to the trees and the policy in %s serve within a second.\n", s.dir)
	<-ctx.Done()
	return nil
}

var toTry = []string{
	"run '*' test.ping",
	"key -L --tenant globex",
	"explain web01",
	"explain --who salt://postgres/server.key",
	"trust set web01 'roles=[db]'",
	"pillar web01",
	"audit",
}

func (s *stage) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, demoTimeout)
	defer cancel()
	if err := s.build(ctx); err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "minions ── TLS + SNI ──▶ edge %s ──▶ master: acme, globex\n", s.edge.Addrs()[0])
	for _, scene := range scenes {
		fmt.Fprintf(s.Out, "\n%s\n", s.paint(bold, scene.title))
		if err := scene.play(s, ctx); err != nil {
			return fmt.Errorf("the scene %q went wrong: %w", scene.title, err)
		}
	}
	return nil
}

// The terminal's codes for the styles that are used.
const (
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
)

func (s *stage) paint(style, text string) string {
	if !s.Color {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (s *stage) allowed(what string, outcome any) {
	fmt.Fprintf(s.Out, "  %s %-44s %v\n", s.paint(green, "✓"), what, outcome)
}

func (s *stage) refused(what string, why any) {
	fmt.Fprintf(s.Out, "  %s %-44s %s\n", s.paint(red, "✗"), what, s.paint(faint, fmt.Sprint("refused: ", why)))
}
