package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"strait/internal/enrol"
	"strait/internal/tenant"
	"strait/internal/value"
)

// scenes are played in order.
var scenes = []struct {
	title string
	play  func(*stage, context.Context) error
}{
	{"Two tenants share one port, and each has a web01", (*stage).jobs},
	{"One tenant's minion is a stranger to the other", (*stage).stranger},
	{"A minion cannot forge a role", (*stage).forgedRole},
	{"A hidden file looks like a missing one", (*stage).hiddenFile},
	{"One token takes a new minion through a firewall", (*stage).join},
}

// show runs a job, and prints its returns if they are as wanted.
func (s *stage) show(ctx context.Context, t *tenant.Handle, want *value.Map, target, fun string, arg ...any) error {
	if err := job(ctx, t, want, target, fun, arg...); err != nil {
		return err
	}
	var returns []string
	for id, v := range want.All() {
		returns = append(returns, fmt.Sprintf("%s: %s", id, strings.TrimSpace(value.Str(v))))
	}
	s.allowed(fmt.Sprintf("%s: '%s' %s %s", t.Name, target, fun, fmt.Sprint(arg...)), strings.Join(returns, ", "))
	return nil
}

func (s *stage) jobs(ctx context.Context) error {
	return errors.Join(
		s.show(ctx, s.acme, value.MapOf("db01", "Acme", "web01", "Acme"), "*", "pillar.get", "company"),
		s.show(ctx, s.globex, value.MapOf("web01", "Globex"), "*", "pillar.get", "company"))
}

func (s *stage) stranger(ctx context.Context) error {
	door := s.agents["globex/web01"]
	door.Grains = nil
	for _, try := range [][2]string{{"db01", "key_pending"}, {"web01", "key_denied"}} {
		id, reason := try[0], try[1]
		why, err := s.knock(ctx, s.globex, door, id, s.agents["acme/"+id].Key, reason)
		if err != nil {
			return err
		}
		s.refused("acme's "+id+" signs in to globex", why)
	}
	return nil
}

func (s *stage) forgedRole(ctx context.Context) error {
	if err := s.show(ctx, s.acme, value.MapOf("web01", []any{"db"}), "web01", "grains.get", "roles"); err != nil {
		return err
	}
	if err := s.show(ctx, s.acme, value.MapOf("db01", "correct-horse"), "G@roles:db", "pillar.get", "db_password"); err != nil {
		return err
	}
	if err := job(ctx, s.acme, value.MapOf("web01", "none"), "web01", "pillar.get", "db_password", "none"); err != nil {
		return err
	}
	belief, err := s.acme.Trust.Of(ctx, "web01")
	if err != nil || len(belief.False) != 1 {
		return errors.Join(errors.New("web01's claim was not noticed"), err)
	}
	claim := belief.False[0]
	s.refused("web01 asks for db_password", fmt.Sprintf("no trusted source gave it %s: %s", claim.Key, value.Str(claim.Value)))
	return nil
}

func (s *stage) hiddenFile(ctx context.Context) error {
	const path = "postgres/server.key"
	want := value.MapOf("db01", "not a real key\n", "web01", false)
	if err := job(ctx, s.acme, want, "*", "cp.get_file_str", "salt://"+path); err != nil {
		return err
	}
	for _, id := range []string{"db01", "web01"} {
		fileMinion, err := s.acme.FileMinionToExplain(ctx, id)
		if err != nil {
			return err
		}
		why, err := s.acme.Files.Explain(ctx, fileMinion, "base", path)
		if err != nil {
			return err
		}
		tell := s.refused
		if why.Served {
			tell = s.allowed
		}
		tell(id+" reads salt://"+path, why.Steps[0].Decision)
	}
	return s.show(ctx, s.acme, value.MapOf("web01", []any{"motd"}), "web01", "cp.list_master")
}

func (s *stage) join(ctx context.Context) error {
	cfg, err := invite(ctx, s.acme, enrol.Token{IDGlob: "pay*", Grains: value.MapOf("stage", "prod")})
	if err != nil {
		return err
	}
	cfg.ID, cfg.Dial.Tunnel = "pay01", s.tunnel()
	if err := s.start(ctx, s.acme, cfg); err != nil {
		return err
	}
	s.allowed("pay01 joins with a token for stage=prod", "TLS inside "+cfg.Dial.Tunnel.String())
	if err := s.show(ctx, s.acme, value.MapOf("pay01", true), "G@stage:prod", "test.ping"); err != nil {
		return err
	}
	why, err := s.knock(ctx, s.acme, cfg, "pay02", s.agents["globex/web01"].Key, "bad_token")
	if err == nil {
		s.refused("pay02 tries the same token", why)
	}
	return err
}
