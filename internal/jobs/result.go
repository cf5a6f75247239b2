package jobs

import (
	"slices"
	"time"

	"strait/internal/value"
)

// NoCache is the jid of a return from a schedule with return_job: nocache.
const NoCache = "nocache"

// envelopeFields belong to the request that carried a return, not to the return. Salt files a return under its
// resource_id, if it has one, which would let a minion speak for another.
var envelopeFields = []string{"cmd", "nonce", "tok", "ts", "sig", "resource_id"}

// ResultOf returns what is kept of the load of a proven minion's return.
func ResultOf(minion string, load *value.Map) *value.Map {
	result := load.Copy()
	for _, field := range envelopeFields {
		result.Delete(field)
	}
	result.Set("id", minion)
	result.Set("_stamp", Stamp(time.Now()))
	return result
}

// IsUncached reports whether a minion wants a return raised as an event, and not stored.
func IsUncached(load *value.Map) bool {
	return load.Text("jid") == NoCache || load.Text("jid") == "req" && value.Truth(load.Get("nocache"))
}

// Retcode returns the exit code in a return. A compound job has one for each function, and the highest counts.
func Retcode(result *value.Map) (code int64) {
	for _, each := range perFunction(result, "retcode") {
		if n, _ := each.(int64); n != 0 && (code == 0 || n > code) {
			code = n
		}
	}
	return code
}

// hasFailed reports whether any function of a job has failed.
func hasFailed(result *value.Map) bool {
	return slices.ContainsFunc(perFunction(result, "retcode"), value.Truth) ||
		slices.ContainsFunc(perFunction(result, "success"), func(success any) bool { return success == false })
}

// perFunction returns a field of a return for each function of the job. A compound job has a map of them or, with
// multifunc_ordered, a list.
func perFunction(result *value.Map, field string) (values []any) {
	byFunction, ok := result.Get(field).(*value.Map)
	if !ok {
		return value.AsList(result.Get(field))
	}
	for _, each := range byFunction.All() {
		values = append(values, each)
	}
	return values
}
