package route

import (
	"cmp"
	"strconv"
	"time"

	"strait/internal/client"
	"strait/internal/refusal"
)

// AuditFilter reads the parameters actor, action, subject, refusals=true, limit, and since and until in RFC 3339.
func (r *Request) AuditFilter() (client.AuditFilter, error) {
	filter := client.AuditFilter{Actor: r.Query("actor"), Action: r.Query("action"), Subject: r.Query("subject"), Refusals: r.Query("refusals") == "true"}
	filter.Limit, _ = strconv.Atoi(cmp.Or(r.Query("limit"), "1000")) // 0 is refused
	for name, into := range map[string]*time.Time{"since": &filter.Since, "until": &filter.Until} {
		if text := r.Query(name); text != "" && into.UnmarshalText([]byte(text)) != nil {
			return filter, refusal.Invalidf("%s is a time such as 2030-01-31T12:00:00Z, not %.40q", name, text)
		}
	}
	return filter, nil
}
