// Package ruletest runs `unless rules test`, which shows what a configuration's rules make of sample events.
package ruletest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/rule"
	"github.com/unless/unless/internal/source"
)

// Flags are those of `unless rules test`.
type Flags struct {
	configPath string
	source     string
}

// AddTo adds the flags to a command.
func (f *Flags) AddTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.configPath, "config", "", "the TOML `file` with the rules, as for serve")
	cmd.Flags().StringVar(&f.source, "source", "",
		"try only the rules that read the source with this `name`, or "+source.HTTP+" for posted events")
}

// Run prints what becomes of the events in a file. It declines if one would be set aside, or if none gives a command.
func Run(ctx context.Context, con *console.Console, path string, f Flags) error {
	rules, err := f.loadRules(con)
	if err != nil {
		return err
	}
	file, err := con.Open(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	samples, err := readSamples(file, time.Now().Truncate(time.Second))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var r report
	for _, s := range samples {
		made, passedOver := translate(rules, f.source, s.message)
		if err := r.add(s.line, made, passedOver); err != nil {
			return err
		}
	}
	if err := con.Answer(r, "", func() { r.print(con) }); err != nil {
		return err
	}
	if r.SetAside > 0 || r.Commands == 0 {
		return exit.ErrDeclined
	}
	return nil
}

func (f Flags) loadRules(con *console.Console) ([]rule.Rule, error) {
	if f.configPath == "" {
		return nil, exit.Usagef("give the file with the rules, as in --config unless.toml")
	}
	c, err := config.LoadRules(f.configPath)
	if err != nil {
		return nil, err
	}
	rules, sources := c.RulesWithConditions(), append(c.Sources(), source.HTTP)
	switch {
	case len(rules) == 0:
		return nil, fmt.Errorf("%s has no rules; each begins with [[kinds.NAME.on]]", f.configPath)
	case f.source != "" && !slices.Contains(sources, f.source):
		return nil, exit.Usagef("--source must be one of %s", strings.Join(sources, ", "))
	case f.source == "" && slices.ContainsFunc(rules, func(r rule.Rule) bool { return r.Source != "" }):
		con.Notef("Some rules read only one source, but all are tried. To try those of one source, give --source.")
		for i := range rules {
			rules[i].Source = ""
		}
	}
	return rules, nil
}
