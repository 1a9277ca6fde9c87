package calendar

import (
	"regexp"
	"slices"
	"testing"
)

func TestARuleOfAnotherDialectIsRefusedWithEachReading(t *testing.T) {
	offered := regexp.MustCompile(`write "([^"]*)"`)
	for rule, want := range map[string][]string{
		"0/5 * * * ? *":      {"0/5 * * * *", "0/5 * * * * *"},
		"0 12 * * ? *":       {"0 12 * * *", "0 12 * * * *"},
		"0 18 ? * mon-fri *": {"0 18 * * MON-FRI"},
		"0 10 ? * 2-6 *":     {"0 10 * * MON-FRI", "0 10 * * 2-6 *"},
		"0 15 10 ? * 6L":     {"0 15 10 ? * FRIL", "0 15 10 ? * SATL"},
		"0 0 9 ? * 2#1,7":    {"0 0 9 ? * MON#1,SAT", "0 0 9 ? * TUE#1,SUN"},
		"0 0 9 ? * MON-5":    {"0 0 9 ? * MON-THU", "0 0 9 ? * MON-FRI"},
		"0 0 9 ? * 0-7":      {"0 0 9 ? * SUN-SAT"},
		"? 9 * * 1":          {"* 9 * * 1"},
		"0 0 9 ? * 9":        nil,
	} {
		err := CheckDialect(rule)
		if err == nil {
			t.Errorf("%q is taken", rule)
			continue
		}
		var got []string
		for _, match := range offered.FindAllStringSubmatch(err.Error(), -1) {
			got = append(got, match[1])
			if again := CheckDialect(match[1]); again != nil {
				t.Errorf("the advice for %q is refused too: %v", rule, again)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want the readings %q", rule, err, want)
		}
	}
}

func TestARuleWithOneReadingIsTaken(t *testing.T) {
	for _, rule := range []string{"@daily", "0 9 ? * 1", "0 9 1 * ?", "0 0 9 * * 1", "0 0 9 ? * MON#1", "0 0 9 ? * */2", "0 0 12 * * ?"} {
		if err := CheckDialect(rule); err != nil {
			t.Errorf("%q: %v", rule, err)
		}
	}
}
