package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"testing"
)

func TestEveryExportedNameHasADocComment(t *testing.T) {
	files := token.NewFileSet()
	for _, p := range packages(t) {
		folder, public := p.publicName()
		if !public {
			continue
		}
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(root, folder, name), nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range undocumented(file) {
				t.Errorf("%s: no comment tells of %s", files.Position(name.Pos()), name)
			}
		}
	}
}

// undocumented lets one comment serve several names of its group or struct, if it has each of them.
func undocumented(file *ast.File) (missing []*ast.Ident) {
	need := func(comments string, names ...*ast.Ident) {
		for _, name := range names {
			if name.IsExported() && !regexp.MustCompile(`\b`+name.Name+`\b`).MatchString(comments) {
				missing = append(missing, name)
			}
		}
	}
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil || hasExportedType(node.Recv.List[0].Type) {
				need(node.Doc.Text(), node.Name)
			}
			return false
		case *ast.GenDecl:
			for _, spec := range node.Specs {
				switch spec := spec.(type) {
				case *ast.ValueSpec:
					need(node.Doc.Text()+spec.Doc.Text(), spec.Names...)
				case *ast.TypeSpec:
					need(node.Doc.Text()+spec.Doc.Text(), spec.Name)
				}
			}
		case *ast.StructType:
			comments := ""
			for _, field := range node.Fields.List {
				comments += field.Doc.Text()
				need(comments, field.Names...)
			}
		}
		return true
	})
	return missing
}

func hasExportedType(receiver ast.Expr) (exported bool) {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}
