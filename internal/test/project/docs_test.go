package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// filesEnding returns the text of the project's files with this extension, by path.
func filesEnding(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "node_modules", ".venv"}, entry.Name()) {
			return fs.SkipDir
		}
		if filepath.Ext(path) != extension {
			return nil
		}
		text, err := os.ReadFile(path)
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d %s files: %v", len(texts), extension, err)
	}
	return texts
}

// codeLines drops comments, blank lines and differences of spacing.
func codeLines(code string) (lines []string) {
	for line := range strings.Lines(code) {
		line, _, _ = strings.Cut(" "+strings.TrimSpace(line), " //")
		if fields := strings.Fields(line); len(fields) > 0 {
			lines = append(lines, strings.Join(fields, " "))
		}
	}
	return lines
}

// excerpts reports whether the snippet's lines all occur in the source, in order.
func excerpts(snippet, source []string) bool {
	for _, line := range snippet {
		i := slices.Index(source, line)
		if i < 0 {
			return false
		}
		source = source[i+1:]
	}
	return true
}

func TestGoInTheDocsComesFromCodeThatCompiles(t *testing.T) {
	var sources [][]string
	for _, text := range filesEnding(t, ".go") {
		sources = append(sources, codeLines(text))
	}
	fenced := regexp.MustCompile("(?s)```go\n(.*?)```")
	for path, text := range filesEnding(t, ".md") {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			snippet := codeLines(block[1])
			if !slices.ContainsFunc(sources, func(source []string) bool { return excerpts(snippet, source) }) {
				t.Errorf("%s: no Go file has these lines:\n%s", path, block[1])
			}
		}
	}
}
