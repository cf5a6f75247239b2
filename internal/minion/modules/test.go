package modules

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/big"
	mathrand "math/rand/v2"
	"runtime"
	"strings"
	"time"

	"strait/internal/value"
)

var testModule = map[string]function{
	"test.ping":      {"", func(*call) (any, error) { return true, nil }},
	"test.true":      {"", func(*call) (any, error) { return true, nil }},
	"test.false":     {"", func(*call) (any, error) { return false, nil }},
	"test.echo":      {"text", func(c *call) (any, error) { return c.named["text"], nil }},
	"test.outputter": {"data", func(c *call) (any, error) { return c.named["data"], nil }},
	"test.attr_call": {"", func(c *call) (any, error) { return c.host.Grains(), nil }},
	"test.version":   {"", func(c *call) (any, error) { return c.host.Grains().Get("saltversion"), nil }},

	"test.versions_information": {"", func(c *call) (any, error) { return versions(c), nil }},
	"test.versions_report":      {"", versionsReport},
	"test.versions":             {"", versionsReport},

	"test.kwarg":     {"**", func(c *call) (any, error) { return c.allKeywords(), nil }},
	"test.arg":       {"*args **", func(c *call) (any, error) { return value.MapOf("args", c.rest, "kwargs", c.allKeywords()), nil }},
	"test.arg_clean": {"*args **", func(c *call) (any, error) { return value.MapOf("args", c.rest, "kwargs", c.keywords), nil }},
	"test.arg_repr":  {"*args **", argRepr},
	"test.arg_type":  {"*args **", argType},

	"test.sleep":       {"length", sleep},
	"test.rand_sleep":  {"max?", randSleep},
	"test.fib":         {"num", fib},
	"test.collatz":     {"start", collatz},
	"test.random_hash": {"size? hash_type?", randomHash},
	"test.rand_str":    {"size? hash_type?", randomHash},
	"test.retcode":     {"code?", retcode},
	"test.cross_test":  {"func args?", crossTest},
	"test.try":         {"module return_try_exception? **", try},

	"test.exception": {"message?", func(c *call) (any, error) {
		return nil, exception("Exception: " + c.text("message", "Test Exception"))
	}},
	"test.assertion": {"assertion", func(c *call) (any, error) {
		if !c.flag("assertion", false) {
			return nil, exception("AssertionError")
		}
		return nil, nil
	}},
}

// allKeywords adds the fields of the publish, which Salt passes to whatever takes any keyword.
func (c *call) allKeywords() *value.Map {
	all := c.keywords.Copy()
	for k, v := range c.job.All() {
		all.Set("__pub_"+value.Str(k), v)
	}
	return all
}

func argRepr(c *call) (any, error) {
	list := value.Repr(c.rest)
	items := list[1 : len(list)-1]
	if len(c.rest) == 1 {
		items += ","
	}
	return value.MapOf("args", "("+items+")", "kwargs", value.Repr(c.allKeywords())), nil
}

func argType(c *call) (any, error) {
	class := func(v any) string { return "<class '" + typeName(v) + "'>" }
	args, keywords := []any{}, &value.Map{}
	for _, v := range c.rest {
		args = append(args, class(v))
	}
	for k, v := range c.allKeywords().All() {
		keywords.Set(k, class(v))
	}
	return value.MapOf("args", args, "kwargs", keywords), nil
}

func typeName(v any) string {
	switch v.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case float64:
		return "float"
	case string:
		return "str"
	case []byte:
		return "bytes"
	case []any:
		return "list"
	case *value.Map:
		return "dict"
	}
	return "int"
}

func versions(c *call) *value.Map {
	grains := c.host.Grains()
	return value.MapOf(
		"Salt Version", value.MapOf("Salt", grains.Get("saltversion")),
		"Dependency Versions", value.MapOf("Go", runtime.Version()),
		"System Versions", value.MapOf("machine", grains.Get("cpuarch"), "release", grains.Get("kernelrelease"), "system", grains.Get("kernel")),
	)
}

func versionsReport(c *call) (any, error) {
	var lines []string
	for title, section := range versions(c).All() {
		lines = append(lines, value.Str(title)+":")
		for name, version := range section.(*value.Map).All() {
			lines = append(lines, fmt.Sprintf("%14s: %s", name, value.Str(version)))
		}
		lines = append(lines, "")
	}
	return strings.Join(lines, "\n"), nil
}

func sleep(c *call) (any, error) {
	seconds, err := c.number("length", 0)
	if err != nil {
		return nil, err
	}
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
		return true, nil
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

func randSleep(c *call) (any, error) {
	most, err := c.number("max", 60)
	if err != nil {
		return nil, err
	}
	c.named["length"] = mathrand.Int64N(int64(most) + 1)
	return sleep(c)
}

func fib(c *call) (any, error) {
	n, err := c.number("num", 0)
	if err != nil {
		return nil, err
	}
	began, a, b := time.Now(), big.NewInt(0), big.NewInt(1)
	for i := 0; i < int(n) && c.ctx.Err() == nil; i++ {
		a, b = b, a.Add(a, b)
	}
	if a.IsInt64() {
		return []any{a.Int64(), time.Since(began).Seconds()}, c.ctx.Err()
	}
	return []any{a, time.Since(began).Seconds()}, c.ctx.Err()
}

// collatz gives floats from the first halving on, as Python's division does.
func collatz(c *call) (any, error) {
	start, err := c.number("start", 0)
	if err != nil || start < 1 {
		return nil, badArguments("start must be a number from 1 to a billion")
	}
	began, steps, halved := time.Now(), []any{}, false
	for n := int64(start); n != 1; {
		if halved {
			steps = append(steps, float64(n))
		} else {
			steps = append(steps, n)
		}
		if n%2 == 0 {
			n, halved = n/2, true
		} else {
			n = 3*n + 1
		}
	}
	return []any{steps, time.Since(began).Seconds()}, nil
}

func randomHash(c *call) (any, error) {
	if kind := c.text("hash_type", "sha256"); kind != "sha256" {
		return nil, c.refuse("hash_type")
	}
	sum := sha256.Sum256([]byte(rand.Text()))
	return hex.EncodeToString(sum[:]), nil
}

func retcode(c *call) (any, error) {
	code, ok := c.get("code", int64(42)).(int64)
	if !ok {
		return nil, badArguments("code must be an integer")
	}
	c.retcode = int(code)
	return true, nil
}

func crossTest(c *call) (any, error) {
	args, _ := c.named["args"].([]any)
	result := Run(c.ctx, c.host, c.text("func", ""), args, nil)
	c.retcode = result.Retcode
	return result.Return, nil
}

func try(c *call) (any, error) {
	c.keywords.Set("__kwarg__", true)
	result := Run(c.ctx, c.host, c.text("module", ""), []any{c.keywords}, nil)
	if result.Err != nil && !c.flag("return_try_exception", false) {
		return nil, nil
	}
	return result.Return, nil
}
