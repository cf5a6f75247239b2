package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

// An Error is a refusal or a failure, as the caller is told of it.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func failure(status int, format string, a ...any) error {
	return &Error{status, fmt.Sprintf(format, a...)}
}

func invalid(format string, a ...any) error { return failure(http.StatusBadRequest, format, a...) }

// forbid refuses a proven caller, and notes that in the audit log of the caller's tenant.
func (r *request) forbid(format string, a ...any) error {
	why := fmt.Sprintf(format, a...)
	r.auditRefusal(r.who.tenant, r.who.name, "api.forbidden", why)
	return failure(http.StatusForbidden, "%s", why)
}

const faultWithheld = "the master failed; its log says why"

// explain says what the caller may know of an error. The master's own faults name its files, so only an operator is told
// of them.
func (r *request) explain(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	switch {
	case errors.Is(err, master.ErrInvalid):
		return &Error{http.StatusBadRequest, err.Error()}
	case errors.Is(err, store.ErrNotFound):
		return &Error{http.StatusNotFound, err.Error()}
	case errors.Is(err, store.ErrBehind):
		return &Error{http.StatusServiceUnavailable, err.Error()}
	case errors.Is(err, store.ErrFull):
		return &Error{http.StatusInsufficientStorage, err.Error()}
	case errors.Is(err, context.Canceled), r.ctx.Err() != nil:
		return &Error{http.StatusServiceUnavailable, "the master is stopping"}
	}
	r.server.throttle.Warn("api", "a request failed", zap.String("route", r.http.Pattern), zap.Error(err))
	if r.who != nil && r.who.isOperator() {
		return &Error{http.StatusInternalServerError, err.Error()}
	}
	return &Error{http.StatusInternalServerError, faultWithheld}
}

// limitReasons name, for metrics, the statuses with which a limit refuses.
var limitReasons = map[int]string{
	http.StatusRequestEntityTooLarge: "api_too_large",
	http.StatusTooManyRequests:       "api_too_fast",
	http.StatusServiceUnavailable:    "api_busy",
}

func (r *request) fail(err error) {
	e := *r.explain(err)
	if why := limitReasons[e.Status]; why != "" {
		r.server.master.CountRefusal(why)
	}
	field := "error"
	if r.isSalt() { // salt-api's clients know no 403
		if field = "return"; e.Status == http.StatusForbidden {
			e.Status = http.StatusUnauthorized
		}
	}
	r.send(e.Status, jsonType, value.JSON(value.MapOf("status", e.Status, field, e.Message)))
}
