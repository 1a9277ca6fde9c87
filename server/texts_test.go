package server

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestTheIndexGroupsEncryptedErrorsAndKeepsNoneInTheClear(t *testing.T) {
	t.Parallel()
	keys := testkit.Must(encryption.ParseKeys("test:" + base64.StdEncoding.EncodeToString(make([]byte, 32))))(t)
	config := scheduler.Config{Shards: 1, Codec: testkit.Must(encryption.NewAESGCM(keys...))(t)}
	env, dir := schedulertest.New(t, schedulertest.Config{Scheduler: config}), t.TempDir()
	r := serve(t, env.Scheduler(), Config{IndexDir: dir}, atRoot)
	r.Env = env
	r.allowPull().due("a", "b", "c", "d")
	results := map[string]string{
		"a": `"result":"permanent","error":"secret 1 is bad"`,
		"b": `"result":"permanent","error":"secret 2 is bad"`,
		"c": `"result":"permanent","error":"no secret"`,
		"d": `"result":"snooze","after":"1h","error":"secret is busy"`,
	}
	for _, j := range r.claim(4) {
		after := post[wire.FinishResult](r, "/v1/finish", fmt.Sprintf(`{"token":%q,%s}`, j.Token, results[j.Action.Key])).Action
		equal(t, "the answer to a finish has the text", strings.Contains(after.LastError+after.SnoozeCause, "secret"), true)
	}
	groupsOf := func(r *rig) string {
		groups := get[wire.ErrorGroups](r, "/v1/errors").Groups
		return strings.Join(showAll(groups, func(g wire.ErrorGroup) string {
			return fmt.Sprint(g.Count, " ", strings.NewReplacer("1", "N", "2", "N").Replace(g.Error))
		}), ", ")
	}
	const groups = "2 secret N is bad, 1 no secret"
	equal(t, "the groups", groupsOf(r), groups)
	for _, path := range []string{"/v1/actions", "/v1/timeline?kind=job&key=d", "/v1/stats"} {
		testkit.Eventually(t, path+" has the cause", func() bool {
			return bytes.Contains(r.do("GET", path, "").body, []byte("secret is busy"))
		})
	}
	equal(t, "the actions that snooze", get[wire.Stats](r, "/v1/stats").Kinds[0].Snoozed.Count, 1)
	var files []byte
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "*.db*")))(t) {
		files = append(files, testkit.Must(os.ReadFile(path))(t)...)
	}
	equal(t, "the index has the kind", bytes.Contains(files, []byte("job")), true)
	equal(t, "the index has a text", bytes.Contains(files, []byte("secret")), false)

	// An index that was made without the key is put right once the server has it.
	other := Config{IndexDir: t.TempDir()}
	keyless := serve(t, env.AddScheduler(scheduler.Config{}), other, atRoot)
	equal(t, "the groups without the key", groupsOf(keyless), "3 (encrypted)")
	keyless.stop()
	testkit.Check(t, keyless.server.Close())
	keyed := serve(t, env.Scheduler(), other, atRoot)
	testkit.Eventually(t, "the errors are in their groups", func() bool { return groupsOf(keyed) == groups })
}
