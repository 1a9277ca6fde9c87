// Package scenarios has the data that holds Go, TypeScript and Python to the same behaviour, and Go's run of it.
//
// testdata/names.json has the names and the defaults that they share. testdata/scenarios.json maps each scenario's
// name to its steps, which run on the kind "jobs" of an empty namespace, on fake time from 2030-01-01T12:00:00Z.
// A step has these fields, and spells all names as the HTTP API does:
//
//	do                     the method, or "advance", which answers with the jobs that ran
//	key, payload, options  its arguments; schedule_many has a list of those as items
//	append, callers        an update by a function that adds to the payload's items; how many give it at once
//	want                   the answer; an object may have more fields, unless it is a payload or an output
//	refused                in place of want, the field that the refusal must name
//	note                   a name such as "$first" for the version in the answer, which later steps may use
//
// The handler gives the payload's "output" as its own. It fails for good if the payload's "end" is "permanent",
// and snoozes for an hour if that is "snooze".
package scenarios
