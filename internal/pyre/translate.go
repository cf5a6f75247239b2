package pyre

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxNesting = 100
	// Where case is ignored, both engines visit each character of a range, up to the last that has a case.
	lastCased = 0x1e943
	maxFolded = 32 * lastCased
)

var (
	repeatSyntax = regexp.MustCompile(`^\{(\d+|\d*,\d*)\}`)
	zeroPadding  = regexp.MustCompile(`\b0+(\d)`)
	flagsSyntax  = regexp.MustCompile(`^\?([aimsux]*)(?:-([imsx]+))?([:)])`)
	nameSyntax   = regexp.MustCompile(`^\?(?:P<([\pL_][\pL\pN_]*)>|P=([\pL\pN_]+)\)|\(([\pL\pN_]+)\))`)
	numberSyntax = regexp.MustCompile(`^(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{3}|0[0-7]?)`)

	flagLetters = map[rune]Flags{'i': IgnoreCase, 'm': Multiline, 's': DotAll, 'x': Verbose, 'a': ASCII}
	asciiSets   = map[rune]string{
		'd': `0-9`, 'D': "\\x00-/:-\U0010ffff",
		's': `\t-\r `, 'S': "\\x00-\\x08\\x0e-\\x1f!-\U0010ffff",
		'w': `0-9A-Z_a-z`, 'W': "\\x00-/:-@\\[-\\^`{-\U0010ffff",
	}
)

// A translator rewrites a Python pattern in the syntax that Go's regexp and regexp2 share. What only regexp2 can do
// comes out in a form that Go's regexp refuses.
type translator struct {
	rest  string // what is left to read
	out   []byte
	flags Flags
	names []string // of the groups so far, which come out numbered, since regexp2 counts named ones last
	open  []openGroup
	atom  int // where in out the last thing that can be repeated starts, or -1

	last   rune // of the literals
	folded int  // characters in the ranges whose case is ignored
}

type openGroup struct {
	start int
	flags Flags // to go back to
}

func (t *translator) expression() string {
	var letters []rune
	for _, letter := range "ims" {
		if t.flags&flagLetters[letter] != 0 {
			letters = append(letters, letter)
		}
	}
	return "(?" + string(letters) + ":" + string(t.out) + ")"
}

func (t *translator) run() error {
	t.atom = -1
	for t.rest != "" {
		if err := t.item(); err != nil {
			return err
		}
	}
	if len(t.open) > 0 {
		return errors.New("missing )")
	}
	if t.folded > maxFolded {
		return errors.New("it ignores case in too many wide ranges")
	}
	return nil
}

func (t *translator) item() error {
	if t.rest[0] == '{' {
		if count := repeatSyntax.FindString(t.rest); count != "" {
			t.rest = t.rest[len(count):]
			// Go's engine takes a count as plain text if it lacks its minimum, or pads a number with zeros.
			return t.repeat(zeroPadding.ReplaceAllString(strings.Replace(count, "{,", "{0,", 1), "$1"))
		}
	}
	r, start := t.next(), len(t.out)
	switch {
	case t.flags&Verbose != 0 && strings.ContainsRune(" \t\n\r\v\f", r):
	case t.flags&Verbose != 0 && r == '#':
		_, t.rest, _ = strings.Cut(t.rest, "\n")
	case r == '*' || r == '+' || r == '?':
		return t.repeat(string(r))
	case r == '(':
		return t.group()
	case r == ')':
		if len(t.open) == 0 {
			return errors.New("unbalanced )")
		}
		g := t.open[len(t.open)-1]
		t.open, t.flags, t.atom = t.open[:len(t.open)-1], g.flags, g.start
		t.write(")")
	case r == '|' || r == '^' || r == '$':
		t.atom = -1
		t.write(string(r))
	case r == '[':
		t.atom = start
		return t.class()
	case r == '\\':
		t.atom = start
		return t.escape(false)
	case r == '.':
		t.atom = start
		t.write(".")
	default:
		t.atom = start
		t.literal(r)
	}
	return nil
}

func (t *translator) repeat(count string) error {
	if t.atom < 0 {
		return fmt.Errorf("nothing for %s to repeat", count)
	}
	t.write(count)
	if t.take("?") {
		t.write("?")
	} else if t.take("+") { // possessive
		t.out = slices.Insert(t.out, t.atom, []byte("(?>")...)
		t.write(")")
	}
	t.atom = -1
	return nil
}

// group reads what follows an opening parenthesis.
func (t *translator) group() error {
	if len(t.open) == maxNesting {
		return fmt.Errorf("groups nest deeper than %d", maxNesting)
	}
	if t.take("?#") {
		var closed bool
		if _, t.rest, closed = strings.Cut(t.rest, ")"); !closed {
			return errors.New("missing ) after a comment")
		}
		return nil
	}
	if !strings.HasPrefix(t.rest, "?") {
		t.names = append(t.names, "")
		t.begin("(")
		return nil
	}
	for _, kind := range []string{"?:", "?=", "?!", "?<=", "?<!", "?>"} {
		if t.take(kind) {
			t.begin("(" + kind)
			return nil
		}
	}
	if m := nameSyntax.FindStringSubmatch(t.rest); m != nil {
		t.rest = t.rest[len(m[0]):]
		return t.named(m[1], m[2], m[3])
	}
	if m := flagsSyntax.FindStringSubmatch(t.rest); m != nil && m[1]+m[2] != "" {
		t.rest = t.rest[len(m[0]):]
		return t.setFlags(m[1], m[2], m[3] == ":")
	}
	return fmt.Errorf("unknown extension (%.3s", t.rest)
}

// named handles whichever is given: a group's definition, a reference to it, or a condition on it.
func (t *translator) named(definition, reference, condition string) error {
	if definition != "" {
		if slices.Contains(t.names, definition) {
			return fmt.Errorf("two groups are named %s", definition)
		}
		t.names = append(t.names, definition)
		t.begin("(")
		return nil
	}
	n, err := strconv.Atoi(condition)
	if err != nil {
		n = slices.Index(t.names, reference+condition) + 1
	}
	switch {
	case n < 1 || n > len(t.names):
		return fmt.Errorf("unknown group %s", reference+condition)
	case condition != "":
		t.begin(fmt.Sprintf("(?(%d)", n))
	default:
		t.atom = len(t.out)
		t.write(fmt.Sprintf(`\k<%d>`, n))
	}
	return nil
}

func (t *translator) setFlags(on, off string, scoped bool) error {
	if scoped {
		own := strings.NewReplacer("a", "", "u", "", "x", "") // which the translator applies itself
		t.begin("(?" + strings.TrimSuffix(own.Replace(on+"-"+off), "-") + ":")
	} else if len(t.out) > 0 || off != "" {
		return errors.New("flags must come at the start")
	}
	for _, letter := range on {
		t.flags |= flagLetters[letter]
	}
	for _, letter := range off {
		t.flags &^= flagLetters[letter]
	}
	return nil
}

func (t *translator) begin(opening string) {
	t.open = append(t.open, openGroup{len(t.out), t.flags})
	t.atom = -1
	t.write(opening)
}

// class reads what follows an opening bracket.
func (t *translator) class() error {
	t.write("[")
	if t.take("^") {
		t.write("^")
	}
	for first := true; first || !t.take("]"); first = false {
		if err := t.member(); err != nil {
			return err
		}
		if !strings.HasPrefix(t.rest, "-]") && t.take("-") {
			t.write("-")
			from := t.last
			if err := t.member(); err != nil {
				return err
			}
			t.fold(from, t.last)
		}
	}
	t.write("]")
	return nil
}

func (t *translator) fold(from, to rune) {
	if t.flags&IgnoreCase != 0 {
		t.folded += int(max(0, min(to, lastCased)-from))
	}
}

func (t *translator) member() error {
	switch {
	case t.rest == "":
		return errors.New("missing ]")
	case t.take(`\`):
		return t.escape(true)
	}
	t.literal(t.next())
	return nil
}

// escape reads what follows a backslash.
func (t *translator) escape(inClass bool) error {
	if t.rest == "" {
		return errors.New("it ends in a backslash")
	}
	if number := numberSyntax.FindString(t.rest); number != "" {
		t.rest = t.rest[len(number):]
		return t.numbered(number)
	}
	switch r := t.next(); {
	case t.flags&ASCII != 0 && asciiSets[r] != "":
		t.asciiSet(r, inClass)
	case strings.ContainsRune("dDsSwWafnrtv", r):
		t.last = 0 // or near enough, where it starts a range
		t.write(`\` + string(r))
	case r == 'b' && inClass:
		t.literal('\b')
	case strings.ContainsRune("AbBZ", r) && !inClass:
		t.atom = -1
		t.write(`\` + strings.Replace(string(r), "Z", "z", 1))
	case '1' <= r && r <= '9' && !inClass:
		n := int(r - '0')
		if t.rest != "" && '0' <= t.rest[0] && t.rest[0] <= '9' {
			n = 10*n + int(t.next()-'0')
		}
		if n > len(t.names) {
			return fmt.Errorf("unknown group %d", n)
		}
		t.write(fmt.Sprintf(`\k<%d>`, n))
	case isAlphanumeric(r):
		return fmt.Errorf(`unknown escape \%c`, r)
	default:
		t.literal(r)
	}
	return nil
}

func (t *translator) asciiSet(letter rune, inClass bool) {
	if letter < 'a' { // all but a few characters
		t.fold(0, utf8.MaxRune)
	}
	if inClass {
		t.write(asciiSets[letter])
	} else {
		t.write("[" + asciiSets[letter] + "]")
	}
}

// numbered writes the character that a hexadecimal or octal escape stands for.
func (t *translator) numbered(escape string) error {
	digits, base := escape, 8
	if escape[0] > '7' {
		digits, base = escape[1:], 16
	}
	n, err := strconv.ParseInt(digits, base, 32)
	if err != nil || !utf8.ValidRune(rune(n)) {
		return fmt.Errorf(`\%s is not a character`, escape)
	}
	t.literal(rune(n))
	return nil
}

func (t *translator) literal(r rune) {
	if t.last = r; r < utf8.RuneSelf && !isAlphanumeric(r) {
		t.out = fmt.Appendf(t.out, `\x%02x`, r)
	} else {
		t.out = utf8.AppendRune(t.out, r)
	}
}

func (t *translator) write(s string) { t.out = append(t.out, s...) }

func (t *translator) next() rune {
	r, size := utf8.DecodeRuneInString(t.rest)
	t.rest = t.rest[size:]
	return r
}

func (t *translator) take(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

func isAlphanumeric(r rune) bool {
	return '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z'
}
