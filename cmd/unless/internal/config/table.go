package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// table checks the decoded values of one table, such as [kinds.NAME], and records their mistakes.
type table struct {
	doc     *document
	section string
	name    string
	from    sources
}

// has tells a setting that is absent from one that is empty.
func (t *table) has(setting string) bool { return t.doc.has([]string{t.section, t.name, setting}) }

func (t *table) hasMistake() bool { return t.doc.blamed[joinKey([]string{t.section, t.name})] }

func (t *table) blame(setting, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	t.doc.blame([]string{t.section, t.name, setting}, "%s.%s: %s", t.section, t.name, message)
}

func (t *table) blameValue(setting, expected string) {
	t.blame(setting, "%s must be %s", setting, expected)
}

// checkName reports whether the table has a name that can be used.
func (t *table) checkName() bool {
	err := input.ValidateName("the name", t.name)
	if err != nil {
		t.blame("", "%s", strings.TrimPrefix(err.Error(), "unless: "))
	}
	return err == nil
}

func (t *table) checkFilled(setting, text string) {
	if text == "" && t.has(setting) {
		t.blame(setting, "%s is empty; fill it in or remove it", setting)
	}
}

// given returns the form of a secret setting that the table uses.
func (t *table) given(name string) string {
	for _, form := range [...]string{name + "_env", name + "_file"} {
		if t.has(form) {
			return form
		}
	}
	return name
}

// secret returns a setting that may also come from the environment or a file. The names
// of those are not repeated, as a secret pasted into the wrong setting would be.
func (t *table) secret(name, value, variable, path string) string {
	t.checkFilled(name, value)
	t.checkFilled(name+"_env", variable)
	t.checkFilled(name+"_file", path)
	switch {
	case value != "" && variable+path != "", variable != "" && path != "":
		t.blame(t.given(name), "keep only one of %[1]s, %[1]s_env and %[1]s_file", name)
	case t.from.withheld && variable+path != "":
		value = t.standIn(name)
	case variable != "":
		value = strings.TrimSpace(t.from.getenv(variable))
		if value == "" {
			t.blame(name+"_env", "%s_env names a variable that is not set", name)
		}
	case path != "":
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(t.doc.path), path)
		}
		data, err := t.from.readFile(path)
		value = strings.TrimSpace(string(data))
		if err != nil {
			t.blame(name+"_file", "%s_file cannot be read: %v", name, withoutPath(err))
		} else if value == "" {
			t.blame(name+"_file", "%s_file names an empty file", name)
		}
	}
	return value
}

// standIn returns a value that passes the checks of a secret setting, and differs from table to table. It is never used.
func (t *table) standIn(setting string) string {
	if setting == "webhook" {
		return "http://webhook.invalid/"
	}
	sum := sha256.Sum256([]byte(t.section + "." + t.name))
	return hex.EncodeToString(sum[:])
}

// duration returns zero for a setting that is absent.
func (t *table) duration(setting string, text durationText) time.Duration {
	if !t.has(setting) {
		return 0
	}
	duration, err := wire.ParseDuration(string(text))
	if err != nil || duration <= 0 {
		t.blameValue(setting, expectDuration)
	}
	return duration
}

// rate returns the zero rate for a setting that is absent.
func (t *table) rate(setting string, text rateText) rate {
	if !t.has(setting) {
		return rate{}
	}
	countText, periodText, _ := strings.Cut(string(text), "/")
	periodText = strings.TrimSpace(periodText)
	if strings.IndexAny(periodText, "0123456789.") != 0 {
		periodText = "1" + periodText
	}
	count, countErr := strconv.Atoi(strings.TrimSpace(countText))
	period, periodErr := wire.ParseDuration(periodText)
	if countErr != nil || periodErr != nil || count < 1 {
		t.blameValue(setting, expectRate)
	}
	return rate{count: count, period: period}
}
