package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/fileserver"
	"strait/internal/master"
	"strait/internal/sls"
	"strait/internal/store"
	"strait/internal/tree"
	"strait/internal/value"
)

const (
	// gitPatience is how long an import waits for git remotes, in order to read their top files.
	gitPatience = 30 * time.Second
	// topSamples is for how many minions the state top is tried.
	topSamples = 32
)

var (
	importTag = regexp.MustCompile(`\{%[-+]?\s*(?:from|import|include|extends|import_\w+)\s+['"]([^'"]+)['"]`)
	// These do not fail on the master, but there they cannot see the minion's configuration.
	minionsOwn = regexp.MustCompile(`salt(?:\[['"]|\.)config\.(?:get|option)|match:\s*['"]?data\b|\bsubfilter:`)
)

// checkStateTop has the state top served as it is, if only a minion can make sense of it.
func (im *importer) checkStateTop(ctx context.Context) {
	if im.table.Has("state_top_on_master") {
		return
	}
	t := im.trial.tenant()
	snapshot, err := fetch(ctx, t.Files())
	fetched := err == nil
	if !fetched {
		im.blockf("files", "not every source of files can be read, and minions get no files until each can: %s", maskText(err.Error()))
		roots := tree.Watch(t.Config().FileRoots, zap.NewNop())
		defer roots.Close()
		if snapshot, err = roots.Current(); err != nil {
			return
		}
	}
	if err = scanTops(ctx, t.Config(), snapshot); err == nil && fetched {
		err = im.tryTops(ctx, t)
	}
	if err != nil {
		im.table.Set("state_top_on_master", false)
		im.warnf("state_top_on_master is set to false, since %v. Minions evaluate the state top themselves, as under Salt, "+
			"so trusted grains do not bind it", err)
	}
}

// fetch gives up on remotes that are slow. The fetch itself ends when the server closes.
func fetch(ctx context.Context, files *fileserver.Server) (*tree.Snapshot, error) {
	var snapshot *tree.Snapshot
	done := make(chan error, 1)
	go func() {
		var err error
		snapshot, err = files.Snapshot()
		done <- err
	}()
	select {
	case err := <-done:
		return snapshot, err
	case <-time.After(gitPatience):
		return nil, fmt.Errorf("git remotes gave no answer in %v", gitPatience)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// scanTops reads every branch of the top files, and of what they import, for what the master cannot do.
func scanTops(ctx context.Context, cfg *master.TenantConfig, snapshot *tree.Snapshot) error {
	renderer, err := sls.New(sls.Config{Pipeline: cfg.Pipeline, JinjaEnv: cfg.JinjaEnv, JinjaSLSEnv: cfg.JinjaEnv}, zap.NewNop())
	if err != nil {
		return err
	}
	for _, env := range snapshot.Envs() {
		seen := map[string]bool{}
		for queue := []string{cfg.Settings.Path()}; len(queue) > 0; queue = queue[1:] {
			name := queue[0]
			file, found := snapshot.Env(env).Lookup(name)
			if !found || seen[name] {
				continue
			}
			seen[name] = true
			text, errRead := file.Bytes()
			scan, errScan := renderer.Scan(ctx, &sls.Input{Files: sls.In(snapshot), SaltEnv: env, Path: name})
			if err := cmp.Or(errRead, errScan); err != nil {
				return fmt.Errorf("the master cannot read %w", err)
			}
			if len(scan.Unsupported) > 0 {
				return fmt.Errorf("%s:%d, in %s, calls %s", name, scan.Unsupported[0].Line, env, scan.Unsupported[0].Name)
			}
			if at := minionsOwn.FindIndex(text); at != nil {
				return fmt.Errorf("%s:%d, in %s, rests on the minion's own settings", name, 1+strings.Count(string(text[:at[0]]), "\n"), env)
			}
			for _, tag := range importTag.FindAllStringSubmatch(string(text), -1) {
				queue = append(queue, tag[1], path.Join(path.Dir(name), tag[1]))
			}
		}
	}
	return nil
}

// tryTops evaluates the state top for some minions whose grains are known, which finds what a scan cannot.
func (im *importer) tryTops(ctx context.Context, t *master.Tenant) error {
	for i := 0; i < len(im.keys); i += 1 + len(im.keys)/topSamples {
		id := im.keys[i].id
		grains, _ := im.salt.cachedGrains(id) // a damaged file is reported when it is carried
		if grains == nil || im.keys[i].state != store.Accepted {
			continue
		}
		var badPillar error // which is no fault of the top's
		_, err := t.Files().StateTop(ctx, fileserver.Minion{ID: id, Grains: grains, Pillar: func(ctx context.Context) (*value.Map, error) {
			result, err := t.Pillar(ctx, id, grains, master.PillarOptions{})
			if badPillar = errors.Join(badPillar, err); err != nil {
				return nil, err
			}
			return result.Data, nil
		}}, "")
		if err != nil && badPillar == nil {
			return fmt.Errorf("on the master it fails for %s: %w", id, err)
		}
	}
	return nil
}
