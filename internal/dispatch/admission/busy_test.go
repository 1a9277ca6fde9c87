package admission

import "testing"

func TestAResumeThatWasNotSeenStillEndsTheLongerHold(t *testing.T) {
	const long, short = 1000, 10
	b := new(Controller).busyOf("kind")
	b.adopt(long, 1)
	if b.adopt(short, 0); b.until.Load() != long {
		t.Errorf("a shorter hold alone gave %d", b.until.Load())
	}
	// The resume was revision 2.
	if b.adopt(short, 3); b.until.Load() != short {
		t.Errorf("the hold after the resume gave %d", b.until.Load())
	}
}
