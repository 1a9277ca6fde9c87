package project

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite api.txt from the code")

func TestPublicAPIIsAsListed(t *testing.T) {
	exports := map[string]string{}
	for _, p := range packages(t) {
		exports[p.ImportPath] = p.Export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var actual []string
	for _, p := range packages(t) {
		name, public := p.publicName()
		if !public {
			continue
		}
		pkg, err := compiled.Import(p.ImportPath)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range describePackage(pkg) {
			actual = append(actual, name+": "+line)
		}
	}
	slices.Sort(actual)

	path := filepath.Join(root, "api.txt")
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(actual, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), "\n")
	for _, line := range promised {
		if !slices.Contains(actual, line) {
			t.Errorf("removed or changed (if the changelog has the upgrade step, run this test with -update): %s", line)
		}
	}
	for _, line := range actual {
		if !slices.Contains(promised, line) {
			t.Errorf("not in api.txt (if users need it, run this test with -update): %s", line)
		}
	}
}

// describePackage gives a line for each exported name, field and method.
func describePackage(pkg *types.Package) (lines []string) {
	short := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	for _, name := range pkg.Scope().Names() {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			if object.Exported() {
				lines = append(lines, types.ObjectString(object, short)+" = "+object.Val().ExactString())
			}
		case *types.TypeName:
			if object.Exported() {
				lines = append(lines, describeType(object, short)...)
			}
		case *types.Func:
			if object.Exported() {
				lines = append(lines, "func "+name+describeSignature(object.Signature(), short))
			}
		default:
			if object.Exported() {
				lines = append(lines, types.ObjectString(object, short))
			}
		}
	}
	return lines
}

func describeType(object *types.TypeName, short types.Qualifier) (lines []string) {
	name := types.TypeString(object.Type(), short)
	withMethods := types.Type(types.NewPointer(object.Type()))
	switch underlying := object.Type().Underlying().(type) {
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		if types.Comparable(underlying) {
			lines = append(lines, "type "+name+" is comparable")
		}
		for _, field := range reachableFields(underlying) {
			what := map[bool]string{false: "field", true: "embeds"}[field.Embedded()]
			lines = append(lines, fmt.Sprintf("type %s %s %s %s", name, what, field.Name(), types.TypeString(field.Type(), short)))
		}
	case *types.Interface:
		lines, withMethods = append(lines, "type "+name+" interface"), object.Type()
	default:
		lines = append(lines, "type "+name+" "+types.TypeString(underlying, short))
	}
	for method := range types.NewMethodSet(withMethods).Methods() {
		if method.Obj().Exported() {
			signature := describeSignature(method.Type().(*types.Signature), short)
			lines = append(lines, fmt.Sprintf("type %s method %s%s", name, method.Obj().Name(), signature))
		}
	}
	return lines
}

// reachableFields also has the exported fields that come with an unexported embedded struct.
func reachableFields(s *types.Struct) (fields []*types.Var) {
	for field := range s.Fields() {
		if field.Exported() {
			fields = append(fields, field)
		} else if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			fields = append(fields, reachableFields(inner)...)
		}
	}
	return fields
}

// describeSignature leaves out the names of parameters and results, on which no program depends.
func describeSignature(signature *types.Signature, short types.Qualifier) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for variable := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
		}
		return types.NewTuple(variables...)
	}
	var parameters []string
	for parameter := range signature.TypeParams().TypeParams() {
		parameters = append(parameters, parameter.String()+" "+types.TypeString(parameter.Constraint(), short))
	}
	plain := types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	text := strings.TrimPrefix(types.TypeString(plain, short), "func")
	if len(parameters) > 0 {
		return "[" + strings.Join(parameters, ", ") + "]" + text
	}
	return text
}
