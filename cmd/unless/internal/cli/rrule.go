package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/calendar"
)

// readRRule puts the text of a file in the place of an --rrule that names one.
func (a *app) readRRule(ctx context.Context, flags *ruleFlags) error {
	path, isFile := strings.CutPrefix(flags.rrule, "@")
	if !isFile {
		return nil
	}
	file, err := a.Open(ctx, path)
	if err != nil {
		return fmt.Errorf("read the rrule: %w", err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, calendar.MaxFileBytes+1))
	switch {
	case err != nil:
		return fmt.Errorf("read the rrule: %w", err)
	case len(text) == 0:
		return exit.Usagef("the file of --rrule is empty")
	case len(text) > calendar.MaxFileBytes:
		return exit.Usagef("the file of --rrule is over %d KiB long; give only one event", calendar.MaxFileBytes>>10)
	}
	flags.rrule = string(text)
	return nil
}

// describeRRule puts the lines on one, as --rrule takes them too.
func describeRRule(text string) string {
	return fmt.Sprintf("rrule '%s'", strings.Join(strings.Fields(text), " "))
}
