package index

import (
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

func TestKeysLeaveWhenTheyExpireOrWereErasedUnseen(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, stop := w.open(dir)
	testkit.Must(w.mail.Cancel(t.Context(), "expires"))(t)
	for _, key := range []string{"erased", "stays"} {
		testkit.Must(w.mail.Skip(t.Context(), key, w.Now().Add(1000*24*time.Hour)))(t)
	}
	testkit.Check(t, x.Sync(t.Context()))
	if n := count(t, x, `SELECT count(*) FROM keys`); n != 3 {
		t.Fatalf("the index has %d keys, want 3", n)
	}
	stop()
	testkit.Must(w.mail.Erase(t.Context(), "erased"))(t)
	w.outliveTheLog()
	x, _ = w.open(dir)
	testkit.Eventually(t, "one key is left", func() bool { return count(t, x, `SELECT count(*) FROM keys`) == 1 })
	if kinds := testkit.Must(x.KindsOf(t.Context(), "stays", "", nil))(t); len(kinds) != 1 {
		t.Errorf("the key with a coming skip has the kinds %v", kinds)
	}
}
