package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"strait/internal/target"
	"strait/internal/value"
)

// The sources of trusted grains.
const (
	FromOperator    = "operator"
	FromPolicy      = "policy"
	FromCommand     = "command"
	FromCertificate = "certificate"
	FromToken       = "token"
	FromSigned      = "signed"
)

// precedence lists the sources, strongest first.
var precedence = []string{FromOperator, FromPolicy, FromCommand, FromCertificate, FromToken, FromSigned}

// credentials are grains that carry secrets to the master, and are never kept.
var credentials = []string{"strait_join", "strait_signed"}

// GrantedGrains are the trusted grains that one source gives a minion. The caller has verified them.
type GrantedGrains struct {
	Source string
	Grains *value.Map
}

// A Belief is what the master takes to be true of a minion. Its maps share their
// values with the claims and the grants, and must not be changed.
type Belief struct {
	Grains  *value.Map // for targets, top files and templates
	Trusted *value.Map // the trusted keys that have a value
	Facts   []Fact     // the same, with their sources
	False   []Claim    // what the minion said that was dropped, and is not so
}

// A Fact is the true value of a trusted grain.
type Fact struct {
	Key    string
	Value  any
	Source string
	Rule   Position // when the source is the policy
}

// A Claim is a grain as a minion gave it.
type Claim struct {
	Key   string
	Value any
}

// Minion returns the minion as targets should see it.
func (b *Belief) Minion() target.Minion {
	return target.Minion{ID: b.Grains.Text("id"), Grains: b.Grains}
}

// Believe turns what a minion claims into what the master believes. Each trusted
// key takes its value from the strongest source that has it, and from the first
// of two grants with one source. A grant's other keys count for nothing.
func (p *Policy) Believe(id string, claimed *value.Map, grants []GrantedGrains) (*Belief, error) {
	facts, err := p.facts(id, grants)
	if err != nil {
		return nil, err
	}
	b := &Belief{Grains: value.NewMap(claimed.Len() + 1 + len(facts)), Trusted: value.NewMap(len(facts)), Facts: facts}
	for _, fact := range facts {
		b.Trusted.Set(fact.Key, fact.Value)
	}
	for key, v := range claimed.All() {
		name, isText := key.(string)
		reserved := ""
		if isText {
			reserved = p.protectedKeyFor(name)
		}
		switch {
		case reserved == "":
			b.Grains.Set(key, v)
		case reserved == "id":
			b.Grains.Set("id", id)
			if name == "id" && v != any(id) {
				b.False = append(b.False, Claim{name, v})
			}
		case slices.Contains(credentials, reserved):
		case name != reserved || claimsTooMuch(v, b.Trusted.Get(name)):
			b.False = append(b.False, Claim{name, v})
		}
	}
	b.Grains.Set("id", id)
	for _, fact := range facts {
		b.Grains.Set(fact.Key, fact.Value)
	}
	return b, nil
}

// BelievesClaim reports whether a minion's grain with this key is whatever the minion claims.
func (p *Policy) BelievesClaim(key string) bool {
	return !p.Trusts(key) && p.protectedKeyFor(key) == ""
}

// protectedKeyFor returns the key, not a minion's to set, that name is or could be
// taken for. Salt's matcher ignores case in places, strips quotes and blanks
// from a key, and under a wildcard takes the key "roles:db" for a match.
func (p *Policy) protectedKeyFor(name string) string {
	head, _, _ := strings.Cut(name, ":")
	head = strings.Trim(head, ` "'`)
	if head == "id" {
		return head
	}
	for _, keys := range [][]string{p.trusted, credentials} {
		for _, key := range keys {
			if strings.EqualFold(head, key) {
				return key
			}
		}
	}
	return ""
}

// claimsTooMuch reports whether a claim holds anything that the trusted value does not. A minion may claim only part of
// the value, such as db of [db, web], or none of it.
func claimsTooMuch(claim, truth any) bool {
	truths := value.AsList(truth)
	return slices.ContainsFunc(value.AsList(claim), func(item any) bool {
		return !slices.ContainsFunc(truths, func(t any) bool { return value.Equal(item, t) })
	})
}

// facts returns the value of each trusted key that has one.
func (p *Policy) facts(id string, grants []GrantedGrains) ([]Fact, error) {
	if len(grants) == 0 && len(p.grains.rest)+len(p.grains.byID) == 0 {
		return nil, nil
	}
	type rank struct{ source, order int }
	var facts []Fact
	var ranks []rank
	known := value.MapOf("id", id)
	offer := func(grains *value.Map, source string, order int, at Position) {
		if facts == nil {
			facts, ranks = make([]Fact, len(p.trusted)), make([]rank, len(p.trusted))
		}
		r := rank{slices.Index(precedence, source), order}
		for i, key := range p.trusted {
			v, has := grains.Lookup(key)
			if has && (facts[i].Key == "" || cmp.Or(r.source-ranks[i].source, r.order-ranks[i].order) < 0) {
				facts[i], ranks[i] = Fact{key, v, source, at}, r
				known.Set(key, v)
			}
		}
	}
	for i, grant := range grants {
		if grant.Source == FromPolicy || !slices.Contains(precedence, grant.Source) {
			return nil, fmt.Errorf("a grant cannot come from %q", grant.Source)
		}
		offer(grant.Grains, grant.Source, i, Position{})
	}
	for _, rule := range p.grains.about(id) {
		matched, err := rule.target.Decide(target.Minion{ID: id, Grains: known})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rule.at, err)
		}
		if matched {
			offer(rule.set, FromPolicy, rule.order, rule.at)
		}
	}
	return slices.DeleteFunc(facts, func(f Fact) bool { return f.Key == "" }), nil
}

// A grainRule is one entry of the policy's grains.
type grainRule struct {
	target *allowance
	set    *value.Map
	at     Position
	order  int // in the file: of two that set a key, the first wins
}

// grainRules are the entries in the order that they are tried.
type grainRules struct {
	byID map[string][]*grainRule // those that only list ids, of which there may be one a host
	rest []*grainRule
}

// arrange puts each rule after those that set the grains it reads, so that its
// target sees their final values. Where rules read each other's grains, a target
// sees what has been granted so far.
func arrange(rules []*grainRule) grainRules {
	setters := map[any][]*grainRule{}
	for _, rule := range rules {
		for key := range rule.set.All() {
			setters[key] = append(setters[key], rule)
		}
	}
	arranged := grainRules{byID: map[string][]*grainRule{}}
	placed := map[*grainRule]bool{}
	var place func(rule *grainRule)
	place = func(rule *grainRule) {
		if placed[rule] {
			return
		}
		placed[rule] = true
		if ids, exact := rule.target.IDs(); exact {
			for _, id := range ids {
				arranged.byID[id] = append(arranged.byID[id], rule)
			}
			return
		}
		for _, key := range rule.target.Facts().Grains {
			first := setters[key]
			delete(setters, key)
			for _, setter := range first {
				place(setter)
			}
		}
		arranged.rest = append(arranged.rest, rule)
	}
	for _, rule := range rules {
		place(rule)
	}
	return arranged
}

// about returns the rules that could match id.
func (g grainRules) about(id string) []*grainRule {
	if own := g.byID[id]; own != nil {
		return slices.Concat(own, g.rest)
	}
	return g.rest
}
