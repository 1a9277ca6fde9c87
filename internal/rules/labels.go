package rules

import (
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// hashBytes keeps the labels of the fullest timeline within a header.
const hashBytes = 12

// Label is the hash of a tag or a tenant.
// Unlike their text, it is safe in a subject or a header, and may outlast an erase.
type Label string

// SeriesLabel is on every series, so that they can be listed.
const SeriesLabel Label = "series"

var hashEncoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv").WithPadding(base32.NoPadding)

func hashText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hashEncoding.EncodeToString(sum[:hashBytes])
}

func tagLabel(tag string) Label       { return Label(hashText("tag\x00" + tag)) }
func tenantLabel(tenant string) Label { return Label(hashText("tenant\x00" + tenant)) }

// Select returns the label of a selector, which has either a tenant or one tag. The kind is optional.
func Select(tenant string, tags action.Tags, kind string) (Label, error) {
	if kind != "" {
		if err := input.ValidateName("kind", kind); err != nil {
			return "", err
		}
	}
	list := tags.List()
	switch {
	case len(list) == 0 && tenant == "":
		return "", input.Refuse("tag", "or tenant is needed, as an empty selector would match everything")
	case len(list) == 0:
		return tenantLabel(tenant), input.ValidateLabel("tenant", tenant)
	case tenant != "":
		return "", input.Refuse("tag", "cannot go with a tenant: select by one of them")
	case len(list) > 1:
		return "", input.Refuse("tag", "must be one, not %d", len(list))
	default:
		return tagLabel(list[0]), input.ValidateLabel("tag", list[0])
	}
}

// In reports whether the label is that of the tenant or of one of the tags.
func (l Label) In(tenant string, tags action.Tags) bool {
	return slices.Contains(appendLabels(nil, tenant, tags), l)
}

func appendLabels(labels []Label, tenant string, tags action.Tags) []Label {
	if tenant != "" {
		labels = append(labels, tenantLabel(tenant))
	}
	if tags != (action.Tags{}) {
		for _, tag := range tags.List() {
			labels = append(labels, tagLabel(tag))
		}
	}
	return labels
}

func distinct(labels []Label) []Label {
	slices.Sort(labels)
	return slices.Compact(labels)
}

// Indexed returns the labels under which the record of a decision is to be found.
// It also returns the earliest stamp that the decision's caller gave to something with a label, as only that can be
// covered by an operation which came before it.
//
// What is unsettled is found by the record of its payload, which stays in the log. What is settled may lose that
// record, and yet be named in later ones, which an erase-all must find. So all of those have its labels too.
func (d *Decision) Indexed() (labels []Label, stamp time.Time) {
	for i := range d.Timeline.Entries {
		if e := &d.Timeline.Entries[i]; e.labelled() && (e.PayloadSeq == 0 || e.State.Settled()) {
			labels = appendLabels(labels, e.Tenant, e.Tags.View())
		}
	}
	if s := d.Timeline.Series; s != nil {
		if s.PayloadSeq == 0 {
			labels = append(labels, SeriesLabel)
		}
		if s.PayloadSeq == 0 || s.StampSeq == 0 || !s.open() {
			labels = appendLabels(labels, s.Tenant, s.Tags.View())
		}
		if s.labelled() && s.StampSeq == 0 && !s.Unstamped {
			stamp = s.IssuedAt
		}
	}
	// The events also have an action that a busy key forgot in the write that made it.
	for i := range d.Events {
		if e := &d.Events[i]; e.SeriesID == "" && e.labelled() {
			labels = appendLabels(labels, e.Tenant, e.Tags.View())
			if !e.Unstamped {
				stamp = sooner(stamp, e.IssuedAt)
			}
		}
	}
	return distinct(labels), stamp
}

// StartLabels returns the labels of all on the timeline that may yet start.
func (t Timeline) StartLabels() (labels []Label) {
	for i := range t.Entries {
		if e := &t.Entries[i]; !e.State.Settled() {
			labels = appendLabels(labels, e.Tenant, e.Tags.View())
		}
	}
	if t.Series.open() {
		labels = appendLabels(labels, t.Series.Tenant, t.Series.Tags.View())
	}
	return distinct(labels)
}

// Next returns the action that needs a handler at [Timeline.RunAt], or the zero action.
func (t Timeline) Next() action.Action {
	if e := t.next(); e != nil {
		return t.view(e)
	}
	return action.Action{}
}
