package scheduler_test

import (
	"testing"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAProgramThatIsTooOldForItsNamespaceDoesNotStart(t *testing.T) {
	t.Parallel()
	js := newSite(t).broker.JetStream()
	testkit.Scheduler(t, js, scheduler.Config{})
	config := testkit.Must(js.Stream(t.Context(), "UNLESS_default_LOG_0"))(t).CachedInfo().Config
	equal(t, "the format of a new namespace", config.Metadata["unless.format"], "3")
	config.Metadata["unless.format"] = "4"
	testkit.Must(js.UpdateStream(t.Context(), config))(t)
	wantErrorText(t, errorOf(scheduler.New(t.Context(), js, scheduler.Config{})), "it has format 4, and this program knows only those up to 3")
}
