package main

import (
	"errors"
	"net/http/httptest"
	"slices"
	"testing"

	"go.uber.org/zap"

	"strait/internal/fileserver"
	"strait/internal/policy"
	"strait/internal/value"
)

func TestEachMinionGetsItsOwnFile(t *testing.T) {
	backend := httptest.NewServer(handler())
	defer backend.Close()
	policies, err := policy.Open(policy.Config{}, policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	cfg := fileserver.Config{HostConfig: fileserver.HostConfig{HTTP: []fileserver.Mount{{Prefix: "generated/", URL: backend.URL}}}}
	files, err := fileserver.New(cfg, policies, fileserver.Options{Tenant: "acme", Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()

	for want, m := range map[string]fileserver.Minion{
		"Welcome to web01, of acme.\n":           {ID: "web01"},
		"Welcome to db01, of acme.\nRoles: db\n": {ID: "db01", Trusted: value.MapOf("roles", "db")},
	} {
		if chunk, err := files.Read(t.Context(), m, "base", "generated/motd", 0); string(chunk.Data) != want {
			t.Errorf("%s got %q, %v", m.ID, chunk.Data, err)
		}
		if paths, err := files.List(t.Context(), m, fileserver.Files, "base", ""); !slices.Equal(paths, []string{"generated/motd"}) {
			t.Errorf("%s lists %q, %v", m.ID, paths, err)
		}
		if _, err := files.Hash(t.Context(), m, "base", "generated/other"); !errors.Is(err, fileserver.ErrAbsent) {
			t.Errorf("another file gave %v", err)
		}
	}
}
