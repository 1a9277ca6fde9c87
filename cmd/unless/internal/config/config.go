// Package config reads the configuration file and the encryption keys of `unless serve`, and gives each kind its handler.
//
// Any value may be a secret, so no error here quotes one that could be.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/server"
)

// Config has the kinds that a server delivers, the sources of their rules, its subscriptions, and its named tokens.
// Its zero value has none.
type Config struct {
	kinds         map[string]*kind
	streams       map[string]stream
	subscriptions map[string]subscription
	tokens        []server.Token
}

// Mistake is one thing wrong in the file.
type Mistake struct {
	Path    string
	Line    int
	Message string
}

func (m Mistake) Error() string { return fmt.Sprintf("%s: line %d: %s", m.Path, m.Line, m.Message) }

// Mistakes has what is wrong in the file, by line. Bad syntax or a value of the wrong type hides the other mistakes.
type Mistakes []Mistake

func (ms Mistakes) Error() string {
	texts := make([]string, len(ms))
	for i, m := range ms {
		texts[i] = m.Error()
	}
	return strings.Join(texts, "; ")
}

func (ms Mistakes) orNil() error {
	if len(ms) == 0 {
		return nil
	}
	slices.SortStableFunc(ms, func(a, b Mistake) int { return cmp.Compare(a.Line, b.Line) })
	return ms
}

// Load reads a file, and those that it names. Its error is [Mistakes], unless the file cannot be read.
func Load(path string, readFile func(string) ([]byte, error)) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return parse(path, data, sources{getenv: os.Getenv, readFile: readFile})
}

// sources is where the values that a file only names come from.
type sources struct {
	getenv   func(string) string
	readFile func(string) ([]byte, error)
	// withheld says that neither is to be used, as the file is only being checked.
	withheld bool
}

func parse(path string, data []byte, from sources) (*Config, error) {
	doc, err := parseDocument(path, data)
	if err != nil {
		return nil, err
	}
	f, complete := doc.decode()
	if !complete {
		return nil, doc.mistakes.orNil()
	}
	c := &Config{tokens: readTokens(doc, f.Tokens, from), kinds: readKinds(doc, f.Kinds, from)}
	c.readRules(doc, f)
	c.subscriptions = readSubscriptions(doc, f.Subscriptions, from)
	c.checkLoops()
	return c, doc.mistakes.orNil()
}

// SetWebhook takes the value of a --webhook flag, KIND=URL. It replaces the file's
// target for that kind, and keeps its other settings.
func (c *Config) SetWebhook(flag string) error {
	name, url, _ := strings.Cut(flag, "=")
	if url == "" || input.ValidateName("kind", name) != nil {
		return errors.New("--webhook must be KIND=URL, where KIND has 1 to 64 letters, digits, '_' or '-'")
	}
	if c.kinds == nil {
		c.kinds = map[string]*kind{}
	}
	k := cmp.Or(c.kinds[name], &kind{name: name})
	if k.byFlag {
		return fmt.Errorf("--webhook is given twice for %s, but a kind has one target", name)
	}
	if k.pull {
		return fmt.Errorf("--webhook %s: the configuration has pull = true for that kind, "+
			"but a kind is either pulled or delivered", name)
	}
	if err := checkURL(url); err != nil {
		return fmt.Errorf("--webhook %s: %w", name, err)
	}
	k.url, k.subject, k.byFlag = url, "", true
	c.kinds[name] = k
	return nil
}

// SetPull takes the value of a --pull flag. It keeps the file's other settings for that kind.
func (c *Config) SetPull(name string) error {
	if input.ValidateName("kind", name) != nil {
		return errors.New("--pull must be one kind, of 1 to 64 letters, digits, '_' or '-'; repeat the flag for more")
	}
	if c.kinds == nil {
		c.kinds = map[string]*kind{}
	}
	k := cmp.Or(c.kinds[name], &kind{name: name})
	if _, conflict := k.conflictWithPull(); conflict != "" {
		return fmt.Errorf("--pull %s: %s", name, conflict)
	}
	k.pull, c.kinds[name] = true, k
	return nil
}

// Kinds returns the names of the kinds, in order.
func (c *Config) Kinds() []string { return slices.Sorted(maps.Keys(c.kinds)) }
