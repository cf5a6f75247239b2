package store

import (
	"os"
	"testing"
	"time"

	"strait/internal/lab"
)

func TestExpiredJobsGiveTheirSpaceBack(t *testing.T) {
	for name, prepare := range map[string]string{"a new file": `SELECT 1`, "a file without auto_vacuum": `PRAGMA auto_vacuum = NONE; VACUUM`} {
		t.Run(name, func(t *testing.T) {
			path := databases["sqlite"](t)
			s := open(t, path)
			must(s.db.ExecContext(t.Context(), prepare))
			acme, large := ensured(t, s, "acme"), packed(lab.Noise(20<<20))
			must(acme.PutResult(t.Context(), addJob(t, acme, "web"), "web", large, false))
			kept := addJob(t, acme, "web")
			must(acme.PutResult(t.Context(), kept, "web", packed("kept"), false))
			check(t, s.Maintain(t.Context()))
			want(t, "the file's being large", must(os.Stat(path)).Size() > 20<<20, true)

			check(t, acme.PruneJobs(t.Context(), time.UnixMicro(kept)))
			check(t, s.Maintain(t.Context()))
			want(t, "the file's being small", must(os.Stat(path)).Size() < 1<<20, true)
			want(t, "the other return", must(acme.Result(t.Context(), kept, "web")).Text("return"), "kept")
			want(t, "auto_vacuum", must(s.measureSpace(t.Context())).shrinks, true)
		})
	}
}
