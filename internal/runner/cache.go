package runner

import (
	"strait/internal/ops"
	"strait/internal/pillar"
	"strait/internal/publish"
	"strait/internal/value"
)

// cacheRunners show and clear what the master has of each minion. It stores no pillar, and compiles one when asked.
func cacheRunners() map[string]function {
	const every, clearing = "tgt=* tgt_type=glob", "tgt= tgt_type=glob"
	return map[string]function{
		"cache.grains":          {"tgt tgt_type=glob", "Show the grains that the master believes, without asking the minions.", cachedGrains},
		"cache.pillar":          {every, "Compile the minions' pillars, without asking the minions.", cachedPillars},
		"cache.mine":            {every, "Show all that the minions have put in the mine.", cachedMine},
		"cache.clear_grains":    {clearing, "Forget the minions' grains, until they next ask for their pillar.", clearCache(ops.Clearing{Grains: true})},
		"cache.clear_mine":      {clearing, "Delete all that the minions have put in the mine.", clearCache(ops.Clearing{Mine: true})},
		"cache.clear_mine_func": {clearing + " clear_mine_func_flag=", "Delete one function's entries from the mine.", clearMineFunction},
		"cache.clear_all":       {clearing, "Both cache.clear_grains and cache.clear_mine.", clearCache(ops.Clearing{Grains: true, Mine: true})},
		"cache.clear_pillar":    {clearing, "Do nothing, since the master stores no pillar.", clearPillar},
		"cache.clear_git_lock":  {"role remote= type=", "Do nothing, since the master leaves no locks in its copies of git remotes.", clearGitLock},
	}
}

func cachedGrains(c call) (any, error) { return c.Grains(publish.ParseSelector(c.args), c.held) }

func cachedPillars(c call) (any, error) {
	return c.Pillars(publish.ParseSelector(c.args), c.held, func(failures pillar.Failures) any {
		return value.MapOf("_errors", faultTexts(failures))
	})
}

func cachedMine(c call) (any, error) { return c.MineEntries(publish.ParseSelector(c.args), c.held) }

// clearCache returns a function that, as in Salt, returns False and clears nothing unless it is given a target.
func clearCache(what ops.Clearing) func(call) (any, error) {
	return func(c call) (any, error) {
		if c.args.Get("tgt") == nil {
			return false, nil
		}
		return true, c.Clear(publish.ParseSelector(c.args), what)
	}
}

func clearMineFunction(c call) (any, error) {
	fun := c.args.Get("clear_mine_func_flag")
	if fun == nil {
		return false, nil
	}
	return clearCache(ops.Clearing{MineFunction: value.Str(fun)})(c)
}

func clearPillar(c call) (any, error) { return c.args.Get("tgt") != nil, nil }

func clearGitLock(call) (any, error) { return "No locks were removed", nil }
