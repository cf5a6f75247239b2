package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"strait/internal/notimplemented"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/target"
	"strait/internal/tenant"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/withhold"
)

// maxReviews bounds the minions for which the whole pillar tree is looked over. More than one are needed only to find
// what a template includes for some minions alone.
const maxReviews = 32

// standIn is the id that trees are rendered for in place of a real minion's.
const standIn = "no-such-minion.invalid"

// A Finding is one thing that is wrong, or may be, however many minions meet it.
type Finding struct {
	Error     bool     `json:"error"` // else it is a warning
	Area      string   `json:"area"`  // configuration, policy, trust, pillar or states
	Text      string   `json:"text"`  // starts with the file and line, if there is one
	Minions   []string `json:"minions,omitempty"`
	Traceback string   `json:"traceback,omitempty"` // of a failure in Python

	notImplemented bool
}

// A Report is what a check of one tenant found.
type Report struct {
	Tenant   string    `json:"tenant"`
	Minions  int       `json:"minions"`          // whose pillar and state top were compiled
	Findings []Finding `json:"findings"`         // errors first
	Python   []string  `json:"python,omitempty"` // the pillar files and sources that need Python
}

// Errors counts the findings that are errors.
func (r Report) Errors() (n int) {
	for _, f := range r.Findings {
		if f.Error {
			n++
		}
	}
	return n
}

// AddAutomation adds what is wrong with the reactors, the schedule and the returners.
func (r *Report) AddAutomation(faults, warnings []string) {
	var findings []Finding
	for i, text := range slices.Concat(faults, warnings) {
		findings = append(findings, Finding{Error: i < len(faults), Area: "automation", Text: text})
	}
	r.Findings = slices.Insert(r.Findings, r.Errors(), findings...)
}

// Rewrite passes each text through edit.
func (r *Report) Rewrite(edit func(string) string) {
	for i, f := range r.Findings {
		r.Findings[i].Text, r.Findings[i].Traceback = edit(f.Text), edit(f.Traceback)
	}
	for i, what := range r.Python {
		r.Python[i] = edit(what)
	}
}

// Check looks over a tenant's policy and trees, and compiles the pillar and state top of each accepted minion. Its
// error means that it could not look.
func Check(ctx context.Context, owner *tenant.Tenant) (Report, error) {
	return CheckFor(ctx, owner, Reader{Host: true, Values: true})
}

// A Reader says what a report may show.
type Reader struct {
	Host   bool // the host's paths, and the words of its programs and of git servers
	Values bool // the causes of failures, which may quote pillar values
}

// CheckFor is Check for someone who may not see everything.
func CheckFor(ctx context.Context, owner *tenant.Tenant, reader Reader) (Report, error) {
	t, err := owner.Acquire(ctx)
	if err != nil {
		return Report{}, err
	}
	c := &check{tenant: t, reader: reader, found: map[[2]string]*Finding{}, samples: map[string]string{}, python: map[string]bool{}}
	c.checkRoots()
	c.checkEnrolment(ctx)
	c.checkSources()
	c.checkPolicyFile()
	c.checkStoredSettings()
	if err := t.Setup.CheckPublishPort(); err != nil {
		c.add(false, "configuration", "", err.Error())
	}
	if c.policy, _ = t.Policy(); c.policy != nil { // without one, nothing is served
		c.fail("policy", "", t.Setup.CheckPeers())
		err = c.checkTrees(ctx)
	}
	return c.report(), cmp.Or(err, ctx.Err())
}

type check struct {
	tenant *tenant.Handle
	reader Reader
	policy *policy.Policy
	ids    []string
	states *tree.Snapshot // nil if the trees cannot be read
	slips  slips

	mu      sync.Mutex
	found   map[[2]string]*Finding // by area and text
	order   []*Finding
	samples map[string]string // a minion for each set of pillar files that some minion is given
	python  map[string]bool
}

func (c *check) checkTrees(ctx context.Context) error {
	anyID, err := letsMinionsChooseIDs(ctx, c.tenant)
	if err != nil {
		return err
	}
	for _, warning := range c.policy.Warnings(anyID) {
		c.add(false, "policy", "", warning)
	}
	if c.ids, err = accepted(ctx, c.tenant); err != nil {
		return err
	}
	statesRead := c.checkStateFiles(ctx)
	c.checkRules(statesRead)
	_, err = forEach(ctx, c.ids, func(ctx context.Context, id string) (struct{}, error) {
		if c.checkPillar(ctx, id) && statesRead {
			c.checkStateTop(ctx, id)
		}
		return struct{}{}, nil
	})
	c.reviewPillar(ctx)
	if len(c.ids) == 0 && statesRead {
		c.checkUnusedStateTop(ctx)
	}
	return err
}

// checkStoredSettings only warns, since whatever such a key makes fail is a finding of its own.
func (c *check) checkStoredSettings() {
	faults := c.tenant.Setup.SettingFaults()
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		c.add(false, "configuration", "", fmt.Sprintf("the tenant's stored %s is not in force: %s", key, faults[key]))
	}
}

// checkSources reports each root and git remote that cannot be served as it is, even if no minion meets the fault.
func (c *check) checkSources() {
	for _, fault := range c.tenant.Setup.CheckSources() {
		area := fault.Part
		if area == "files" {
			area = "states"
		}
		if !c.reader.Host && tree.IsFetchError(fault.Err) {
			fault.Cause = tree.SafeText(fault.Err)
		}
		c.add(true, area, "", fault.Cause)
	}
}

// checkRoots warns of secrets that lie where minions fetch files.
func (c *check) checkRoots() {
	if c.tenant.Setup.Push != nil { // which was checked when it was pushed
		return
	}
	cfg := c.tenant.Config
	for env, roots := range cfg.FileRoots {
		for _, root := range roots {
			for _, folders := range cfg.PillarRoots {
				for _, folder := range folders {
					if _, inside := within(cfg.Path(root), folder); inside {
						c.add(false, "configuration", "", fmt.Sprintf(
							"the pillar root %s is inside the file root of %s, so minions can fetch its files unless a file rule hides them", folder, env))
					}
				}
			}
		}
	}
}

// within returns the way from a folder to a path, if that is the folder or lies beneath it.
func within(folder, path string) (string, bool) {
	way, err := filepath.Rel(folder, path)
	return way, err == nil && filepath.IsLocal(way)
}

// compilePillar compiles a minion's own pillar, and looks for slips in the top files on the way.
func (c *check) compilePillar(ctx context.Context, id string) (*pillar.Result, error) {
	result, err := c.tenant.Pillar.Compile(ctx, id, nil, pillar.Query{})
	if result != nil {
		c.checkSpelling("pillar", result.Written, pillarEnvs(c.tenant))
		c.notePython(result)
	}
	return result, err
}

func (c *check) notePython(result *pillar.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, what := range result.Python {
		c.python[what] = true
	}
}

// checkPillar reports whether anything could be believed of the minion.
func (c *check) checkPillar(ctx context.Context, id string) bool {
	result, err := c.compilePillar(ctx, id)
	if _, inTree := errors.AsType[pillar.Failures](err); err != nil && !inTree {
		c.fail("trust", id, err)
		return false
	} else if inTree {
		c.fail("pillar", id, err)
		return true
	}
	for _, warning := range result.Warnings {
		c.addError(false, "pillar", "", warning)
	}
	var given strings.Builder
	for _, entry := range result.Matches {
		for _, ref := range entry.SLS {
			fmt.Fprintln(&given, ref.Env, ref.Name)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.samples) < maxReviews {
		c.samples[given.String()] = id
	}
	return true
}

// reviewPillar looks at the parts of the tree that no known minion reaches, too. What would fail there is an error
// only if there are no minions to go by.
func (c *check) reviewPillar(ctx context.Context) {
	minions := []target.Minion{{ID: standIn, Grains: value.MapOf("id", standIn)}}
	for _, id := range c.samples {
		if belief, err := c.tenant.Trust.Of(ctx, id); err == nil { // else checkPillar has told of it
			minions = append(minions, belief.Minion())
		}
	}
	for i, minion := range minions {
		found, leftOut, err := c.tenant.Setup.ReviewPillar(ctx, minion)
		c.fail("pillar", "", err)
		found = cmp.Or(found, &pillar.Result{})
		c.notePython(found)
		for _, text := range leftOut {
			c.add(false, "pillar", "", text)
		}
		for _, warning := range found.Warnings {
			if _, fails := errors.AsType[pillar.Failures](warning); !fails || i == 0 {
				c.addError(fails && len(c.ids) == 0, "pillar", "", warning)
			}
		}
	}
	if len(c.ids) == 0 {
		_, err := c.compilePillar(ctx, standIn)
		for _, cause := range unjoin(err) {
			if notimplemented.Is(cause) || pillar.IsCertain(cause) { // other failures may be due to its having no grains
				c.addError(true, "pillar", "", cause)
			}
		}
	}
}

// fail adds an error for each that err joins. The id may be empty.
func (c *check) fail(area, id string, err error) {
	for _, cause := range unjoin(err) {
		if id == "" || area != "states" || !c.isSourceFault(cause) {
			c.addError(true, area, id, cause)
		}
	}
}

// isSourceFault reports whether err only repeats a finding of checkSources. Minions may not meet it at all, since a
// server has the last good commits, which a check lacks.
func (c *check) isSourceFault(err error) bool {
	return slices.ContainsFunc(c.tenant.Files.Sources(), func(source tree.Follower) bool {
		return slices.ContainsFunc(unjoin(source.Fault()), func(fault error) bool { return errors.Is(err, fault) })
	})
}

func (c *check) add(isError bool, area, id, text string) {
	c.record(isError, id, Finding{Area: area, Text: text})
}

func (c *check) addError(isError bool, area, id string, err error) {
	found := Finding{Area: area, Text: err.Error(), Traceback: pillar.Traceback(err), notImplemented: notimplemented.Is(err)}
	if !c.reader.Values || !c.reader.Host && withhold.IsHosts(area, err) {
		found.Text, found.Traceback = withhold.Values(area, err).String(), ""
	}
	c.record(isError, id, found)
}

func (c *check) record(isError bool, id string, found Finding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := [2]string{found.Area, found.Text}
	f := c.found[key]
	if f == nil {
		f = &found
		c.found[key], c.order = f, append(c.order, f)
	}
	if f.Error = f.Error || isError; id != "" {
		f.Minions = append(f.Minions, id)
	}
}

func (c *check) report() Report {
	place := func(f *Finding) string {
		at, _, _ := strings.Cut(f.Text, ": ")
		return f.Area + " " + at
	}
	reached := map[string]bool{} // unsupported calls that are errors, and need no warning as well
	for _, f := range c.order {
		if f.Error && f.notImplemented {
			reached[place(f)] = true
		}
	}
	var failures, warnings []Finding
	for _, f := range c.order {
		slices.Sort(f.Minions)
		if f.Minions = slices.Compact(f.Minions); f.Error {
			failures = append(failures, *f)
		} else if !f.notImplemented || !reached[place(f)] {
			warnings = append(warnings, *f)
		}
	}
	for _, findings := range [][]Finding{failures, warnings} {
		slices.SortFunc(findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Area, b.Area), cmp.Compare(a.Text, b.Text)) })
	}
	findings := append(append([]Finding{}, failures...), warnings...)
	return Report{Tenant: c.tenant.Name, Minions: len(c.ids), Findings: findings, Python: slices.Sorted(maps.Keys(c.python))}
}
