package py

import (
	"math"
	"math/big"
	"math/bits"
	"slices"

	"strait/internal/notimplemented"
)

// Unary applies - or +.
func (t *Thread) Unary(op string, v any) any {
	if !IsNumber(Defined(v)) {
		Raise("bad operand type for unary %s: '%s'", op, TypeName(v))
	}
	f, isFloat := v.(float64)
	switch {
	case !isFloat:
		return t.Binary(op, int64(0), v)
	case op == "-":
		return -f
	}
	return f
}

// Binary applies one of + - * / // % **.
func (t *Thread) Binary(op string, a, b any) any {
	if IsNumber(a) && IsNumber(b) {
		return t.arithmetic(op, a, b)
	}
	if _, ok := AsString(a); ok && op == "%" {
		return t.percent(a, b)
	}
	Defined(a)
	Defined(b)
	var result any
	switch op {
	case "+":
		result = t.add(a, b)
	case "*":
		if IsNumber(a) {
			result = t.repeat(b, a)
		} else {
			result = t.repeat(a, b)
		}
	case "-":
		result = t.subtractSets(a, b)
	}
	if result == nil {
		Raise("unsupported operand types for %s: '%s' and '%s'", op, TypeName(a), TypeName(b))
	}
	return result
}

// add joins two sequences of one kind, or returns nil.
func (t *Thread) add(a, b any) any {
	x, aIsText := AsString(a)
	y, bIsText := AsString(b)
	if aIsText && bIsText {
		if IsMarkup(a) || IsMarkup(b) {
			return Markup(t.Concat(string(t.Escape(a)), string(t.Escape(b))))
		}
		return t.Concat(x, y)
	}
	if x, ok := a.(Bytes); ok {
		if y, ok := b.(Bytes); ok {
			return Bytes(t.Concat(string(x), string(y)))
		}
	}
	if xs, ys, ok := sameSequences(a, b); ok {
		if l, ok := a.(*List); ok && len(xs) >= minShared {
			return l.plus(t, ys)
		}
		t.AllocItems(len(xs) + len(ys))
		return like(a, slices.Concat(xs, ys))
	}
	return nil
}

// repeat returns a sequence so many times over, or nil.
func (t *Thread) repeat(v, times any) any {
	count, ok := AsInt(times)
	if !ok {
		return nil
	}
	n := int(min(max(count, 0), math.MaxInt32))
	if s, ok := text(v); ok {
		return retext(v, t.Repeat(s, n))
	}
	if items, ok := sequence(v); ok {
		t.Alloc(headerSize)
		t.AllocEach(n, len(items)*itemSize)
		return like(v, slices.Repeat(items, n))
	}
	return nil
}

// sameSequences returns the items of two lists or of two tuples.
func sameSequences(a, b any) (xs, ys []any, ok bool) {
	xs, aOK := sequence(a)
	ys, bOK := sequence(b)
	return xs, ys, aOK && bOK && TypeName(a) == TypeName(b)
}

// like returns items as a list or a tuple, whichever model is.
func like(model any, items []any) any {
	if _, ok := model.(*List); ok {
		return &List{Items: items}
	}
	return Tuple(items)
}

func (t *Thread) arithmetic(op string, a, b any) any {
	if (op == "/" || op == "//" || op == "%") && !t.Truth(b) {
		Raise("division by zero")
	}
	if x, ok := AsInt(a); ok {
		if y, ok := AsInt(b); ok && max(x, y) <= math.MaxInt32 && min(x, y) >= -math.MaxInt32 && op != "**" {
			return smallArithmetic(op, x, y)
		}
	}
	x, aIsInt := asBig(a)
	y, bIsInt := asBig(b)
	if aIsInt && bIsInt && (op != "**" || y.Sign() >= 0) {
		return t.bigArithmetic(op, x, y)
	}
	return t.floatArithmetic(op, asFloat(a), asFloat(b))
}

// smallArithmetic is for operands that are too small to overflow.
func smallArithmetic(op string, x, y int64) any {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return float64(x) / float64(y)
	}
	quotient, rest := x/y, x%y
	if rest != 0 && (rest < 0) != (y < 0) {
		quotient, rest = quotient-1, rest+y
	}
	if op == "//" {
		return quotient
	}
	return rest
}

func words(n *big.Int) int { return 1 + n.BitLen()/64 }

func (t *Thread) bigArithmetic(op string, x, y *big.Int) any {
	t.Step(4 + words(x)*words(y)/16)
	z := new(big.Int)
	switch op {
	case "+":
		z.Add(x, y)
	case "-":
		z.Sub(x, y)
	case "*":
		z.Mul(x, y)
	case "/":
		t.Step(words(x) * words(y))
		f, _ := new(big.Rat).SetFrac(x, y).Float64()
		if x.Sign() == 0 {
			return math.Copysign(0, float64(y.Sign()))
		}
		return checkOverflow(f)
	case "**":
		t.Step(words(y))
		if x.BitLen() > 1 { // -1, 0 and 1 do not grow
			if y.BitLen() > bits.Len(maxIntBits) || int64(x.BitLen()-1)*y.Int64() > maxIntBits {
				raiseHugeInt()
			}
			size := x.BitLen() * int(y.Int64()) / 64
			t.Step(size * size / 16)
		}
		z.Exp(x, y, nil)
	default:
		rest := new(big.Int)
		if z.QuoRem(x, y, rest); rest.Sign() != 0 && rest.Sign() != y.Sign() {
			z.Sub(z, big.NewInt(1))
			rest.Add(rest, y)
		}
		if op == "%" {
			z = rest
		}
	}
	return t.bigResult(z)
}

func (t *Thread) bigResult(z *big.Int) any {
	if z.BitLen() > maxIntBits {
		raiseHugeInt()
	}
	if !z.IsInt64() {
		t.Alloc(headerSize + z.BitLen()/8)
	}
	return Int(z)
}

func raiseHugeInt() { Raise("%w: an integer has more than %d bits", ErrLimit, maxIntBits) }

func (t *Thread) floatArithmetic(op string, x, y float64) float64 {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return t.pow(x, y)
	}
	_, bitsOfQuotient := math.Frexp(x / y)
	if !isFinite(x / y) {
		bitsOfQuotient = 2048
	}
	t.Step(max(bitsOfQuotient, 0) / 4) // math.Mod finds them one by one
	rest := math.Mod(x, y)
	quotient := (x - rest) / y
	if rest == 0 {
		rest = math.Copysign(0, y)
	} else if (rest < 0) != (y < 0) {
		quotient, rest = quotient-1, rest+y
	}
	switch floor := math.Floor(quotient); {
	case op == "%":
		return rest
	case quotient == 0:
		return math.Copysign(0, x/y)
	case quotient-floor > 0.5:
		return floor + 1
	default:
		return floor
	}
}

// pow returns the float nearest to x**y. Python's C library all but always does; math.Pow is often a digit off.
func (t *Thread) pow(x, y float64) float64 {
	rough := math.Pow(x, y)
	switch {
	case !isFinite(x) || !isFinite(y):
		return rough
	case x == 0 && y < 0:
		Raise("zero cannot be raised to a negative power")
	case x < 0 && y != math.Trunc(y):
		Check(notimplemented.Errorf("complex numbers are not implemented"))
	case checkOverflow(rough) == 0 || math.Abs(x) == 1:
		return rough
	}
	t.Step(1000)
	// x**y is x**whole, times the square root, the fourth root and so on of x for the bits of y's fraction.
	const precision = 192
	number := func(f float64) *big.Float { return new(big.Float).SetPrec(precision).SetFloat64(f) }
	result := number(1)
	whole, fraction := math.Modf(math.Abs(y))
	for square := number(math.Abs(x)); whole > 0; whole = math.Floor(whole / 2) {
		if math.Mod(whole, 2) == 1 {
			result.Mul(result, square)
		}
		square.Mul(square, square)
	}
	for root, bit := number(math.Abs(x)), 0; fraction > 0 && bit < precision/2; bit++ {
		t.Step(100)
		root.Sqrt(root)
		if fraction *= 2; fraction >= 1 {
			result.Mul(result, root)
			fraction--
		}
	}
	if y < 0 {
		result.Quo(number(1), result)
	}
	f, _ := result.Float64()
	return math.Copysign(checkOverflow(f), rough)
}
