package console

import (
	"strait/internal/api/route"
	"strait/internal/client"
)

// An auditRow is a record of the audit log. It has a job if it is about one that is still stored, and that the caller may see.
type auditRow struct {
	client.AuditRecord
	Job *auditedJob `json:"job,omitempty"`
}

type auditedJob struct {
	JID  string `json:"jid"`
	Args string `json:"args"`
}

// pageAudit takes what [route.Request.AuditFilter] does.
func pageAudit(r *route.Request) (any, error) {
	filter, err := r.AuditFilter()
	if err != nil {
		return nil, err
	}
	filter.Limit = min(filter.Limit, maxPage)
	records, jobs, err := r.Caller.AuditWithJobs(r.Ctx, filter)
	rows := make([]auditRow, len(records))
	for i, record := range records {
		rows[i].AuditRecord = record
		if job := jobs[i]; job != nil {
			rows[i].Job = &auditedJob{JID: job.JID, Args: argumentsOf(job)}
		}
	}
	return rows, err
}
