package store

import (
	"context"
	"strings"
	"time"

	"strait/internal/redact"
)

// maxAuditText bounds each field of an audit record, since peers choose some.
const maxAuditText = 1024

// A Record is a line in the audit log.
type Record struct {
	At      time.Time `json:"time"`
	Refusal bool      `json:"refusal"`
	Actor   string    `json:"actor"`
	Action  string    `json:"action"`
	Subject string    `json:"subject"`
	Detail  string    `json:"detail,omitempty"`
}

func (r Record) redacted() Record {
	r.Actor, r.Subject, r.Detail = redact.Text(r.Actor), redact.Text(r.Subject), redact.Text(r.Detail)
	return r
}

// Audit adds a record, at the present time.
func (tx *Tx) Audit(r Record) error {
	r = r.redacted()
	clip := func(s string) string { return s[:min(len(s), maxAuditText)] }
	return tx.run(`INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		tx.tenant, flag(r.Refusal), micros(time.Now()), clip(r.Actor), r.Action, clip(r.Subject), clip(r.Detail))
}

// An AuditFilter picks records. Empty fields pick all.
type AuditFilter struct {
	Since, Until time.Time
	Actor        string // NAME also picks TENANT/NAME
	Action       string // or its part before a dot: "key" picks "key.accept"
	Subject      string
	Refusals     bool // only those
	Limit        int
}

// Audit returns the newest records that the filter picks, newest first.
func (t *Tenant) Audit(ctx context.Context, f AuditFilter) ([]Record, error) {
	records, err := all(ctx, t.sql, func(r *Record) []any {
		return []any{timeIn{&r.At}, &r.Refusal, &r.Actor, &r.Action, &r.Subject, &r.Detail}
	}, `SELECT at, refusal, actor, action, subject, detail FROM audit
		WHERE tenant = $1 AND refusal >= $2 AND at >= $3 AND (at < $4 OR $4 = 0)
			AND ($5 IN ('', actor) OR tenant || '/' || $5 = actor) AND $6 IN ('', subject)
			AND ($7 = '.' OR substr(action || '.', 1, length($7)) = $7)
		ORDER BY at DESC LIMIT $8`,
		t.tenant, flag(f.Refusals), micros(f.Since), micros(f.Until), f.Actor, f.Subject,
		strings.TrimSuffix(f.Action, ".")+".", f.Limit)
	for i := range records {
		records[i] = records[i].redacted()
	}
	return records, err
}

// PruneAudit deletes old records. It keeps the given number of the newest refusals, and the same number of other
// records.
func (t *Tenant) PruneAudit(ctx context.Context, keep int) error {
	for refusal := range 2 {
		cut, err := optional(one(ctx, t.sql, column[int64],
			`SELECT at FROM audit WHERE tenant = $1 AND refusal = $2 ORDER BY at DESC LIMIT 1 OFFSET $3`,
			t.tenant, refusal, keep))
		if err == nil && cut > 0 {
			err = t.expire(ctx, func(tx *Tx) error {
				return tx.run(`DELETE FROM audit WHERE tenant = $1 AND refusal = $2 AND at <= $3`, tx.tenant, refusal, cut)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
