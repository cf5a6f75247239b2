package main

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// siteSize is how many minions share an address. One minion in ten is at crowdAddress instead, and old.
	siteSize     = 250
	crowdAddress = "127.15.0.1"
	// seedFormat is that of the first release's database, which every later build migrates.
	seedFormat = 4
	// rowsPerInsert is a few, since SQLite's driver matches arguments to places in quadratic time.
	rowsPerInsert = 25
)

// releaseMix is the releases of ten minions in a row.
var releaseMix = [10]release{salt3008, salt3006, salt3008, saltOld, saltOld, salt3006, salt3008, salt3006, salt3008, salt3006}

func (l layout) describeMinion(i int) *scaleMinion {
	site := i / siteSize
	m := &scaleMinion{
		ID: fmt.Sprintf("web%06d.example.com", i), Release: releaseMix[i%10], Keeps: l.keeps, Storms: i < len(probeIDs)+l.stormSize(),
		Source: netip.AddrFrom4([4]byte{127, 16 + byte(site>>14), byte(site >> 7), 1 + byte(site&127)}), rack: i % 100,
	}
	if l.crowd || i%10 == 4 {
		m.Release, m.Source = saltOld, netip.MustParseAddr(crowdAddress)
	}
	if i < len(probeIDs) {
		m.ID, m.Keeps, m.Storms, m.Source = probeIDs[i], i == 0, false, netip.AddrFrom4([4]byte{127, 14, 0, byte(1 + i)})
	}
	return m
}

// grains are about as many and as large as a stock minion's.
func (m *scaleMinion) grains() []byte {
	grains := value.MapOf("id", m.ID, "os", "Debian", "ipv4", []any{m.Source.String()})
	for i := range 90 {
		grains.Set(fmt.Sprint("grain_", i), fmt.Sprint("value ", i, " of ", m.ID))
	}
	grains.Set("rack", m.rack)
	return wire.Marshal(grains)
}

// seed makes a database as the first release would have left it for a fleet that has been running. It writes the plans of
// the drivers: first the probes', and then one for each edge.
func (d *deployment) seed(database string) {
	t, masterKey, minionKey, secret := d.t, tenantKey(d.t), tenantKey(d.t), []byte(rand.Text())
	public, now := auth.PublicText(&minionKey.PublicKey), time.Now().UnixMicro()
	driver := "sqlite"
	if store.IsPostgres(database) {
		driver = "pgx"
	}
	db, err := sql.Open(driver, database)
	must(t, err)
	defer db.Close()
	tx, err := db.BeginTx(d.ctx, nil)
	must(t, err)
	createTables(t, tx, store.IsPostgres(database))

	stored := 0
	for i := range d.minions {
		d.fleet = append(d.fleet, d.describeMinion(i))
	}
	for some := range slices.Chunk(d.fleet, rowsPerInsert) {
		var minions, grains [][]any
		for _, m := range some {
			salt, claimed := []byte(rand.Text()[:16]), m.grains()
			keys := auth.DeriveKeys(secret, auth.Seed{ID: m.ID, PublicKey: public, Salt: salt}, 0)
			m.AES, m.Session, stored = keys.AES.Text(), keys.Session.Text(), stored+len(claimed)
			minions = append(minions, []any{scaleTenant, m.ID, string(store.Accepted), public, salt, m.version(), 0, now, m.Source.String()})
			grains = append(grains, []any{scaleTenant, m.ID, claimed, ""})
		}
		insert(t, tx, "minions", minions...)
		insert(t, tx, "grains", grains...)
	}
	insert(t, tx, "tenants (name, created, stored_bytes)", []any{scaleTenant, now, stored})
	insert(t, tx, "secrets",
		[]any{scaleTenant, keyring.MasterKey, auth.PrivateText(masterKey), "", now, 0},
		[]any{scaleTenant, keyring.TenantSecret, secret, "", now, 0})
	must(t, tx.Commit())
	d.writePlans(scalePlan{MasterKey: auth.PublicText(&masterKey.PublicKey), MinionKey: auth.PrivateText(minionKey)})
}

// createTables runs the migrations up to seedFormat, as the store does.
func createTables(t lab.T, tx *sql.Tx, postgres bool) {
	files, err := filepath.Glob(filepath.Join(lab.Root(t), "internal/store/migrations/*.sql"))
	must(t, err)
	script := "CREATE TABLE migrations (version INTEGER PRIMARY KEY);\n"
	for i, file := range files[:seedFormat] {
		script += fmt.Sprintf("%s\nINSERT INTO migrations VALUES (%d);\n", lab.ReadFile(t, file), i+1)
	}
	if postgres {
		script = regexp.MustCompile(`\bTEXT\b`).ReplaceAllString(script, `TEXT COLLATE "C"`)
	} else { // or a master would rewrite the file while it is measured
		script = "PRAGMA auto_vacuum = INCREMENTAL;\n" + script
	}
	_, err = tx.Exec(script)
	must(t, err)
}

func insert(t lab.T, tx *sql.Tx, table string, rows ...[]any) {
	var args []any
	var tuples []string
	for _, row := range rows {
		var places []string
		for _, arg := range row {
			args = append(args, arg)
			places = append(places, fmt.Sprint("$", len(args)))
		}
		tuples = append(tuples, "("+strings.Join(places, ", ")+")")
	}
	_, err := tx.Exec("INSERT INTO "+table+" VALUES "+strings.Join(tuples, ", "), args...)
	must(t, err)
}

func (d *deployment) writePlans(plan scalePlan) {
	shares := make([][]*scaleMinion, 1+len(d.edgeAddrs))
	shares[0] = d.fleet[:len(probeIDs)]
	for i, m := range d.fleet[len(probeIDs):] {
		edge := i / len(releaseMix) % len(d.edgeAddrs) // so that each has some of every kind
		shares[1+edge] = append(shares[1+edge], m)
	}
	plan.Connecting, plan.Answering = max(1, d.pace/len(d.edgeAddrs)), max(1, answeringAtOnce/len(d.edgeAddrs))
	plan.Relays, plan.Shuffled = d.relays, d.crowd
	for i, share := range shares {
		plan.Edge, plan.Minions = d.edgeAddrs[max(0, i-1)], share
		text, err := json.Marshal(plan)
		must(d.t, err)
		d.plans = append(d.plans, filepath.Join(lab.WriteTree(d.t, lab.Dir(d.t), map[string]string{"plan.json": string(text)}), "plan.json"))
	}
}
