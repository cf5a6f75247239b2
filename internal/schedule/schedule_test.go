package schedule

import (
	"strings"
	"testing"
	"time"

	"strait/internal/yaml"
)

func parse(text string) (*Job, error) {
	fields, err := yaml.Load([]byte("{function: f, " + text + "}"))
	if err != nil {
		return nil, err
	}
	return Parse("job", fields)
}

func mustParse(t *testing.T, text string) *Job {
	t.Helper()
	job, err := parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return job
}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	when, err := time.Parse("2006-01-02T15:04", text)
	if err != nil && text != "never" {
		t.Fatal(err)
	}
	return when
}

func TestTimes(t *testing.T) {
	const utc, berlin, york = ", timezone: UTC", ", timezone: Europe/Berlin", ", timezone: America/New_York"
	for text, times := range map[string]string{ // in UTC: now, and then each due time. 2030-01-01 is a Tuesday.
		`hours: 1, minutes: 30`:                          "2030-01-01T00:00 2030-01-01T00:00 2030-01-01T01:30",
		`days: 1, run_on_start: false`:                   "2030-01-01T00:00 2030-01-02T00:00 2030-01-03T00:00",
		`cron: '0 3 * * *'` + berlin:                     "2030-01-01T00:00 2030-01-01T02:00 2030-01-02T02:00",
		`cron: '0 0 * * 7'` + utc:                        "2030-01-01T00:00 2030-01-06T00:00 2030-01-13T00:00",
		`cron: '0 0 * * 6-7'` + utc:                      "2030-01-01T00:00 2030-01-05T00:00 2030-01-06T00:00 2030-01-12T00:00",
		`cron: '0 0 2 * fri'` + utc:                      "2030-01-01T00:00 2030-01-02T00:00 2030-01-04T00:00",
		`cron: '@monthly', run_on_start: true` + utc:     "2030-01-09T00:00 2030-01-09T00:00 2030-02-01T00:00",
		`cron: '0 * * * *', timezone: Asia/Kolkata`:      "2030-01-01T00:00 2030-01-01T00:30 2030-01-01T01:30",
		`cron: '30 2 * * *'` + berlin:                    "2030-03-30T12:00 2030-03-31T01:30 2030-04-01T00:30", // the clocks skip it
		`cron: '30 2 * * *'` + york:                      "2030-03-09T12:00 2030-03-10T07:30 2030-03-11T06:30",
		`when: '02:30'` + berlin:                         "2030-10-26T12:00 2030-10-27T01:30 2030-10-28T01:30", // they repeat it
		`when: '01:30'` + york:                           "2030-11-02T12:00 2030-11-03T05:30 2030-11-04T06:30",
		`cron: '0 * * * *'` + berlin:                     "2030-10-26T23:30 2030-10-27T00:00 2030-10-27T01:00 2030-10-27T02:00",
		`when: ['Monday 5:00pm', 'wed 9 AM']` + utc:      "2030-01-01T00:00 2030-01-02T09:00 2030-01-07T17:00 2030-01-09T09:00",
		`when: ['2030-01-31 17:00', '2029-01-01']` + utc: "2030-01-01T00:00 2030-01-31T17:00 never",
		`once: '2030-01-31T17:00:00'` + berlin:           "2030-01-01T00:00 2030-01-31T16:00 never",
		`once: '2030-01-31T17:00:00+05:00'`:              "2030-01-01T00:00 2030-01-31T12:00 never",
	} {
		job, words := mustParse(t, text), strings.Fields(times)
		due := job.First(at(t, words[0]))
		for _, want := range words[1:] {
			if !due.Equal(at(t, want)) {
				t.Errorf("%s is due at %v, want %s", text, due.UTC(), want)
			}
			due = job.Next(due)
		}
	}
}

func TestMissedTimesShareOneRunOrNone(t *testing.T) {
	const nightly = `cron: '0 3 * * *', timezone: UTC`
	for _, c := range []struct {
		job, now    string
		run, missed bool
		next        string
	}{
		{nightly, "2030-01-01T03:00", true, false, "2030-01-02T03:00"},
		{nightly, "2030-01-01T03:59", true, false, "2030-01-02T03:00"},
		{nightly, "2030-01-01T04:01", false, true, "2030-01-02T03:00"},
		{nightly, "2030-01-05T03:30", true, true, "2030-01-06T03:00"},
		{nightly, "2030-01-05T12:00", false, true, "2030-01-06T03:00"},
		{nightly + ", catch_up: 12h", "2030-01-01T12:00", true, false, "2030-01-02T03:00"},
		{nightly + ", catch_up: 0", "2030-01-01T03:00", true, false, "2030-01-02T03:00"},
		{nightly + ", catch_up: 0", "2030-01-01T03:01", false, true, "2030-01-02T03:00"},
		{nightly + ", splay: {start: 7200, end: 7200}", "2030-01-01T05:00", true, false, "2030-01-02T03:00"},
		{"hours: 1", "2030-01-01T03:59", true, false, "2030-01-01T04:00"},
		{"hours: 1", "2030-01-09T12:10", true, true, "2030-01-09T13:00"},
	} {
		got := mustParse(t, c.job).Decide("acme", at(t, "2030-01-01T03:00"), at(t, c.now))
		if got.Run != c.run || got.Missed != c.missed || !got.Next.Equal(at(t, c.next)) {
			t.Errorf("%+v gives %+v", c, got)
		}
	}
}

func TestSplayCoversItsRangeAndIsTheSameOnEveryNode(t *testing.T) {
	job, seen := mustParse(t, "minutes: 1, splay: 5"), map[time.Duration]bool{}
	for due := at(t, "2030-01-01T00:00"); due.Hour() < 5; due = job.Next(due) {
		start := job.StartTime("acme", due)
		if seen[start.Sub(due)] = true; !start.Equal(mustParse(t, "minutes: 1, splay: 5").StartTime("acme", due.Local())) {
			t.Fatalf("the splay at %v differs", due)
		}
	}
	if len(seen) != 5 || !seen[time.Second] || !seen[5*time.Second] {
		t.Errorf("the delays are %v", seen)
	}
}

var faults = map[string]string{
	`splay: 1`:                               "needs one of",
	`seconds: 1, cron: '* * * * *'`:          "needs one of",
	`second: 1`:                              `unknown key "second"`,
	`seconds: -1`:                            "whole number",
	`days: 99999`:                            "ten years",
	`seconds: 1, maxrunning: 0`:              "at least 1",
	`seconds: 1, args: x`:                    "args must be a list",
	`seconds: 1, splay: {start: 9, end: 1}`:  "splay needs an end",
	`seconds: 1, catch_up: soon`:             "catch_up",
	`cron: '* * *'`:                          "5 fields",
	`cron: '0 0 30 2 *'`:                     "no day",
	`cron: 'TZ=UTC'`:                         "timezone",
	`cron: '@every 1s'`:                      "interval",
	`when: []`:                               "empty",
	`when: 'Someday 17:00'`:                  "is not a time",
	`when: '2030-02-30 17:00'`:               "is not a time",
	`when: '17:00', timezone: Mars/Olympus1`: "unknown time zone",
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range faults {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func FuzzTimesRise(f *testing.F) {
	for _, seed := range []string{"*/5 1-3 * * 7", "@daily", "Monday 5:00pm", "2030-01-31T17:00"} {
		f.Add(seed, int64(1_900_000_000))
	}
	zone, _ := time.LoadLocation("Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, text string, seconds int64) {
		after := time.Unix(seconds%4e9, 0)
		for _, parse := range []func(string, *time.Location) (times, error){parseCron, parseWhen} {
			if parsed, err := parse(text, zone); err == nil {
				if next := parsed.Next(after); !next.IsZero() && !next.After(after) {
					t.Errorf("%q after %v is %v", text, after, next)
				}
			}
		}
	})
}
