// Package withhold tells of a failure in a tree without the pillar values that its error may quote.
//
//	told := withhold.Values("pillar", err)
//	fmt.Printf("%s: %s", told.Place, told.Kind) // db.sls:3: bad YAML
//
// Jinja, YAML, Python and programs all quote what they stumble on, so it lets through only names and fixed phrases. That is
// enough against an accident. It is no defence against whoever writes the tree, who can put a value in a name.
package withhold

import (
	"errors"
	"regexp"
	"strings"

	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/tree"
)

// A Failure is an error in parts.
type Failure struct {
	Place string // FILE:LINE or an ext_pillar, if that is known
	Kind  string // what went wrong there; it quotes no value
	Cause string // the error's own words for that, which may
}

// String gives the place and the kind.
func (f Failure) String() string {
	if f.Place == "" {
		return f.Kind
	}
	return f.Place + ": " + f.Kind
}

// IsHosts reports whether an error may have the words of a git server, or of a program of the host's. Those are for the host's
// operator alone, even if a tenant's user may read pillar values.
func IsHosts(area string, err error) bool { return area == "trust" || tree.IsFetchError(err) }

var (
	// placed is how the master's own errors start that are about a line: of the policy, a top file or an include.
	placed = regexp.MustCompile(`(?s)^([^\s:]+:\d+(?: \([^)]*\))?): (.*)`)
	// external is how the errors start that come from outside the pillar's tree.
	external = regexp.MustCompile(`(?s)^(ext_pillar \d+ \([^)]*\)|decrypt_pillar "[^"]*"): (.*)`)
	otherEnv = regexp.MustCompile(`\(environment ([^)]+)\)$`)
)

// Values splits an error. Those of the areas "policy" and "configuration" have seen no pillar, and stay whole.
func Values(area string, err error) Failure {
	text := err.Error()
	if area == "trust" && !placed.MatchString(text) { // not a rule of the policy, but trusted_command or the store
		const unknown = "the minion's trusted grains could not be determined; the host can see why with: master check"
		return Failure{"", unknown, unknown}
	}
	if tree.IsFetchError(err) {
		return Failure{"", tree.SafeText(err), tree.SafeText(err)}
	}
	if inTop, ok := errors.AsType[*top.Error](err); ok {
		return Failure{inTop.Place.String(), kindOf(inTop.Err), inTop.Err.Error()}
	}
	if inFile, ok := errors.AsType[*sls.Error](err); ok && area != "policy" {
		at := top.Place{Path: inFile.File, Line: inFile.Line}
		if env := otherEnv.FindStringSubmatch(text); env != nil && !strings.HasSuffix(inFile.Error(), env[0]) {
			at.Env = env[1]
		}
		return Failure{at.String(), kindOf(inFile.Err), inFile.Err.Error()}
	}
	raised, inPython := errors.AsType[*pyworker.Error](err)
	if inPython && raised.File != "" {
		return Failure{top.Place{Path: raised.File, Line: raised.Line}.String(), kindOf(err), text}
	}
	if parts := external.FindStringSubmatch(text); parts != nil {
		return Failure{parts[1], kindOf(err), parts[2]}
	}
	if parts := placed.FindStringSubmatch(text); parts != nil && !inPython {
		return Failure{parts[1], parts[2], parts[2]}
	}
	if area == "policy" || area == "configuration" || strings.HasPrefix(text, "pillar_roots: ") {
		return Failure{"", text, text}
	}
	return Failure{"", kindOf(err), text}
}
