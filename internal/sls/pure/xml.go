package pure

import (
	"strings"

	"strait/internal/jinja/py"
)

var xmlEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;")

// xmlText writes the last key of a dict as the root element. Within a dict, scalars become attributes, and the rest
// become elements; a list repeats its element.
func xmlText(t *py.Thread, a py.Args) any {
	pairs := t.Items(a.Dict(0).Pairs())
	if len(pairs) == 0 {
		a.Refuse(0, "a dict with a key")
	}
	root := t.Unpack(pairs[len(pairs)-1], 2)
	if isSequence(root[1]) {
		py.Raise("xml: the root element cannot be a list")
	}
	b := t.NewBuilder()
	b.Add("<?xml version=\"1.0\" ?>\n")
	xmlElement(t, b, Data(root[0]), root[1], "")
	return py.Markup(b.String())
}

func xmlElement(t *py.Thread, b *py.Builder, tag string, v any, indent string) {
	t.Enter()
	defer t.Leave()
	switch v := v.(type) {
	case *py.List:
		for _, item := range v.Items {
			xmlElement(t, b, tag, item, indent)
		}
	case *py.Dict:
		b.Add(indent + "<" + tag)
		children := t.NewBuilder()
		for name, item := range v.All(t) {
			switch item.(type) {
			case *py.Dict, *py.List:
				xmlElement(t, children, Data(name), item, indent+" ")
			default:
				b.Add(" " + Data(name) + `="` + xmlEscapes.Replace(t.Str(item)) + `"`)
			}
		}
		if children.Len() == 0 {
			b.Add("/>\n")
		} else {
			b.Add(">\n" + children.String() + indent + "</" + tag + ">\n")
		}
	default:
		if text := xmlEscapes.Replace(t.Str(v)); text == "" {
			b.Add(indent + "<" + tag + "/>\n")
		} else {
			b.Add(indent + "<" + tag + ">" + text + "</" + tag + ">\n")
		}
	}
}
