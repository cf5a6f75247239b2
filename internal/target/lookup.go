package target

import (
	"strconv"
	"strings"

	"strait/internal/value"
)

// Lookup follows a path such as "ip4_interfaces:eth0:0" into data, as grains.get and pillar.get do. A step into a list
// is a key of the first map in it that has one, or else an index. A step into a map also finds the number, boolean or
// null that it spells. An empty delimiter is ":".
func Lookup(data any, path, delimiter string) (found any, ok bool) {
	if delimiter == "" {
		delimiter = ":"
	}
	for step := range strings.SplitSeq(path, delimiter) {
		switch v := data.(type) {
		case *value.Map:
			if data, ok = v.Lookup(step); !ok {
				data, ok = v.Lookup(spelled(step))
			}
		case []any:
			data, ok = inList(v, step)
		default:
			ok = false
		}
		if !ok {
			return nil, false
		}
	}
	return data, true
}

func inList(list []any, step string) (any, bool) {
	var key any = step
	index, err := strconv.ParseInt(strings.TrimSpace(step), 10, 64)
	if err == nil {
		key = index
	}
	for _, item := range list {
		if m, ok := item.(*value.Map); ok && m.Has(key) {
			return m.Get(key), true
		}
	}
	if index < 0 {
		index += int64(len(list))
	}
	if err != nil || index < 0 || index >= int64(len(list)) {
		return nil, false
	}
	return list[index], true
}

// spelled returns the key that step would be in a YAML file.
func spelled(step string) any {
	word := strings.Trim(step, " ")
	switch word {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON":
		return true
	case "false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
		return false
	case "null", "Null", "NULL", "None", "~":
		return nil
	case "":
		return step
	}
	if quote := word[0]; len(word) > 1 && (quote == '"' || quote == '\'') && word[len(word)-1] == quote {
		return word[1 : len(word)-1]
	}
	if strings.Trim(word, "+-.0123456789") != "" {
		return word
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(word, 64); err == nil {
		return f
	}
	return word
}
