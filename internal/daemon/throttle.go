package daemon

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

// For each reason, a Throttle lets through a burst of lines and then one in each interval.
const (
	throttleBurst    = 10
	throttleInterval = time.Second
)

// A Throttle logs what peers can cause at will, without letting them fill the disk.
type Throttle struct {
	log *zap.Logger

	mu      sync.Mutex
	reasons map[string]*allowance
}

type allowance struct {
	limiter *rate.Limiter
	held    int
}

// NewThrottle returns a Throttle that writes to log.
func NewThrottle(log *zap.Logger) *Throttle {
	return &Throttle{log: log, reasons: map[string]*allowance{}}
}

// Warn logs msg with the field "reason", unless that reason has come too often of late. The next line that is logged for
// it counts those held back, in the field "suppressed". Reasons must come from a fixed set, never from a peer.
func (t *Throttle) Warn(reason, msg string, fields ...zap.Field) {
	held, ok := t.admit(reason)
	if !ok {
		return
	}
	fields = append(slices.Clip(fields), zap.String("reason", reason))
	if held > 0 {
		fields = append(fields, zap.Int("suppressed", held))
	}
	t.log.Warn(msg, fields...)
}

func (t *Throttle) admit(reason string) (held int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.reasons[reason]
	if a == nil {
		a = &allowance{limiter: rate.NewLimiter(rate.Every(throttleInterval), throttleBurst)}
		t.reasons[reason] = a
	}
	if !a.limiter.Allow() {
		a.held++
		return 0, false
	}
	held, a.held = a.held, 0
	return held, true
}
