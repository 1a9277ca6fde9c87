//go:build unix

package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func startNATS(t *testing.T, options *natsserver.Options) (url string) {
	return runNATS(t, options, natsserver.RANDOM_PORT, t.TempDir()).ClientURL()
}

func runNATS(t *testing.T, options *natsserver.Options, port int, store string) *natsserver.Server {
	options.Host, options.Port, options.NoSigs = "127.0.0.1", port, true
	options.JetStream, options.StoreDir = true, store
	options.AuthTimeout, options.TLSTimeout = testkit.Patience.Seconds(), testkit.Patience.Seconds()
	server := testkit.Must(natsserver.NewServer(options))(t)
	server.Start()
	t.Cleanup(func() {
		server.Shutdown()
		server.WaitForShutdown()
	})
	if !server.ReadyForConnections(testkit.Patience) {
		t.Fatal("NATS did not start")
	}
	return server
}

// selfSigned makes a certificate for 127.0.0.1 that is its own authority, for servers and clients alike.
func selfSigned(t *testing.T) (certFile, keyFile string, config *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	write := func(kind string, der []byte) string {
		return writeFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	certFile = write("CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t))
	keyFile = write("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(private))(t))
	pair := testkit.Must(tls.LoadX509KeyPair(certFile, keyFile))(t)
	config = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AddCert(pair.Leaf)
	return certFile, keyFile, config
}

func TestNATSWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	cert, key, config := selfSigned(t)
	url := startNATS(t, &natsserver.Options{TLSConfig: config, Username: "unless", Password: "hunter2"})
	secured := []string{"--nats", url, "--nats-ca", cert, "--nats-cert", cert, "--nats-key", key}
	login := []string{"UNLESS_NATS_USER=unless", "UNLESS_NATS_PASSWORD=hunter2"}

	launchServer(t, login, "--nats", url).expect(1, "certificate", "--nats-ca")
	lacks(t, launchServer(t, append(login, "UNLESS_NATS_PASSWORD=hunter3"), secured...).expect(1, "Authorization Violation").output(), "hunter")

	s := serve(t, login, append(secured, "--tls-cert", cert, "--tls-key", key)...)
	s.run("stats").expect(1, "certificate", "SSL_CERT_FILE")
	trusting := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: config.ClientCAs}, DisableKeepAlives: true}}
	response, err := trusting.Get(s.url + "/healthz")
	testkit.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.TLS == nil {
		t.Errorf("got %+v", response)
	}
	lacks(t, s.signal(syscall.SIGTERM).expect(0).output(), "hunter")
}

func TestNATSDomain(t *testing.T) {
	t.Parallel()
	url := startNATS(t, &natsserver.Options{JetStreamDomain: "hub"})
	launchServer(t, nil, "--nats", url, "--nats-domain", "a.b").expect(2, "--nats-domain must be a name")
	s := serve(t, nil, "--nats", url, "--nats-domain", "hub")
	s.run("stats").expect(0)
	s.signal(syscall.SIGTERM).expect(0)
}

func TestNATSCredentials(t *testing.T) {
	t.Parallel()
	operator, system := testkit.Must(nkeys.CreateOperator())(t), testkit.Must(nkeys.CreateAccount())(t)
	account, user := testkit.Must(nkeys.CreateAccount())(t), testkit.Must(nkeys.CreateUser())(t)
	public := func(pair nkeys.KeyPair) string { return testkit.Must(pair.PublicKey())(t) }
	seed := testkit.Must(user.Seed())(t)

	accounts := &natsserver.MemAccResolver{}
	claims := jwt.NewAccountClaims(public(account))
	claims.Limits.DiskStorage, claims.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	for _, claims := range []*jwt.AccountClaims{claims, jwt.NewAccountClaims(public(system))} {
		testkit.Check(t, accounts.Store(claims.Subject, testkit.Must(claims.Encode(operator))(t)))
	}
	creds := testkit.Must(jwt.FormatUserConfig(testkit.Must(jwt.NewUserClaims(public(user)).Encode(account))(t), seed))(t)

	for _, c := range []struct {
		options   *natsserver.Options
		env, args []string
	}{
		{&natsserver.Options{Authorization: "hunter2"}, []string{"UNLESS_NATS_TOKEN=hunter2"}, nil},
		{&natsserver.Options{Nkeys: []*natsserver.NkeyUser{{Nkey: public(user)}}}, nil, []string{"--nats-nkey", writeFile(t, "seed", string(seed))}},
		{
			&natsserver.Options{TrustedKeys: []string{public(operator)}, AccountResolver: accounts, SystemAccount: public(system)},
			nil, []string{"--nats-creds", writeFile(t, "user.creds", string(creds))},
		},
	} {
		url := startNATS(t, c.options)
		launchServer(t, nil, "--nats", url).expect(1, "Authorization Violation", "--nats-creds")
		s := serve(t, c.env, append(c.args, "--nats", url)...)
		s.post("schedule", `{"kind":"a","key":"k","after":"1h"}`, action.Scheduled)
		s.signal(syscall.SIGTERM).expect(0)
	}
}

func TestGoWorkersAndSubscribersBesideTheServer(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "unless.toml", "[kinds.launch]\nsubject = 'shop.launch'\n")
	s := serve(t, nil, "--sync", "interval", "--broker-listen", "127.0.0.1:0", "--config", file, "--namespace", "shop")
	s.await("nats://")
	conn := testkit.Must(nats.Connect(regexp.MustCompile(`nats://\S+`).FindString(s.output()), nats.NoReconnect(), nats.Timeout(testkit.Patience)))(t)
	t.Cleanup(conn.Close)
	launches := testkit.Must(conn.SubscribeSync("shop.launch"))(t)

	worker := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Namespace: "shop"})
	undone := make(chan int, 1)
	testkit.Check(t, testkit.Must(scheduler.Define[int](worker, "charge"))(t).HandleWithUndo(
		func(context.Context, *scheduler.Job[int]) error { return nil },
		func(_ context.Context, job *scheduler.Job[int]) error {
			undone <- job.Payload
			return nil
		}))
	stop := testkit.Run(t, worker.Run)

	s.run("schedule", "launch", "sku-1", "--after", "0s", "--payload", `{"n": 1}`).expect(0)
	message := testkit.Must(launches.NextMsg(testkit.Patience))(t)
	if string(message.Data) != `{"n": 1}` {
		t.Errorf("got %s", message.Data)
	}
	testkit.Check(t, message.Respond(nil))
	s.awaitState("launch", "sku-1", action.StateCompleted)
	s.run("schedule", "charge", "order-42", "--after", "0s", "--payload", "1250").expect(0)
	s.awaitState("charge", "order-42", action.StateCompleted)
	s.run("compensate", "charge", "order-42").expect(0, "compensating: charge order-42")
	if cents := testkit.Receive(t, undone); cents != 1250 {
		t.Errorf("the undo got %d", cents)
	}
	if status, answer := s.request(http.MethodGet, "/healthz", ""); status != http.StatusOK {
		t.Error(answer)
	}
	stop()
}
