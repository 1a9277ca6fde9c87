package backup_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestARestoreGivesTheCopiesOfItsNewPlace(t *testing.T) {
	t.Parallel()
	checkCopies := func(js jetstream.JetStream, want int) {
		t.Helper()
		for _, name := range streamNames(t, js) {
			config := testkit.Must(js.Stream(t.Context(), name))(t).CachedInfo().Config
			equal(t, "the copies of "+name, config.Replicas, want)
			if strings.Contains(name, "_LOG_") {
				equal(t, "direct reads of "+name, config.AllowDirect, want == 1)
			}
		}
	}
	single := newPlace(t)
	single.fill(300, 1000)
	file, _ := single.backUp(scheduler.BackupOptions{Final: true})

	nodes := testkit.Nodes(t, testkit.NodeConfigs(t)...)
	var restoring errgroup.Group
	for _, node := range nodes {
		restoring.Go(func() error {
			_, err := restore(t, node.JetStream(), file)
			return err
		})
	}
	testkit.Check(t, restoring.Wait())
	clustered := open(t, nodes[2].JetStream(), scheduler.Config{Replicas: 3})
	checkCopies(clustered.js, 3)
	clustered.schedule("new", time.Hour)
	file, info := clustered.backUp(scheduler.BackupOptions{Final: true})
	equal(t, "the records", info.Records, 301)
	_, err := clustered.kind.Cancel(t.Context(), "new")
	says(t, err, "nothing was recorded", "closed")

	back := restored(t, newBroker(t), file)
	checkCopies(back.js, 1)
	for _, key := range []string{"far-0", "far-299", "new"} {
		want := testkit.Must(clustered.kind.Timeline(t.Context(), key))(t)
		equal(t, "the timeline of "+key, testkit.Must(back.kind.Timeline(t.Context(), key))(t), want)
	}
}
