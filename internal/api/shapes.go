package api

import (
	"time"

	"strait/internal/client"
	"strait/internal/value"
)

// Some bodies and replies are a *value.Map, since they hold Salt's values, which may travel as msgpack. These types describe
// them for OpenAPI, and TestRepliesFitTheOpenAPIDescription holds them to what is really sent.

type credentials struct {
	Username string `json:"username" doc:"NAME, or TENANT/NAME."`
	Password string `json:"password"`
	Tenant   string `json:"tenant,omitempty"`
	EAuth    string `json:"eauth,omitempty"`
}

type session struct {
	Token    string  `json:"token"`
	Start    float64 `json:"start" doc:"In seconds since 1970, as is expire."`
	Expire   float64 `json:"expire"`
	EAuth    string  `json:"eauth"`
	User     string  `json:"user"`
	Perms    []any   `json:"perms"`
	Tenant   string  `json:"tenant"`
	Operator bool    `json:"operator"`
}

type user struct {
	Rights  []any     `json:"rights"`
	Created string    `json:"created"`
	SSO     *identity `json:"sso,omitempty" doc:"Who the user is at a login provider."`
}

type identity struct {
	Issuer  string   `json:"issuer"`
	Subject string   `json:"subject"`
	Groups  []string `json:"groups"`
}

type userTokenRequest struct {
	Name   string `json:"name"`
	Rights []any  `json:"rights,omitempty" doc:"As a user's, and no wider than the maker's. An operator's token has none."`
	TTL    int64  `json:"ttl" doc:"In seconds, up to 366 days."`
}

type userToken struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Maker   string `json:"maker"`
	Rights  []any  `json:"rights"`
	Created string `json:"created"`
	Expires string `json:"expires"`
	Fault   string `json:"fault,omitempty" doc:"Why it does not work now."`
	Token   string `json:"token,omitempty" doc:"The secret, which only the reply to its making has."`
}

type userChange struct {
	Password string `json:"password,omitempty"`
	Rights   []any  `json:"rights,omitempty" doc:"As in Salt's external_auth. An operator has none."`
}

type target struct {
	Target    any    `json:"tgt" doc:"Text, or a list of ids."`
	Kind      string `json:"tgt_type,omitempty" doc:"As in Salt: glob, which is the default, list, grain, compound and so on."`
	Delimiter string `json:"delimiter,omitempty"`
}

type targetPreview struct {
	Minions []string  `json:"minions"`
	Omitted []outcome `json:"omitted,omitempty"`
}

type jobRequest struct {
	target
	Fun             any        `json:"fun" doc:"A function's name or, for a compound job, a list of them."`
	Arg             []any      `json:"arg,omitempty"`
	Kwarg           *value.Map `json:"kwarg,omitempty"`
	JID             string     `json:"jid,omitempty"`
	Timeout         float64    `json:"timeout,omitempty" doc:"In seconds, as are the other times."`
	Gather          float64    `json:"gather_job_timeout,omitempty"`
	Async           bool       `json:"async,omitempty"`
	Subset          int        `json:"subset,omitempty"`
	Batch           any        `json:"batch,omitempty" doc:"A number, or a share such as 10%."`
	BatchWait       float64    `json:"batch_wait,omitempty"`
	FailHard        bool       `json:"failhard,omitempty"`
	Metadata        any        `json:"metadata,omitempty"`
	StartEvent      bool       `json:"start_event,omitempty"`
	Ret             string     `json:"ret,omitempty"`
	RetConfig       string     `json:"ret_config,omitempty"`
	RetKwargs       *value.Map `json:"ret_kwargs,omitempty"`
	ModuleExecutors []string   `json:"module_executors,omitempty"`
	ExecutorOpts    *value.Map `json:"executor_opts,omitempty"`
}

type published struct {
	JID     string   `json:"jid"`
	Count   int      `json:"count"`
	Minions []string `json:"minions,omitempty" doc:"Given for an async job, and for each group of a batch."`
}

type outcome struct {
	ID      string `json:"id"`
	State   string `json:"state" enum:"offline sent returned lost missing skipped waiting cancelled"`
	JID     string `json:"jid,omitempty"`
	Reason  string `json:"reason,omitempty" doc:"Why the job was not sent to the minion."`
	Return  any    `json:"return,omitempty"`
	Retcode any    `json:"retcode,omitempty" doc:"A number or, in a compound job, one for each function. So with success."`
	Success any    `json:"success,omitempty"`
	Out     any    `json:"out,omitempty"`
}

type storedJob struct {
	JID      string         `json:"jid"`
	Time     time.Time      `json:"time"`
	Count    int            `json:"count"`
	States   map[string]int `json:"states" doc:"How many minions are in each state."`
	Failed   int            `json:"failed"`
	Fun      any            `json:"fun"`
	Arg      []any          `json:"arg"`
	Target   any            `json:"tgt"`
	Kind     string         `json:"tgt_type"`
	User     string         `json:"user"`
	Metadata any            `json:"metadata,omitempty"`
	Batch    *client.Batch  `json:"batch,omitempty"`
}

type stepPage struct {
	Total int         `json:"total"`
	Steps []value.Map `json:"steps"`
}

type runnerRequest struct {
	Arg   []any      `json:"arg,omitempty"`
	Kwarg *value.Map `json:"kwarg,omitempty"`
	Async bool       `json:"async,omitempty"`
}

type runnerReport struct {
	Fun     string `json:"fun"`
	JID     string `json:"jid"`
	User    string `json:"user"`
	FunArgs []any  `json:"fun_args"`
	Return  any    `json:"return"`
	Success bool   `json:"success"`
	Retcode int    `json:"retcode,omitempty"`
	Stamp   string `json:"_stamp"`
}

type startedRunner struct {
	JID string `json:"jid"`
	Tag string `json:"tag" doc:"How the tags of the runner's events start."`
}

// An event without fields is a heartbeat.
type event struct {
	Tag  string     `json:"tag,omitempty"`
	Data *value.Map `json:"data,omitempty"`
	ID   string     `json:"id,omitempty"`
}
