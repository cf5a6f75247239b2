package store

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"strait/internal/value"
	"strait/internal/wire"
)

// The purposes of sealed values. They are stored, as part of each value's tag.
const (
	inJobs          = "jobs"
	inReturns       = "targets"
	inSteps         = "steps"
	inMine          = "mine"
	inGrains        = "grains"
	inSchedules     = "pillars"
	inFailures      = "highstates"
	inSettings      = "tenants"
	inOwnSettings   = "own_settings"
	inSecrets       = "secrets/" // and the name
	inEvents        = "changes"
	inQueue         = "events"
	inAutomations   = "automations"
	inConfirmations = "confirmations"
	inTrees         = "trees"
	inPushes        = "pushes"
	inBlobs         = "blobs"
)

// A sealedColumn holds msgpack that may be secret. Its queries seal and open each value, with the purposeOf its
// table. Backups, restores and FinishSealing need only its line in sealedColumns.
type sealedColumn struct {
	table, name string
	key         []string // the primary key, after tenant
	counted     bool     // in stored_bytes
}

// sealedColumns lacks secrets.secret and tenants.settings, which are not msgpack and say in their own ways that they are sealed.
var sealedColumns = []sealedColumn{
	{inJobs, "load", []string{"serial"}, true},
	{"returns", "result", []string{"serial", "minion"}, true},
	{inSteps, "step", []string{"serial", "ordinal"}, true},
	{inMine, "entry", []string{"fun", "minion"}, true},
	{inGrains, "claimed", []string{"minion"}, true},
	{inSchedules, "schedule", []string{"minion"}, false},
	{inFailures, "failures", []string{"minion"}, true},
	{inQueue, "data", []string{"reader", "id"}, false},
	{inQueue, "steps", []string{"reader", "id"}, false},
	{inAutomations, "failure", []string{"name"}, false},
	{inOwnSettings, "settings", nil, false},
	{inConfirmations, "refresh", []string{"name"}, false},
	{inTrees, "naming_key", nil, false},
	{inPushes, "details", []string{"number"}, true},
	{inBlobs, "content", []string{"name"}, true},
}

// purposeOf returns a table's name or, if it has been renamed, the name under which its values were first sealed.
func purposeOf(table string) string {
	if table == "returns" {
		return inReturns
	}
	return table
}

// openMap opens a stored map, and redacts it. NULL gives nil.
func (v View) openMap(ctx context.Context, purpose string, stored []byte) (*value.Map, error) {
	packed, err := v.openRedacted(ctx, purpose, stored)
	if err != nil || len(packed) == 0 {
		return nil, err
	}
	return wire.UnmarshalMap(packed)
}

// sealedText starts sealed settings, which follow in base64. No TOML starts with it.
const sealedText = "sealed:"

func (tx *Tx) sealSettings(settings string) (string, error) {
	if settings == "" {
		return "", nil
	}
	key, err := tx.dataKey()
	if err != nil || key == nil {
		return settings, err
	}
	return sealedText + base64.StdEncoding.EncodeToString(key.seal(inSettings, []byte(settings))), nil
}

func (v View) openSettings(ctx context.Context, stored string) (string, error) {
	encoded, sealed := strings.CutPrefix(stored, sealedText)
	if !sealed {
		return stored, nil
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", fmt.Errorf("%w: the settings of the tenant %q were altered in the database", errUnreadable, v.tenant)
	}
	settings, err := v.open(ctx, inSettings, decoded)
	return string(settings), err
}

// openRow opens whatever is sealed in a row of any table.
func (v View) openRow(ctx context.Context, r row) error {
	switch r.name {
	case "secrets":
		secret, err := v.openSecret(ctx, r.secret())
		r.set("secret", secret.Value)
		r.set("key_id", "")
		return err
	case "tenants":
		settings, err := v.openSettings(ctx, value.Str(r.get("settings")))
		r.set("settings", settings)
		return err
	}
	return r.convert(func(stored []byte) ([]byte, error) { return v.open(ctx, purposeOf(r.name), stored) })
}

// sealRow undoes openRow.
func (tx *Tx) sealRow(r row) error {
	switch r.name {
	case "secrets":
		sealed, err := tx.sealSecret(r.secret().Secret)
		r.set("secret", sealed.Value)
		r.set("key_id", sealed.keyID)
		return err
	case "tenants":
		plain, _ := r.get("settings").(string)
		settings, err := tx.sealSettings(plain)
		r.set("settings", settings)
		return err
	}
	return r.convert(func(plain []byte) ([]byte, error) { return tx.seal(purposeOf(r.name), plain) })
}

// convert replaces the row's values in sealedColumns.
func (r row) convert(by func([]byte) ([]byte, error)) error {
	for _, c := range sealedColumns {
		if old, _ := r.get(c.name).([]byte); c.table == r.name && len(old) > 0 {
			converted, err := by(old)
			if err != nil {
				return err
			}
			r.set(c.name, converted)
		}
	}
	return nil
}
