package policy

import (
	"slices"
	"testing"

	"strait/internal/target"
	"strait/internal/value"
)

func TestTheStrongestSourceWins(t *testing.T) {
	p := load(t, "grains:\n- {target: listed, set: {roles: policy}}\n- {target: 'list*', set: {roles: later}}")
	for i, source := range precedence {
		id, grants := "other", []GrantedGrains{}
		for _, weaker := range slices.Backward(precedence[i:]) {
			if weaker == FromPolicy {
				id = "listed"
			} else {
				grants = append(grants, GrantedGrains{weaker, value.MapOf("roles", weaker, "os", "granted")}, GrantedGrains{weaker, value.MapOf("roles", "second")})
			}
		}
		b, err := p.Believe(id, value.MapOf("os", "Debian"), grants)
		must(t, err)
		want := Fact{Key: "roles", Value: source, Source: source}
		if source == FromPolicy {
			want.Rule = Position{"policy.yaml", 2}
		}
		if len(b.Facts) != 1 || b.Facts[0] != want || !value.Equal(b.Grains, value.MapOf("os", "Debian", "id", id, "roles", source)) {
			t.Errorf("%s: %+v, %v", source, b.Facts, b.Grains)
		}
	}
	if _, err := p.Believe("a", nil, []GrantedGrains{{Source: "minion"}}); err == nil {
		t.Error("an unknown source was believed")
	}
}

func TestGrainRulesSeeFinalValues(t *testing.T) {
	p := load(t, `grains:
- {target: 'G@roles:db', set: {stage: prod}}
- {target: 'demoted*', set: {roles: web}}
- {target: 'db*', set: {roles: db}}`)
	token := []GrantedGrains{{FromToken, value.MapOf("roles", "db")}}
	for _, c := range []struct {
		id     string
		grants []GrantedGrains
		stage  any
	}{{"db1", nil, "prod"}, {"x", token, "prod"}, {"demoted1", token, nil}, {"x", nil, nil}} {
		b, err := p.Believe(c.id, value.MapOf("roles", "db"), c.grants)
		must(t, err)
		if got := b.Grains.Get("stage"); got != c.stage {
			t.Errorf("%+v: stage is %v", c, got)
		}
	}
}

func TestCVE20134439NoClaimPassesForATrustedFact(t *testing.T) {
	p := load(t, "{}")
	claimed := grains(t, `{id: db01, "'id'": db01, roles: [db], ROLES: db, "roles:db": x, "'roles'": db, " roles": db, strait_join: secret, strait_signed: [secret], os: Debian, 7: x}`)
	before := claimed.String()
	b, err := p.Believe("web01", claimed, []GrantedGrains{{FromToken, grains(t, "roles: [web]")}})
	must(t, err)
	if want := grains(t, "{id: web01, os: Debian, 7: x, roles: [web]}"); !value.Equal(b.Grains, want) || claimed.String() != before {
		t.Errorf("believed %v", b.Grains)
	}
	for _, expr := range []string{"G@roles:db", "G@ROLES:db", "P@roles:d.*", "G@*:roles:db", "G@*:db", "G@'roles':db", "G@id:db01", "G@'id':db01"} {
		tgt, err := target.Compile("compound", expr, target.Options{})
		must(t, err)
		if !tgt.Match(target.Minion{ID: "web01", Grains: claimed}) || tgt.Match(b.Minion()) {
			t.Errorf("%s must match the claim, and not the belief", expr)
		}
	}
	var lies []string
	for _, claim := range b.False {
		lies = append(lies, claim.Key)
	}
	if !slices.Equal(lies, []string{"id", "roles", "ROLES", "roles:db", "'roles'", " roles"}) {
		t.Errorf("false claims: %q", lies)
	}
}

func TestNoSourceGivesTheID(t *testing.T) {
	s, _ := open(t, Config{OwnConfig: OwnConfig{TrustedGrains: []string{"id"}}}, nil)
	b, err := s.good.Believe("web01", nil, []GrantedGrains{{FromOperator, value.MapOf("id", "db01")}})
	must(t, err)
	if b.Minion().ID != "web01" || b.Trusted.Len() > 0 {
		t.Errorf("believed %v", b.Grains)
	}
}

func TestATrueClaimIsNoLie(t *testing.T) {
	p := load(t, "{}")
	for claims, lies := range map[string]int{
		"{id: a, roles: [db, web]}": 0, "roles: db": 0, "{roles: [], stage: null}": 0, "roles: [db, admin]": 1, "stage: prod": 1, "id: [a]": 1,
	} {
		b, err := p.Believe("a", grains(t, claims), []GrantedGrains{{FromOperator, grains(t, "roles: [web, db]")}})
		must(t, err)
		if len(b.False) != lies {
			t.Errorf("%s: %v", claims, b.False)
		}
	}
}
