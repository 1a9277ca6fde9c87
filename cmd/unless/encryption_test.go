//go:build unix

package main

import (
	"encoding/base64"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func secretOf(letter string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

func TestServeEncryptsWithKeysFromTheEnvironmentOrAFile(t *testing.T) {
	t.Parallel()
	old, fresh := "old:"+secretOf("o"), "new:"+secretOf("n")
	flags := []string{"--data", t.TempDir(), "--log-level", "debug", "--sync", "interval"}
	stop := func(s *instance) {
		lacks(t, s.signal(syscall.SIGTERM).expect(0).output(), secretOf("o"), secretOf("n"))
	}

	s := serve(t, []string{"UNLESS_ENCRYPTION_KEYS=" + old}, flags...)
	s.do(`schedule remind visible-key --after 0s --payload "diagnosis"`, 0)
	s.do(`schedule report r --cron @yearly --payload "diagnosis"`, 0)
	s.do("show remind visible-key", 0, `"diagnosis"`)
	stop(s)
	var stored strings.Builder
	testkit.Check(t, filepath.WalkDir(flags[1], func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			stored.Write(testkit.Must(os.ReadFile(path))(t))
		}
		return err
	}))
	if key, payload := strings.Contains(stored.String(), "visible-key"), strings.Contains(stored.String(), "diagnosis"); !key || payload {
		t.Errorf("the data folder has the key: %t, and the payload: %t", key, payload)
	}

	s = serve(t, nil, flags...)
	s.do("show remind visible-key", 0, "payload       encrypted")
	s.do("show report r", 0, "  payload  encrypted")
	const plain = `schedule report plain --after 1h --payload "weather"`
	s.do(plain, 1, "the namespace is encrypted", "unless require-encryption off")
	s.do("require-encryption maybe", 2, "give on or off")
	s.do("require-encryption off", 0, "not required")
	s.do(plain, 0, "scheduled")
	s.do("require-encryption on", 0, "cannot store payloads")
	s.do(plain, 1, "the namespace is encrypted")
	stop(s)

	hook, deliveries := receiver(t)
	file := writeFile(t, "keys", "\uFEFF"+fresh+"\r\n"+old+"\r\n")
	s = serve(t, nil, append(flags, "--encryption-keys-file", file, "--webhook", "remind="+hook)...)
	d := testkit.Receive(t, deliveries)
	if d.reply(http.StatusOK); d.body != `"diagnosis"` {
		t.Errorf("the webhook got %q", d.body)
	}
	stop(s)
}

func TestServeRefusesBadKeysWithoutPrintingThem(t *testing.T) {
	t.Parallel()
	const variable, flag = "UNLESS_ENCRYPTION_KEYS", "--encryption-keys-file"
	secret := secretOf("s")
	for _, c := range []struct {
		env, args []string
		want      string
	}{
		{[]string{variable + "="}, nil, variable + ": "},
		{[]string{variable + "=" + secret}, nil, variable + ": "},
		{[]string{variable + "=" + secret + ":a"}, nil, variable + ": "},
		{[]string{variable + "=a:" + secret + "!"}, nil, variable + ": "},
		{[]string{variable + "=a:" + secret}, []string{flag, "keys"}, "keep only one"},
		{nil, []string{flag, "a:" + secret}, flag + " cannot be read: no such file"},
		{nil, []string{flag, writeFile(t, "keys", "# none yet\n")}, flag + ": "},
	} {
		output := launchServer(t, c.env, c.args...).expect(1, c.want).output()
		lacks(t, output, secret[:12], "listening")
	}
}

func TestBaggageReachesTheWebhookOnlyIfItIsTurnedOn(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"--baggage": "user=7", "--baggage=false": ""} {
		hook, deliveries := receiver(t)
		s := serve(t, nil, flag, "--sync", "interval", "--webhook", "remind="+hook)
		body := strings.NewReader(`{"kind":"remind","key":"k","after":"0s","tenant":"north"}`)
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/v1/schedule", body))(t)
		request.Header = http.Header{"Content-Type": {"application/json"}, "Baggage": {"user=7"}}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		testkit.Check(t, err)
		testkit.Check(t, response.Body.Close())
		d := testkit.Receive(t, deliveries)
		if d.reply(http.StatusOK); d.header.Get("Baggage") != want || d.header.Get("Unless-Tenant") != "north" {
			t.Errorf("with %s, got %v", flag, d.header)
		}
	}
}
