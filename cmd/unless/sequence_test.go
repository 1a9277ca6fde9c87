package main

import "testing"

func TestASequenceIsScheduledShownAndMoved(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	last := writeFile(t, "last.json", "\uFEFF{\"discount\":10}\r\n")
	s.run("schedule", "nudge", "cart", "--id", "a", "--payload", `"plain"`, "--tz", "Europe/Berlin",
		"--step", "1h", "--step", `24h="x=y"`, "--step", "2047-01-05 09:00=@"+last,
	).expect(0, "scheduled: ", "id a-1", "id a-2", "due 2047-01-05T08:00:00Z")
	s.do("schedule nudge cart --step soon", 2, "must begin with a delay")
	s.do("schedule nudge cart --step 1h --after 1h", 2, "cannot go with --after")
	s.do("schedule nudge cart --step 1h=text", 2, "the payload of step 1 is not JSON")

	other := serve(t, nil)
	other.pipe(s.do("export", 0).stdout.String(), "import", "-").expect(0, "3 scheduled")
	other.do("show nudge cart", 0, "waiting (step 3 of 3)", `"plain"`, `"x=y"`, `{"discount":10}`)
	other.do("cancel nudge cart --id a", 0, "id a-1", "id a-2", "id a-3")
}
