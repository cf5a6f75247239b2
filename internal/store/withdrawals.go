package store

import (
	"fmt"
	"slices"
	"time"

	"strait/internal/value"
)

// An Access is a kind of row that gives access, such as a key, a user or a token. The store records when such a row is
// withdrawn: deleted, narrowed or replaced. A restore then keeps the database's row instead of the backup's. The values
// of Access are stored, and must not change.
type Access string

// The kinds of access, and what names one of each.
const (
	KeyAccess      Access = "key"        // a minion's id
	TrustAccess    Access = "trust"      // a minion's id
	TokenAccess    Access = "token"      // a join token's id
	UserAccess     Access = "user"       // a user's name
	SessionAccess  Access = "sessions"   // a user's name
	APITokenAccess Access = "api_token"  // the id of a program's token
	SecretAccess   Access = "secret"     // a secret's name
	TenantAccess   Access = "tenant"     // a removed tenant's name, among the host's rows
	ServiceAccess  Access = "suspension" // a suspended tenant's name; tenants.suspended says so, and no withdrawal
)

// An accessTable has the rows of one kind of access.
type accessTable struct {
	kind     Access
	table    string
	name     string   // the expression that gives a row's name
	compared []string // the columns in which a difference matters
}

var (
	keyRows      = accessTable{KeyAccess, "minions", "id", []string{"state", "public_key"}}
	trustRows    = accessTable{TrustAccess, "grants", "minion", []string{"source", "grains", "expires"}}
	tokenRows    = accessTable{TokenAccess, "join_tokens", "substr(hash, 1, 12)", []string{"uses_left"}}
	userRows     = accessTable{UserAccess, "users", "name", []string{"password", "rights"}}
	sessionRows  = accessTable{SessionAccess, "sessions", "name", []string{"hash"}}
	apiTokenRows = accessTable{APITokenAccess, "api_tokens", "substr(hash, 1, 12)", []string{"hash"}}
	secretRows   = accessTable{SecretAccess, "secrets", "name", []string{"created", "expires"}}

	accessTables = []accessTable{keyRows, trustRows, tokenRows, userRows, sessionRows, apiTokenRows, secretRows}
)

const replaceWithdrawal = ` ON CONFLICT (tenant, kind, name) DO UPDATE SET at = excluded.at`

// withdraw notes the withdrawal of those rows in which a column has a value, if there are any.
func (tx *Tx) withdraw(rows accessTable, column, equals string) error {
	return tx.run(rows.withdrawal(column), tx.tenant, equals, micros(time.Now()))
}

// withdrawal returns that statement. It takes the tenant, the value and the time.
func (rows accessTable) withdrawal(column string) string {
	return fmt.Sprintf(`INSERT INTO withdrawals SELECT DISTINCT tenant, '%s', %s, CAST($3 AS BIGINT) FROM %s WHERE tenant = $1 AND %s = $2`,
		rows.kind, rows.name, rows.table, column) + replaceWithdrawal
}

// withdrawLostGrains notes a withdrawal if the next grants of a source lack a grain, or a value, that it has given an id.
func (tx *Tx) withdrawLostGrains(minion, source string, next []GrantRow) error {
	held, err := tx.Grants(tx.ctx, minion)
	if err != nil {
		return err
	}
	for _, old := range held {
		for key, v := range old.Grains.All() {
			keeps := func(g GrantRow) bool { return g.Grains.Has(key) && value.Equal(g.Grains.Get(key), v) }
			if old.Source == source && !slices.ContainsFunc(next, keeps) {
				return tx.withdraw(trustRows, "minion", minion)
			}
		}
	}
	return nil
}
