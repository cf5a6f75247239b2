package router

import (
	"strconv"
	"strings"

	"strait/internal/config"
	"strait/internal/textfile"
)

// parseRoutes parses a file into a struct whose [[route]] tables go to routes.
// A route of before whose text is still there is not parsed again, so to change
// one route in a large file costs little.
func parseRoutes(path string, raw []byte, into any, routes *[]Route, before []Route) (*config.File, error) {
	known := make(map[string]*Route, len(before))
	for i := range before {
		known[before[i].text] = &before[i]
	}
	text := string(textfile.Decode(raw))
	sections := cutSections(text)
	var changed strings.Builder
	for i, s := range sections {
		// The first table stays, since route = [...] above it is an error.
		if i > 1 && s.alone && known[s.text] != nil {
			sections[i].known = known[s.text]
			changed.WriteString(strings.Repeat("\n", s.lines))
		} else {
			changed.WriteString(s.text)
		}
	}
	file, err := config.Parse(path, []byte(changed.String()), into)
	if err != nil {
		return nil, err
	}
	*routes = merge(sections, *routes, file)
	file.Unabridge(text)
	for i := range *routes {
		r := &(*routes)[i]
		r.file, r.item, r.Cert, r.Key = file, i+1, file.Path(r.Cert), file.Path(r.Key)
	}
	return file, nil
}

// A section is the lines from one [[route]] to the next, or those above the first.
type section struct {
	text  string
	lines int
	alone bool   // it is one route, with no other table
	known *Route // what it was parsed to before
}

func cutSections(text string) []section {
	if strings.Contains(text, `"""`) || strings.Contains(text, "'''") {
		return []section{{text: text, lines: len(text)}} // a header may be part of a string
	}
	sections := make([]section, 1, 1+strings.Count(text, "[[route]]"))
	start, end := 0, 0
	for line := range strings.Lines(text) {
		if words := strings.TrimLeft(line, " \t"); strings.HasPrefix(words, "[[route]]") {
			sections, start = append(sections, section{alone: true}), end
		} else if strings.HasPrefix(words, "[") {
			sections[len(sections)-1].alone = false
		}
		end += len(line)
		last := &sections[len(sections)-1]
		last.text, last.lines = text[start:end], last.lines+1
	}
	return sections
}

// merge returns the known routes and those parsed from file, in the order written.
func merge(sections []section, parsed []Route, file *config.File) []Route {
	all := make([]Route, 0, max(len(sections)-1, len(parsed)))
	next, lastLine := 0, 0
	for _, s := range sections {
		lastLine += s.lines
		if s.known != nil {
			all = append(all, *s.known)
		}
		for ; s.known == nil && next < len(parsed) && file.Line("route", strconv.Itoa(next)) <= lastLine; next++ {
			all = append(all, parsed[next])
		}
		if s.alone {
			all[len(all)-1].text = s.text
		}
	}
	return all
}
