package sqltx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unless/unless/sqltx/internal/driver"
)

// foundColumn is a column as the database describes it.
type foundColumn struct {
	name, sqlType, byDefault string
	notNull, serial          bool
}

// readColumns returns none for a table that is not there.
func readColumns(ctx context.Context, conn driver.Conn, flavour dialect, table string) (columns []foundColumn, err error) {
	err = conn.Query(ctx, func(scan driver.Scan) error {
		var c foundColumn
		err := scan(&c.name, &c.sqlType, &c.notNull, &c.byDefault, &c.serial)
		columns = append(columns, c)
		return err
	}, flavour.columns, table)
	return columns, err
}

// checkColumns names every column that would make a statement fail or do the wrong thing.
func (t table) checkColumns(found []foundColumn, flavour dialect) error {
	var problems []string
	for _, want := range t.columns {
		problem := "is missing"
		if i := slices.IndexFunc(found, func(c foundColumn) bool { return c.name == want.name }); i >= 0 {
			problem = want.difference(found[i], flavour)
		}
		if problem != "" {
			problems = append(problems, fmt.Sprintf("column %s %s: declare it as %s", want.name, problem, want.definition(flavour)))
		}
	}
	for _, c := range found {
		if !t.has(c.name) && c.notNull && c.byDefault == "" && !c.serial {
			problems = append(problems, fmt.Sprintf("column %q is not one that Unless writes: give it a default, or let it be NULL", c.name))
		}
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func (t table) has(name string) bool {
	return slices.ContainsFunc(t.columns, func(c column) bool { return c.name == name })
}

// difference is empty if the column will do. One that allows NULL needlessly does, since none is written.
func (c column) difference(found foundColumn, flavour dialect) string {
	switch {
	case !flavour.types[c.holds].accepts(found.sqlType):
		return fmt.Sprintf("has the type %q", found.sqlType)
	case c.holds == serialType && !found.serial:
		return "does not give each row a number that was never used before"
	case c.nullable && found.notNull:
		return "does not allow NULL"
	case c.byDefault == "":
		return ""
	case found.byDefault == "":
		return "has no default"
	case constant(found.byDefault) != constant(c.byDefault):
		return "has the default " + found.byDefault
	default:
		return ""
	}
}

// constant evens out the ways to write a default, such as FALSE, (0) and '0'::bigint.
func constant(expression string) string {
	value, _, _ := strings.Cut(strings.ToLower(expression), "::")
	value = strings.Trim(value, `()'"`)
	if value == "false" {
		return "0"
	}
	return value
}

// checkKeys matters most to the inbox, which learns from a conflict that a key is not new. Without its
// unique key every delivery would take effect, and with a narrower one some first deliveries would not.
func (t table) checkKeys(ctx context.Context, conn driver.Conn, flavour dialect) error {
	var found bool
	wanted := strings.Join(t.key, ", ")
	err := conn.Query(ctx, func(scan driver.Scan) error {
		var joined string
		if err := scan(&joined); err != nil {
			return err
		}
		unique := strings.Split(joined, ",")
		coversKey := !slices.ContainsFunc(t.key, func(name string) bool { return !slices.Contains(unique, name) })
		found = found || coversKey && len(unique) == len(t.key)
		if !coversKey && !slices.ContainsFunc(unique, func(name string) bool { return !t.has(name) }) {
			return fmt.Errorf("it has a unique key on (%s), but rows need differ only in (%s): drop that key", strings.Join(unique, ", "), wanted)
		}
		return nil
	}, flavour.uniqueKeys, t.name)
	if err == nil && !found {
		return fmt.Errorf("it has no unique key on (%s): make that its primary key", wanted)
	}
	return err
}
