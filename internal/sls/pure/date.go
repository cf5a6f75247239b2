package pure

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"strait/internal/jinja/py"
)

var dateFilters = []*py.Func{
	py.NewFunc("strftime(date=None, format='%Y-%m-%d')", formatDate),
	py.NewFunc("date_format(date=None, format='%Y-%m-%d')", formatDate),
}

var dateLayouts = []string{"2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04:05", "2006-1-2T15:04:05", "2006/1/2", "2006/1/2 15:04:05", "20060102"}

// formatDate writes no zone for %z and %Z, since Salt's dates have none.
func formatDate(t *py.Thread, a py.Args) any {
	t.AllocEach(len(a.Str(1)), 16)
	format := strings.NewReplacer("%%", "%%", "%z", "", "%Z", "").Replace(a.Str(1))
	return strftime.Format(format, toDate(t, a.At(0)))
}

// toDate reads None as now, and a number as seconds since 1970, both in the master's time zone.
func toDate(t *py.Thread, v any) time.Time {
	text, isText := py.AsString(v)
	if v == nil {
		t.Unrepeatable = true
		return time.Now()
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, text); err == nil {
			return date
		}
	}
	// Salt takes a shorter string of digits for a year or a time of day.
	_, err := strconv.ParseUint(text, 10, 64)
	seconds, ok := t.ToFloat(py.Defined(v))
	if !ok || isText && (err != nil || len(text) < 9) || !(math.Abs(seconds) < 2.5e11) {
		py.Check(py.Unsupported("the date %.100s is not supported by strftime: give None, seconds since 1970, or a form such as 2030-12-31 23:59:00", t.Repr(v)))
	}
	return time.UnixMicro(int64(math.RoundToEven(seconds * 1e6)))
}
