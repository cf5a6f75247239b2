package review

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"strait/internal/policy"
	"strait/internal/tree"
)

func (c *check) checkPolicyFile() {
	c.fail("policy", "", c.tenant.Setup.PolicySource.Fault())
	cfg := c.tenant.Config
	if cfg.Policy != "" || c.tenant.Setup.Push != nil {
		return
	}
	folder := path.Join("srv", c.tenant.Name)
	for _, file := range policy.FilesIn(cfg.Path(folder)) {
		name := path.Join(folder, filepath.Base(file))
		c.add(true, "policy", "", fmt.Sprintf("%s is not in force, so it hides nothing; give the tenant policy = %[1]q", name))
	}
}

// checkRules finds the rules that match nothing. treesRead says that the files could be listed.
func (c *check) checkRules(treesRead bool) {
	report := func(warnings []string, err error) {
		c.fail("policy", "", err)
		for _, warning := range warnings {
			c.add(false, "policy", "", warning)
		}
	}
	c.checkPolicyTargets()
	cfg := c.tenant.Config
	anyEnv := slices.Contains(c.tenant.Setup.PillarEnvs(), tree.AnyEnv)
	report(c.policy.ReviewPillarEnvs(pillarEnvs(c.tenant), !anyEnv && len(cfg.ExtPillar) == 0))
	if treesRead {
		report(c.tenant.Files.ReviewRules(c.policy))
	}
}
