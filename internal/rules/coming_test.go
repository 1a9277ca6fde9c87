package rules_test

import (
	"fmt"
	"strings"
)

// describeOutlook prints the coming times, with room for two that are overdue and two later ones.
func (w *world) describeOutlook() string {
	outlook, err := w.timeline.Outlook(w.now, 2)
	if err != nil {
		return "error: " + err.Error()
	}
	var words []string
	for _, coming := range outlook.Times {
		word := span(coming.DueAt)
		if !coming.MovedFrom.IsZero() {
			word += ":from" + span(coming.MovedFrom)
		}
		if coming.Skipped {
			word += ":skipped"
		}
		if coming.Overdue {
			word += ":overdue"
		}
		words = append(words, word)
	}
	if outlook.MoreOverdue > 0 {
		words = append(words, fmt.Sprint("more:", outlook.MoreOverdue))
	}
	for _, skip := range outlook.StraySkips {
		words = append(words, "stray:"+span(skip))
	}
	return strings.Join(words, " ")
}
