package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// An id starts with its minion's kind. One in ten is old, and shares an address with its site, as the new ones do. One
// in ten more is old, and all those share one address.
const (
	newKind, oldKind, crowdKind = "new", "old", "crowd"

	siteSize = 250
)

// probeIDs are the minions that are pinged in the storm. The first keeps its request connection.
var probeIDs = [...]string{"probe-keeps", "probe-dials"}

func describeMinion(i, storm int) *scaleMinion {
	site := i / siteSize
	m := &scaleMinion{Version: 3, Source: netip.AddrFrom4([4]byte{127, 16 + byte(site>>14), byte(site >> 7), 1 + byte(site&127)}), rack: i % 100}
	kind := newKind
	switch i % 10 {
	case 3:
		kind, m.Version = oldKind, 2
	case 4:
		kind, m.Version, m.Source = crowdKind, 2, netip.MustParseAddr("127.15.0.1")
	}
	if i < len(probeIDs) {
		m.ID, m.Keeps, m.Source = probeIDs[i], i == 0, netip.AddrFrom4([4]byte{127, 14, 0, byte(1 + i)})
	} else {
		m.ID, m.Storms = fmt.Sprintf("%s%06d.example.com", kind, i), i < len(probeIDs)+storm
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

// seed fills the store as a fleet that has been running would have, and writes the plans of the drivers: first the
// probes', and then one for each edge.
func (d *deployment) seed(database string) {
	t, masterKey, minionKey, secret := d.t, tenantKey(d.t), tenantKey(d.t), []byte(rand.Text())
	db, err := store.Open(d.ctx, database, zap.NewNop())
	must(t, err)
	defer db.Close()
	must(t, db.UseKeyFile(d.ctx, filepath.Join(d.hosts[0].dir, "store.key")))
	rows, public := db.Tenant(scaleTenant), auth.PublicText(&minionKey.PublicKey)
	must(t, rows.Ensure(d.ctx))
	must(t, rows.Update(d.ctx, func(tx *store.Tx) error { return tx.PutSecret(keyring.MasterKey, auth.PrivateText(masterKey)) }))
	must(t, rows.Update(d.ctx, func(tx *store.Tx) error { return tx.PutSecret(keyring.TenantSecret, secret) }))

	byID, addresses := map[string]*scaleMinion{}, map[string]string{}
	for i := range d.minions {
		m := describeMinion(i, d.stormSize())
		d.fleet, byID[m.ID], addresses[m.ID] = append(d.fleet, m), m, m.Source.String()
	}
	for some := range slices.Chunk(d.fleet, 1000) {
		must(t, rows.Update(d.ctx, func(tx *store.Tx) (err error) {
			for i := 0; i < len(some) && err == nil; i++ {
				err = some[i].enrol(tx, public)
			}
			return err
		}))
	}
	must(t, rows.PutAddresses(d.ctx, addresses))
	for row, err := range rows.Minions(d.ctx) {
		must(t, err)
		keys := auth.DeriveKeys(secret, auth.Seed{ID: row.ID, PublicKey: public, Salt: row.Salt}, 0)
		byID[row.ID].AES, byID[row.ID].Session = keys.AES.Text(), keys.Session.Text()
	}

	shares := make([][]*scaleMinion, 1+d.edgeCount)
	shares[0] = d.fleet[:len(probeIDs)]
	for i, m := range d.fleet[len(probeIDs):] {
		edge := i / 10 % d.edgeCount // so that each has some of every kind
		shares[1+edge] = append(shares[1+edge], m)
	}
	for i, share := range shares {
		plan, err := json.Marshal(scalePlan{
			Edge: d.edgeAddrs[max(0, i-1)], MasterKey: auth.PublicText(&masterKey.PublicKey), MinionKey: auth.PrivateText(minionKey),
			Connecting: max(1, d.pace/d.edgeCount), Answering: max(1, answeringAtOnce/d.edgeCount), Relays: d.relays, Minions: share,
		})
		must(t, err)
		d.plans = append(d.plans, filepath.Join(lab.WriteTree(t, lab.Dir(t), map[string]string{"plan.json": string(plan)}), "plan.json"))
	}
}

func (m *scaleMinion) enrol(tx *store.Tx, publicKey string) error {
	if err := tx.PutMinion(m.ID, store.Accepted, publicKey); err != nil {
		return err
	}
	if err := tx.RecordVersion(m.ID, m.Version, 0); err != nil {
		return err
	}
	return tx.PutGrains(store.Grains{Minion: m.ID, Claimed: m.grains()})
}
