package store

import (
	"testing"
	"time"
)

func TestUsageTakesEachLevelOnceAndAddsUpTheNodesWork(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, noon := open(t, address), time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
		add := func(oldest time.Time, samples ...UsageRow) {
			change(t, s.Tenant(Host), func(tx *Tx) error { return tx.AddUsage(time.Hour, samples, oldest) })
		}
		read := func(tenant string) (rows []UsageRow) {
			for _, row := range must(s.Usage(t.Context(), tenant, time.Hour, noon, noon.Add(2*time.Hour), 10)) {
				row.Start = row.Start.UTC()
				rows = append(rows, row)
			}
			return rows
		}
		later := UsageRow{Tenant: "acme", Start: noon.Add(time.Hour), Minions: 1}
		other := UsageRow{Tenant: "globex", Start: noon, Jobs: 1}
		add(noon, UsageRow{"acme", noon.Add(time.Minute), 5, 4, 9, 1 << 40, 10, 1, time.Second}, other)
		add(noon, UsageRow{"acme", noon.Add(59 * time.Minute), 5, 5, 2, 100, 7, 2, time.Second}, later)
		merged := UsageRow{"acme", noon, 5, 5, 9, 1 << 40, 17, 3, 2 * time.Second}
		want(t, "all periods", read(""), []UsageRow{merged, other, later})

		change(t, s.Tenant("acme"), (*Tx).Erase)
		want(t, "a removed tenant's periods", read("acme"), []UsageRow{merged, later})
		add(later.Start)
		want(t, "the periods that have not expired", read(""), []UsageRow{later})
	})
}
