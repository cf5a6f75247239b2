package store

import (
	"regexp"
	"strings"
	"testing"
)

var (
	sqlComment = regexp.MustCompile(`--.*`)
	newTable   = regexp.MustCompile(`^CREATE TABLE (\w+) `)
	// fillsTable matches statements that are harmless to a table that the same migration has made.
	fillsTable = regexp.MustCompile(`^(?:CREATE (?:UNIQUE )?INDEX \w+ ON|INSERT INTO) (\w+) `)
	newColumn  = regexp.MustCompile(`^ALTER TABLE \w+ ADD COLUMN \w+ \w+( NOT NULL DEFAULT [^ (]+)?$`)
)

// onlyAdds reports whether a script leaves alone all that running nodes use, and locks their tables only for a moment.
func onlyAdds(script string) bool {
	made := map[string]bool{}
	for statement := range strings.SplitSeq(sqlComment.ReplaceAllString(script, ""), ";") {
		statement = strings.Join(strings.Fields(statement), " ")
		if table := newTable.FindStringSubmatch(statement); table != nil {
			made[table[1]] = true
		} else if table := fillsTable.FindStringSubmatch(statement); table != nil && made[table[1]] {
			continue
		} else if statement != "" && !newColumn.MatchString(statement) {
			return false
		}
	}
	return true
}

func TestAMigrationOnlyAddsOrStopsEarlierNodes(t *testing.T) {
	for script, adds := range map[string]bool{
		"CREATE TABLE a (b TEXT); -- c; d\nCREATE INDEX e ON a (b);\nALTER TABLE jobs ADD COLUMN f TEXT NOT NULL DEFAULT '';": true,

		"CREATE INDEX e ON jobs (peer);": false, "ALTER TABLE jobs ADD COLUMN f TEXT NOT NULL;": false,
		"ALTER TABLE jobs DROP COLUMN peer;": false, "UPDATE jobs SET peer = '';": false,
	} {
		want(t, script, onlyAdds(script), adds)
	}

	oldest := must(one(t.Context(), open(t, databases["sqlite"](t)).pool, column[int], `SELECT oldest_format FROM clock`))
	if last := migrationFiles[oldest-1]; !strings.Contains(string(must(migrations.ReadFile(last))), stopsEarlierNodes) {
		t.Errorf("oldest_format is the number of %s, which does not set it", last)
	}
	for i, name := range migrationFiles[oldest:] {
		if !onlyAdds(string(must(migrations.ReadFile(name)))) {
			t.Errorf("%s does more than add. Change that or, so that all nodes must stop for it, end it with: %s = %d;", name, stopsEarlierNodes, oldest+i+1)
		}
	}
}
