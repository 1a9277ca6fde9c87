//go:build unix

package main

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

// mount is a folder whose files are swapped all at once by a symbolic link, as Kubernetes does it.
type mount struct {
	t   *testing.T
	dir string
}

func (m mount) swap(files map[string]string) {
	version := testkit.Must(os.MkdirTemp(m.dir, "..version"))(m.t)
	for name, content := range files {
		rewrite(m.t, filepath.Join(version, name), content)
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(m.dir, name)); !os.IsExist(err) {
			testkit.Check(m.t, err)
		}
	}
	testkit.Check(m.t, os.Symlink(version, filepath.Join(m.dir, "..next")))
	testkit.Check(m.t, os.Rename(filepath.Join(m.dir, "..next"), filepath.Join(m.dir, "..data")))
}

func copyOver(t *testing.T, path, from string) {
	rewrite(t, path, string(testkit.Must(os.ReadFile(from))(t)))
}

func TestSecretFilesAreNoticedButTheConfigurationWaitsForSIGHUP(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	secret := base64.StdEncoding.EncodeToString([]byte("the second secret"))
	m := mount{t, t.TempDir()}
	m.swap(map[string]string{"url": answering(t, http.StatusGone), "secret": "Zmlyc3Q=", "token": "first"})
	s := serveConfigured(t, strings.ReplaceAll(`
		kinds.job = { webhook_file = "DIR/url", secret_file = "DIR/secret" }
		tokens.ops = { secret_file = "DIR/token", roles = ["admin"] }`, "DIR", m.dir))
	rewrite(t, s.path, "half written")

	s.token = "first"
	s.after(refused, func() { m.swap(map[string]string{"url": hook, "secret": secret, "token": ""}) })
	contains(t, fmt.Sprint(s.stats().Troubles), "secret_file names an empty file")

	s.after(taken, func() { m.swap(map[string]string{"url": hook, "secret": secret, "token": "second"}) })
	s.wantStatus("/v1/time", http.StatusUnauthorized)
	s.token = "second"
	lacks(t, fmt.Sprint(s.stats().Troubles), "configuration")
	s.due("job", "k")
	d := testkit.Receive(t, deliveries)
	testkit.Check(t, testkit.Must(standardwebhooks.NewWebhook(secret))(t).Verify([]byte(d.body), d.header))
	d.reply(http.StatusOK)
}

func TestARenewedCertificateIsNoticed(t *testing.T) {
	t.Parallel()
	cert, key, first := selfSigned(t)
	nextCert, nextKey, second := selfSigned(t)
	s := serve(t, nil, "--tls-cert", cert, "--tls-key", key)
	serves := func(config *tls.Config) {
		t.Helper()
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: config.ClientCAs}}
		testkit.Must(dialer.DialContext(t.Context(), "tcp", strings.TrimPrefix(s.url, "https://")))(t).Close()
	}
	s.after(refused, func() { copyOver(t, cert, nextCert) })
	serves(first)
	s.after(taken, func() { copyOver(t, key, nextKey) })
	serves(second)
}

func keyLine(id, fill string) string {
	return id + ":" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(fill, 32))) + "\n"
}

func TestEncryptionKeysAreRotatedButNoneThatIsNeededIsDropped(t *testing.T) {
	t.Parallel()
	old, next := keyLine("old", "a"), keyLine("next", "b")
	keys := writeFile(t, "keys", old)
	hook, deliveries := receiver(t)
	s := serveConfigured(t, "", "--encryption-keys-file", keys)
	s.due("job", "under the old key")
	reload := func(content, text, verdict string) {
		t.Helper()
		rewrite(t, keys, content)
		s.reload(text, verdict)
	}

	reload(next, webhookKind("job", hook), refused)
	contains(t, s.output(), "it is the one that encrypts")
	s.after(taken, func() { rewrite(t, keys, next+old) })
	s.due("later", "under the next key")
	for _, content := range []string{next, next + keyLine("old", "c")} {
		reload(content, webhookKind("job", hook), refused)
		contains(t, fmt.Sprint(s.stats().Troubles), `the last SIGHUP: the encryption key "old"`, "under the old key")
	}
	if state := s.timeline("job", "under the old key").Actions[0].State; state != action.StateWaiting {
		t.Fatal("the kinds were reloaded, though the keys were refused")
	}

	complete := func(kind, key string) {
		t.Helper()
		d := testkit.Receive(t, deliveries)
		contains(t, d.body, "private")
		d.reply(http.StatusOK)
		s.wantCompletedAtFirstAttempt(kind, key)
	}
	reload(next+old, webhookKind("job", hook), taken)
	complete("job", "under the old key")
	reload(next, webhookKind("later", hook), taken)
	complete("later", "under the next key")
	s.wantStatus("/healthz", http.StatusOK)
}

func TestAMissingKeyCanBeGivenWithoutARestart(t *testing.T) {
	t.Parallel()
	data, keys := t.TempDir(), writeFile(t, "keys", keyLine("old", "a"))
	args := []string{"--data", data, "--encryption-keys-file", keys, "--webhook", "job=" + answering(t, http.StatusGone)}
	s := serve(t, nil, args...)
	s.due("job", "k")
	s.awaitState("job", "k", action.StateFailed)
	s.awaitIndex()
	_, groups := s.request(http.MethodGet, "/v1/errors", "")
	s.signal(syscall.SIGTERM).expect(0)

	testkit.Check(t, os.RemoveAll(filepath.Join(data, "index")))
	rewrite(t, keys, keyLine("next", "b"))
	s = serve(t, nil, args...)
	s.awaitIndex()
	s.wantStatus("/healthz", http.StatusServiceUnavailable)
	s.after(taken, func() { rewrite(t, keys, keyLine("next", "b")+keyLine("old", "a")) })
	testkit.Eventually(t, "the server is healthy, and the error is in its group", func() bool {
		health, _ := s.request(http.MethodGet, "/healthz", "")
		_, now := s.request(http.MethodGet, "/v1/errors", "")
		return health == http.StatusOK && now == groups
	})
}

func TestRenewedNATSCredentialsAreUsedToReconnect(t *testing.T) {
	t.Parallel()
	public := func(pair nkeys.KeyPair) string { return testkit.Must(pair.PublicKey())(t) }
	operator := testkit.Must(nkeys.CreateOperator())(t)
	system, account := testkit.Must(nkeys.CreateAccount())(t), testkit.Must(nkeys.CreateAccount())(t)

	// Each way gives the options of a broker that accepts only a new identity, and that identity's files by flag.
	for name, newIdentity := range map[string]func(*testing.T) (*natsserver.Options, map[string]string){
		"certificate": func(t *testing.T) (*natsserver.Options, map[string]string) {
			cert, key, config := selfSigned(t)
			return &natsserver.Options{TLSConfig: config}, map[string]string{"--nats-ca": cert, "--nats-cert": cert, "--nats-key": key}
		},
		"nkey": func(t *testing.T) (*natsserver.Options, map[string]string) {
			user := testkit.Must(nkeys.CreateUser())(t)
			seed := writeFile(t, "seed", string(testkit.Must(user.Seed())(t)))
			return &natsserver.Options{Nkeys: []*natsserver.NkeyUser{{Nkey: public(user)}}}, map[string]string{"--nats-nkey": seed}
		},
		"creds": func(t *testing.T) (*natsserver.Options, map[string]string) {
			user, signer := testkit.Must(nkeys.CreateUser())(t), testkit.Must(nkeys.CreateAccount())(t)
			accounts, claims := &natsserver.MemAccResolver{}, jwt.NewAccountClaims(public(account))
			claims.Limits.DiskStorage, claims.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
			claims.SigningKeys.Add(public(signer))
			for _, claims := range []*jwt.AccountClaims{claims, jwt.NewAccountClaims(public(system))} {
				testkit.Check(t, accounts.Store(claims.Subject, testkit.Must(claims.Encode(operator))(t)))
			}
			userClaims := jwt.NewUserClaims(public(user))
			userClaims.IssuerAccount = public(account)
			token, seed := testkit.Must(userClaims.Encode(signer))(t), testkit.Must(user.Seed())(t)
			creds := writeFile(t, "creds", string(testkit.Must(jwt.FormatUserConfig(token, seed))(t)))
			options := &natsserver.Options{
				TrustedKeys: []string{public(operator)}, AccountResolver: accounts, SystemAccount: public(system),
			}
			return options, map[string]string{"--nats-creds": creds}
		},
	} {
		t.Run(name, func(t *testing.T) {
			options, files := newIdentity(t)
			store := t.TempDir()
			broker := runNATS(t, options, natsserver.RANDOM_PORT, store)
			args := []string{"--nats", broker.ClientURL()}
			for flag, path := range files {
				args = append(args, flag, path)
			}
			s := serve(t, nil, args...)

			nextOptions, nextFiles := newIdentity(t)
			for flag, path := range files {
				copyOver(t, path, nextFiles[flag])
			}
			s.hangUp(taken)
			for _, path := range files {
				rewrite(t, path, "damaged")
			}
			s.hangUp(refused)

			broker.Shutdown()
			broker.WaitForShutdown()
			runNATS(t, nextOptions, options.Port, store)
			s.await("NATS is back")
			s.due("job", "k")
		})
	}
}
