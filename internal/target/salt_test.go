//go:build e2e

package target

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// saltMatchers answers each [kind, expression, delimiter] with true, false, or null where Salt raises.
const saltMatchers = `
import json, logging, sys, warnings
import salt.config, salt.loader
logging.disable(logging.CRITICAL)
warnings.simplefilter("ignore")
job = json.load(sys.stdin)
opts = dict(salt.config.DEFAULT_MINION_OPTS, **job["opts"])
matchers = salt.loader.matchers(opts)
answers = []
for kind, expr, delimiter in job["cases"]:
    extra = {"delimiter": delimiter} if delimiter else {}
    if kind == "nodegroup":
        extra = {"nodegroups": opts["nodegroups"]}
    try:
        answers.append(bool(matchers[kind + "_match.match"](expr, **extra)))
    except Exception:
        answers.append(None)
print(json.dumps(answers))
`

type generator struct{ *rand.Rand }

// join joins from least to most of the space-separated choices.
func (g generator) join(separator string, least, most int, choices string) string {
	words := strings.Fields(choices)
	picked := make([]string, least+g.IntN(most-least+1))
	for i := range picked {
		picked[i] = words[g.IntN(len(words))]
	}
	return strings.Join(picked, separator)
}

func (g generator) query(delimiter string) string {
	return g.join("", 1, 1, "os cpus virtual roles url disks tags tags tags * * stage absent") + delimiter +
		g.join(delimiter, 1, 3, `* * * deb* DEBIAN 2 true web c?che 0 -1 http //a 80 sda size 10 team lead ops t.*m (?:web|db) \D+ prod ( [`)
}

func (g generator) compound() string {
	const terms = "* web* db* E@web\\d L@a,web01.example.com L@web01 G@os:Debian G@os P@roles:c.* I@stage:dev J@stage:p G;@roles;web " +
		"S@10.0.0.0/8 S@10.0.0.1/8 N@listed N@others N@regexp N@nested N@wrapped X@a"
	words := []string{g.join(" ", 1, 1, terms)}
	for range g.IntN(5) {
		switch operator := g.join(" ", 1, 1, "and or not and_not or_not"); g.IntN(4) {
		case 0:
			words = append(append([]string{g.join("", 0, 1, "not"), "("}, words...), ")")
		default:
			words = append(words, strings.ReplaceAll(operator, "_", " "), g.join(" ", 1, 1, terms))
		}
	}
	if g.IntN(10) == 0 {
		words[g.IntN(len(words))] = g.join("", 1, 1, "and or not (")
	}
	return strings.Join(words, " ")
}

func TestAgainstSalt(t *testing.T) {
	defs := value.MapOf("listed", []string{"db01", web01.ID}, "others", "db01 web01", "regexp", `web\d+`,
		"wrapped", "( db* or G@os:Debian )", "nested", "N@others or N@regexp not I@stage:dev")
	groups, err := NewGroups(defs)
	if err != nil {
		t.Fatal(err)
	}
	g := generator{rand.New(rand.NewPCG(1, 2))}
	var cases [][3]string
	for range 1500 {
		delimiter := g.join("", 1, 1, ": : : ; ::")
		cases = append(cases,
			[3]string{"compound", g.compound()},
			[3]string{"glob", g.join("", 1, 4, "web * * * ? [ ] [!a-v] [w-a] []w] [u-x] 01 .com ! - \\")},
			[3]string{"pcre", g.join("", 1, 4, `web w . .* + ? *+ \d \w+ \b \Z $ ^ ( ) (?!db) (?i) WEB [a-z] [^\d] {,2} | (\w) \1 \z [ \.`)},
			[3]string{g.join("", 1, 1, "grain grain_pcre"), g.query(delimiter), delimiter},
			[3]string{g.join("", 1, 1, "pillar pillar_pcre pillar_exact"), g.query(delimiter), delimiter},
			[3]string{"list", g.join(",", 1, 3, "a web01 web01.example.com *")},
			[3]string{"nodegroup", g.join("", 1, 1, "listed others regexp wrapped nested absent")},
			[3]string{"ipcidr", g.join("", 1, 1, "10.0.0.0 10.1.2.3 10.1.2 0.0.0.0 fe80:: FE80::1 ::") +
				g.join("", 0, 1, "/0 /8 /08 /32 /64 /129 / /255.0.0.0 /0.255.255.255 /255.0.255.0")},
		)
	}
	minion := Minion{ID: web01.ID, Grains: web01.Grains.Copy(), Pillar: web01.Grains.Copy()}
	minion.Grains.Delete("ports") // JSON has no keys that are numbers
	minion.Pillar.Delete("ports")
	minion.Pillar.Set("stage", "prod")
	job, err := json.Marshal(map[string]any{
		"cases": cases,
		"opts":  value.MapOf("id", minion.ID, "grains", minion.Grains, "pillar", minion.Pillar, "nodegroups", defs),
	})
	if err != nil {
		t.Fatal(err)
	}
	var answers []*bool
	if err := json.Unmarshal([]byte(lab.Python(t, lab.Latest, saltMatchers, string(job))), &answers); err != nil {
		t.Fatal(err)
	}

	matches := map[string]int{}
	for i, c := range cases {
		target, err := Compile(c[0], c[1], Options{Groups: groups, Delimiter: c[2], Lenient: true})
		switch want := answers[i]; {
		case (err != nil) != (want == nil):
			t.Errorf("%q: our error is %v, and Salt raises: %v", c, err, want == nil)
		case err == nil && target.Match(minion) != *want:
			t.Errorf("%q: Salt says %v", c, *want)
		case err == nil && *want:
			matches[c[0]]++
		}
	}
	if t.Log("matches by kind:", matches); len(matches) != 11 {
		t.Error("some kind of target never matched")
	}
}
