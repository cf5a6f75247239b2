package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// times gives the first time after another, or the zero time if there is none.
type times = cron.Schedule

// sundayAsSeven finds the day 7, alone or at the end of a range, which the library lacks.
var sundayAsSeven = regexp.MustCompile(`^(?:([0-6])-)?7$`)

// parseCron reads the five fields of a crontab, or a name such as @daily.
func parseCron(text string, zone *time.Location) (times, error) {
	fields := strings.Fields(text)
	if len(fields) == 5 {
		days := strings.Split(fields[4], ",")
		for i, day := range days {
			if m := sundayAsSeven.FindStringSubmatch(day); m != nil && m[1] != "" {
				days[i] = m[1] + "-6,0"
			} else if m != nil {
				days[i] = "0"
			}
		}
		fields[4] = strings.Join(days, ",")
	}
	if strings.Contains(text, "=") {
		return nil, errors.New("give the time zone as timezone")
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", text, err)
	}
	spec, isSpec := parsed.(*cron.SpecSchedule)
	if !isSpec {
		return nil, errors.New("give an interval as seconds, minutes, hours or days")
	}
	if spec.Location = time.UTC; spec.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("%q is on no day of any year", text)
	}
	const everyHour = 1<<24 - 1
	if spec.Hour&everyHour == everyHour {
		spec.Location = zone
		return inZone{spec, zone}, nil
	}
	return byWallClock{spec, zone}, nil
}

// inZone is for times in every hour, which go on as they are when the clocks change.
type inZone struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

func (z inZone) Next(after time.Time) time.Time { return z.spec.Next(after.In(z.zone)) }

// byWallClock is for times of day. Each comes once on the days that the clocks change, though the library alone would
// skip it in spring and repeat it in autumn.
type byWallClock struct {
	spec *cron.SpecSchedule // in UTC
	zone *time.Location
}

func (w byWallClock) Next(after time.Time) time.Time {
	const largestChange = 2 * time.Hour
	var first time.Time
	start := sameClock(after.In(w.zone), time.UTC).Add(-largestChange)
	for clock := w.spec.Next(start); !clock.IsZero(); clock = w.spec.Next(clock) {
		next := fromClock(clock, w.zone)
		if next.After(after) && (first.IsZero() || next.Before(first)) {
			first = next
		}
		if next.After(after) && sameClock(next, time.UTC).Equal(clock) {
			break
		}
	}
	return first
}

func sameClock(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

// fromClock returns when a zone's clocks show a time, which is given in UTC. One that they skip comes after the change.
func fromClock(clock time.Time, zone *time.Location) time.Time {
	t := sameClock(clock, zone)
	return t.Add(max(0, clock.Sub(sameClock(t, time.UTC))))
}

type once time.Time

func (o once) Next(after time.Time) time.Time {
	if time.Time(o).After(after) {
		return time.Time(o)
	}
	return time.Time{}
}

var (
	clockLayouts = []string{"15:04", "15:04:05", "3:04PM", "3:04:05PM", "3PM"}
	whenForm     = regexp.MustCompile(`^(?:(\d{4}-\d\d-\d\d)(?:$|[T ]\s*)|([A-Z]+),?\s+)?(.*)$`)
)

// parseWhen reads a time of day, alone or after a weekday or a date.
func parseWhen(text string, zone *time.Location) (times, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return once(t), nil
	}
	fault := fmt.Errorf(`%q is not a time such as "17:00", "Monday 5:00pm" or "2030-01-31 17:00"`, text)
	m := whenForm.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil {
		return nil, fault
	}
	date, weekday, clockText := m[1], m[2], strings.ReplaceAll(m[3], " ", "")
	if date != "" && clockText == "" {
		clockText = "00:00"
	}
	clock, isClock := parseClock(clockText)
	days := weekdays(weekday)
	if !isClock || days == 0 {
		return nil, fault
	}
	if date == "" {
		const all = ^uint64(0)
		return byWallClock{&cron.SpecSchedule{
			Second: 1 << clock.Second(), Minute: 1 << clock.Minute(), Hour: 1 << clock.Hour(), Dom: all, Month: all, Dow: days, Location: time.UTC,
		}, zone}, nil
	}
	day, err := time.Parse(time.DateTime, date+clock.Format(" "+time.TimeOnly))
	if err != nil {
		return nil, fault
	}
	return once(fromClock(day, zone)), nil
}

func parseClock(text string) (time.Time, bool) {
	for _, layout := range clockLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// weekdays returns a bit for the day with a name in capitals, or for every day if it is empty.
func weekdays(name string) (bits uint64) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if full := strings.ToUpper(day.String()); name == "" || name == full || name == full[:3] {
			bits |= 1 << day
		}
	}
	return bits
}
