package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/refusal"
	"strait/internal/settings"
	"strait/internal/store"
	"strait/internal/value"
)

// maxAuditedValue is how much of a new value its audit record shows.
const maxAuditedValue = 1000

// A SettingsGuard refuses a change that its caller may not make. It is given the keys that change, and the tables before and after.
type SettingsGuard func(changed []string, before, after *Config) error

var errSettingsMoved = errors.New("another node has changed the settings")

// ChangeSettings checks a change of the tenant's own keys, stores and audits it, and returns once this node has followed it.
func (t *Tenant) ChangeSettings(ctx context.Context, actor string, change settings.Change, guard SettingsGuard) error {
	t.changingSettings.Lock()
	defer t.changingSettings.Unlock()
	for {
		if err := t.changeSettings(ctx, actor, change, guard); !errors.Is(err, errSettingsMoved) {
			return err
		}
	}
}

func (t *Tenant) changeSettings(ctx context.Context, actor string, change settings.Change, guard SettingsGuard) error {
	follow := func() error {
		t.registry.feed.recheck(t.name) // the feed may have yet to hear of it
		return t.registry.feed.await(ctx, t.name)
	}
	if err := follow(); err != nil {
		return err
	}
	r := t.registry.Routing()
	before := r.tables[t.name]
	if r.tenants[t.name] != t {
		return ErrNotServed
	}
	stored, err := settings.Parse(before.ownText)
	if err != nil {
		return err
	}
	next, changed, err := change.Apply(stored, before.ownKeyType)
	if err != nil {
		return refusal.Invalidf("%w", err)
	} else if len(changed) == 0 {
		return nil
	}
	text, after, err := t.checkSettings(r.host, before, stored, next, changed)
	if errors.Is(err, errHostsTable) {
		return err
	} else if err != nil {
		return refusal.Invalidf("%s", before.safeText(r.host, err, next))
	}
	if err := guard(changed, before, after); err != nil {
		return err
	}
	if err := t.probeRemotes(ctx, stored, after); err != nil {
		return err
	}
	err = t.rows.Update(ctx, func(tx *store.Tx) error {
		row, err := tx.TenantRow(tx.Context())
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		} else if row.Own != before.ownText || row.Settings != r.rows[t.name].Settings {
			return errSettingsMoved
		}
		return errors.Join(tx.PutOwnSettings(text), auditSettings(tx, actor, changed, settings.Hide(next)))
	})
	if err != nil {
		return err
	}
	return follow()
}

// checkSettings tries the keys as a start would, and returns them as they are to be stored. A key that is already out of
// force, and is not being changed, does not stand in the way.
func (t *Tenant) checkSettings(host *Host, before *Config, stored, keys *value.Map, changed []string) (text string, after *Config, err error) {
	if text, err = settings.Format(keys); err != nil {
		return "", nil, err
	} else if len(text) > settings.MaxSize {
		return "", nil, fmt.Errorf("a tenant's settings may take %s", config.Size(settings.MaxSize))
	}
	text = cmp.Or(text, "\n") // so that a restore can tell a tenant that has unset its last key from one that never had any
	tried, fresh := &value.Map{}, &value.Map{}
	for key, v := range keys.All() {
		if slices.Contains(changed, value.Str(key)) {
			fresh.Set(key, v)
		}
		if fresh.Has(key) || before.ownFaults[value.Str(key)] == "" {
			tried.Set(key, v)
		}
	}
	if after, err = before.withOwn(tried); err != nil {
		return "", nil, err
	}
	if err := checkReach(stored, fresh, after.Egress); err != nil {
		return "", nil, err
	}
	after.ownText, after.onTrial = text, true
	s, err := t.prepare(host, after)
	if err != nil {
		return "", nil, cmp.Or(t.checkHostsTable(host, before), err)
	}
	defer s.close(s.previous)
	if s.PolicySource != s.previous.PolicySource && slices.ContainsFunc(changed, isPolicyKey) {
		if _, err := s.PolicySource.Current(); err != nil {
			return "", nil, fmt.Errorf("the policy would fail: %s", before.safeText(host, err, keys))
		}
	}
	if fresh.Has("peer") || fresh.Has("mine_get") {
		err = s.CheckPeers()
	}
	return text, after, err
}

// errHostsTable marks a fault that is not the tenant's, and whose text is for the host alone.
var errHostsTable = errors.New("the host's table for the tenant no longer works")

func (t *Tenant) checkHostsTable(host *Host, c *Config) error {
	s, err := t.prepare(host, c.hostsTable())
	if err != nil {
		return fmt.Errorf("%w: %w", errHostsTable, err)
	}
	s.close(s.previous)
	return nil
}

func isPolicyKey(key string) bool { return config.Keys[policyOwn]()[key] != nil }

func auditSettings(tx *store.Tx, actor string, changed []string, shown *value.Map) error {
	for _, key := range changed {
		record := store.Record{Actor: actor, Action: "settings.unset", Subject: key}
		if shown.Has(key) {
			text, _ := settings.FormatValue(shown.Get(key)) // it has been formatted once already
			record.Action, record.Detail = "settings.set", strings.ToValidUTF8(text[:min(len(text), maxAuditedValue)], "")
		}
		if err := tx.Audit(record); err != nil {
			return err
		}
	}
	return nil
}
