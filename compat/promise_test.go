package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"strait/internal/lab/promise"
)

// TestPromises has what is read from the source. Flags, keys and the API's routes are tested where they are defined.
func TestPromises(t *testing.T) {
	var lines, public []string
	for _, pkg := range load(t, packages.NeedName|packages.NeedFiles, "../...") {
		if notProduct.MatchString(pkg.PkgPath) {
			continue
		}
		if pkg.Name != "main" && !strings.Contains(pkg.PkgPath, "/internal/") {
			public = append(public, pkg.PkgPath)
		}
		for _, path := range pkg.GoFiles {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				lines = append(lines, onTheWire(node, answersOperators.MatchString(pkg.PkgPath))...)
			}
		}
	}
	for _, pkg := range load(t, packages.NeedTypes, public...) {
		lines = append(lines, exported(pkg.Types)...)
	}
	promise.Keep(t, lines)
}

var (
	// The console's JSON is only for its own pages.
	notProduct       = regexp.MustCompile(`^strait/(bench|e2e|examples|soak|internal/(lab|console))\b|test$`)
	answersOperators = regexp.MustCompile(`^strait/internal/(api|runner|ops|account|client)\b`)
	variableOrRoute  = regexp.MustCompile(`^STRAIT_[A-Z_]+$|^GET /(metrics|healthz|routes)$`)
)

func load(t *testing.T, mode packages.LoadMode, patterns ...string) []*packages.Package {
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Mode: mode}, patterns...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("cannot load %v: %v", patterns, err)
	}
	return loaded
}

// exported describes a package's exported names, with their types, fields and methods.
func exported(pkg *types.Package) (lines []string) {
	add := func(name string, object types.Object) {
		if object.Exported() {
			lines = append(lines, "go "+pkg.Name()+"."+name+object.Name()+" "+spell(object.Type()))
		}
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		add("", object)
		if _, isType := object.(*types.TypeName); !isType || !object.Exported() {
			continue
		}
		for _, receiver := range []types.Type{object.Type(), types.NewPointer(object.Type())} {
			for method := range types.NewMethodSet(receiver).Methods() {
				add(name+".", method.Obj())
			}
		}
		if fields, ok := object.Type().Underlying().(*types.Struct); ok {
			for field := range fields.Fields() {
				add(name+".", field)
			}
		}
	}
	return lines
}

// spell leaves out the names of parameters, which no caller depends on.
func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var vars []*types.Var
			for v := range tuple.Variables() {
				vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
			}
			return types.NewTuple(vars...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

// onTheWire describes a variable, an admin route, or a JSON object: a struct with tags or, in the API, a literal map.
// An object is known by its fields alone, so its type may be renamed or moved.
func onTheWire(node ast.Node, inAPI bool) []string {
	var fields []string
	switch node := node.(type) {
	case *ast.BasicLit:
		if variableOrRoute.MatchString(text(node)) {
			return []string{"name " + text(node)}
		}
	case *ast.StructType:
		for _, field := range node.Fields.List {
			if field.Tag != nil {
				name, _, _ := strings.Cut(reflect.StructTag(text(field.Tag)).Get("json"), ",")
				fields = append(fields, name)
			}
		}
	case *ast.CompositeLit:
		for _, element := range node.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok && inAPI && node.Type != nil && types.ExprString(node.Type) == "map[string]any" {
				fields = append(fields, text(pair.Key))
			}
		}
	case *ast.CallExpr:
		if inAPI && types.ExprString(node.Fun) == "value.MapOf" {
			for pair := range slices.Chunk(node.Args, 2) {
				fields = append(fields, text(pair[0]))
			}
		}
	}
	if fields = slices.DeleteFunc(fields, func(name string) bool { return name == "" || name == "-" }); len(fields) == 0 {
		return nil
	}
	return []string{promise.Set("json", fields)}
}

// text returns the value of a string literal, and nothing for any other expression.
func text(e ast.Expr) string {
	literal, ok := e.(*ast.BasicLit)
	if !ok {
		return ""
	}
	unquoted, _ := strconv.Unquote(literal.Value)
	return unquoted
}
