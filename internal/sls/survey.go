package sls

import "strait/internal/value"

// Anchors returns the maps that occur more than once in v.
func Anchors(v any) []*value.Map {
	anchors, _ := survey(v)
	return anchors
}

// survey returns the anchors of v, and about how many bytes it takes when written out.
func survey(v any) (anchors []*value.Map, size int) {
	const node = 8
	sizes, repeated := map[*value.Map]int{}, map[*value.Map]bool{}
	var measure func(v any) int
	measure = func(v any) int {
		size := node
		switch v := v.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
		case []any:
			for _, item := range v {
				size += measure(item)
			}
		case *value.Map:
			if known, seen := sizes[v]; seen {
				if !repeated[v] {
					anchors, repeated[v] = append(anchors, v), true
				}
				return known
			}
			for key, item := range v.All() {
				size += measure(key) + measure(item)
			}
			sizes[v] = size
		}
		return size
	}
	size = measure(v)
	return anchors, size
}
