package project

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fencedCode  = regexp.MustCompile("(?s)```.*?```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchorOf returns the anchor that GitHub makes of a heading.
func anchorOf(title string) string {
	words := punctuation.ReplaceAllString(strings.ToLower(strings.TrimSpace(title)), "")
	return strings.ReplaceAll(words, " ", "-")
}

func anchorsIn(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		first := anchorOf(match[1])
		anchor := first
		// A heading that is repeated gets a number.
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", first, n)
		}
		anchors[anchor] = true
	}
	return anchors
}

// pages has the text of each Markdown file, by path.
type pages map[string]string

func (p pages) checkLink(t *testing.T, from, to, anchor string) {
	t.Helper()
	if _, err := os.Stat(to); err != nil {
		t.Errorf("%s has a broken link: %v", from, err)
		return
	}
	page, isPage := p[to]
	if isPage && anchor != "" && !anchorsIn(page)[anchor] {
		t.Errorf("%s links to #%s, but %s has no such heading", from, anchor, to)
	}
}

func TestLinksInTheDocsLeadToFilesAndHeadings(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^)#: ]*)(?:#([^)]*))?\)`)
	docs := pages(filesEnding(t, ".md"))
	for path, text := range docs {
		prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			to := path
			if match[1] != "" {
				to = filepath.Join(filepath.Dir(path), match[1])
			}
			docs.checkLink(t, path, to, match[2])
		}
	}
}

// Alerts, the files for deploying and messages name a page as docs/PAGE.md, perhaps at the end of a URL.
// They name a section by its anchor, or as "Its heading" in docs/PAGE.md.
func TestOtherFilesNamePagesAndHeadingsThatExist(t *testing.T) {
	t.Parallel()
	mention := regexp.MustCompile(`(?:"([^"\\\n]+)\\?" in )?(docs/[a-z-]+\.md)(?:#([\w-]+))?`)
	docs := pages(filesEnding(t, ".md"))
	for _, extension := range []string{".go", ".json", ".service", ".toml", ".yaml", ".yml"} {
		for path, text := range filesEnding(t, extension) {
			if !strings.Contains(text, ".md") {
				continue
			}
			for _, match := range mention.FindAllStringSubmatch(text, -1) {
				anchor := match[3]
				if anchor == "" {
					anchor = anchorOf(match[1])
				}
				docs.checkLink(t, path, filepath.Join(root, match[2]), anchor)
			}
		}
	}
}
