package tenant

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/pillar"
	"strait/internal/settings"
	"strait/internal/tree"
	"strait/internal/value"
)

// prepareStored is prepare for the host's table together with the keys that the tenant has stored. Those were valid once,
// but the host may since have pinned one, or turned Python off. Such a key stays stored, and is left out by name.
func (t *Tenant) prepareStored(host *Host, table *Config, stored string) (*Setup, error) {
	if stored == "" {
		return t.prepare(host, table)
	}
	keys, err := settings.Parse(stored)
	if err != nil {
		return nil, table.errorf("", "the tenant's stored settings cannot be read: %w", err)
	}
	attempt := func(keys *value.Map, faults map[string]string) (*Setup, error) {
		c, err := table.withOwn(keys)
		if err != nil {
			return nil, err
		}
		c.ownText, c.ownFaults = stored, faults
		c.failWithout(faults)
		return t.prepare(host, c)
	}
	if s, err := attempt(keys, nil); err == nil {
		return s, nil
	}
	usable, faults := sortOut(keys, func(keys *value.Map) error {
		s, err := attempt(keys, nil)
		if err == nil {
			s.close(s.previous)
		}
		return err
	})
	texts := map[string]string{}
	for key, fault := range faults {
		texts[key] = table.safeText(host, fault, keys)
	}
	s, err := attempt(usable, texts)
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		if err == nil { // or the host's table is at fault
			t.log.Error("a setting that the tenant has stored is not in force", zap.String("key", key), zap.String("why", texts[key]))
		}
	}
	return s, err
}

// sortOut returns as many of the keys as work together, and the faults of the others. One key may need another.
func sortOut(keys *value.Map, try func(*value.Map) error) (usable *value.Map, faults map[string]error) {
	usable = &value.Map{}
	for before := -1; usable.Len() > before; {
		before, faults = usable.Len(), map[string]error{}
		for key, v := range keys.All() {
			if usable.Has(key) {
				continue
			}
			usable.Set(key, v)
			if err := try(usable); err != nil {
				usable.Delete(key)
				faults[value.Str(key)] = err
			}
		}
	}
	return usable, faults
}

// failWithout makes fail what would be wrong without the keys that are left out, since a minion acts on what it is told.
// Where the host has given the key a value of its own, that is the right one.
func (c *Config) failWithout(faults map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		err := fmt.Errorf("the stored setting %s is not in force: %s", key, faults[key])
		forPolicy := isPolicyKey(key)
		forPillar := forPolicy || config.Keys[pillarOwn]()[key] != nil || config.Keys[renderOwn]()[key] != nil || key == "salt_options"
		switch by := c.pinnedBy(key); {
		case by == key, by == "policy", by != "" && (gitFamily(key) == "" || c.hostSets(gitFamily(key))):
			continue
		case key == "automation_rights":
			c.Reactor, c.Schedule = nil, nil
		case forPolicy:
			c.PolicyRemote, c.Policy = new(tree.FailingRemote(err)), "policy.yaml"
		}
		if forPillar {
			c.ExtPillar = append(slices.Clip(c.ExtPillar), pillar.FailingSource(err))
		}
		if forPolicy || config.Keys[filesOwn]()[key] != nil {
			c.Remotes = []tree.Remote{tree.FailingRemote(err)}
		}
	}
}

// policyMayFail reports whether s is put in force even if its policy cannot be read. The tenant's change was checked before
// it was stored, so a node that cannot follow it must fail, and not go on under the old policy.
func (s *Setup) policyMayFail() bool {
	return s.ownText != s.previous.ownText || s.chose("policy_remote") || len(s.ownFaults) > 0
}

// SettingFaults returns why each of the tenant's stored keys that is not in force is not.
func (c *Config) SettingFaults() map[string]string { return c.ownFaults }

// safeText returns an error's text without the secrets of the tenant's keys, and without the host's folders.
func (c *Config) safeText(host *Host, err error, keys *value.Map) string {
	text := settings.Scrub(err.Error(), keys)
	if tree.IsFetchError(err) {
		text = tree.SafeText(err)
	}
	folders := slices.Concat(c.treeFolders(), []string{host.DataDir, c.base(), filepath.Dir(c.Path(c.Policy))})
	slices.SortFunc(folders, func(a, b string) int { return len(b) - len(a) })
	for _, folder := range folders {
		if len(folder) > 1 {
			text = strings.ReplaceAll(text, folder+"/", "")
		}
	}
	return text
}
