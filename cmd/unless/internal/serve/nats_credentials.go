package serve

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/unless/unless/cmd/unless/internal/reload"
)

// natsCredentials is what the files of the --nats flags hold. Each field is zero without its flag.
// The client could read those files by itself, but one that had gone bad would then keep it from reconnecting.
type natsCredentials struct {
	// user comes with a jwt from --nats-creds, or with a publicKey from --nats-nkey.
	user           nkeys.KeyPair
	jwt, publicKey string
	authorities    *x509.CertPool
	certificate    *tls.Certificate
}

func (f *brokerFlags) loadCredentials(read reload.Read) (_ *natsCredentials, err error) {
	c := &natsCredentials{}
	for _, file := range []struct {
		flag, path string
		parse      func([]byte) error
	}{
		{"--nats-creds", f.credsFile, c.parseCreds},
		{"--nats-nkey", f.nkeyFile, c.parseSeed},
		{"--nats-ca", f.caFile, c.parseAuthorities},
	} {
		if file.path == "" {
			continue
		}
		data, err := read(file.path)
		if err == nil {
			err = file.parse(data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.flag, err)
		}
	}
	if f.certFile != "" {
		if c.certificate, err = readKeyPair(read, f.certFile, f.keyFile); err != nil {
			return nil, fmt.Errorf("--nats-cert and --nats-key: %w", err)
		}
	}
	return c, nil
}

func (c *natsCredentials) parseCreds(data []byte) (err error) {
	c.jwt, err = nkeys.ParseDecoratedJWT(data)
	if err == nil {
		_, err = jwt.DecodeUserClaims(c.jwt)
	}
	if err != nil {
		return errors.New("the file has no valid JWT of a user")
	}
	c.user, err = nkeys.ParseDecoratedUserNKey(data)
	return err
}

func (c *natsCredentials) parseSeed(data []byte) (err error) {
	if c.user, err = nkeys.ParseDecoratedUserNKey(data); err != nil {
		return err
	}
	c.publicKey, err = c.user.PublicKey()
	return err
}

func (c *natsCredentials) parseAuthorities(data []byte) error {
	c.authorities = x509.NewCertPool()
	if !c.authorities.AppendCertsFromPEM(data) {
		return errors.New("the file has no certificate in PEM")
	}
	return nil
}

// natsLogin gives the client the latest credentials whenever it connects. A connection that is up is left alone.
type natsLogin struct {
	latest *reload.Value[natsCredentials]
	// presented is the user that the present try has named, who must also sign.
	presented atomic.Pointer[natsCredentials]
	// conn is set once the first try has succeeded.
	conn atomic.Pointer[nats.Conn]
}

func (l *natsLogin) options() (options []nats.Option) {
	first := l.latest.Get()
	l.presented.Store(first)
	if first.jwt != "" {
		options = append(options, nats.UserJWT(l.presentJWT, l.sign))
	}
	if first.publicKey != "" {
		options = append(options, nats.Nkey(first.publicKey, l.sign), nats.SetCustomDialer(l))
	}
	var certificate nats.TLSCertHandler
	if first.certificate != nil {
		certificate = func() (tls.Certificate, error) { return *l.latest.Get().certificate, nil }
	}
	var authorities nats.RootCAsHandler
	if first.authorities != nil {
		authorities = func() (*x509.CertPool, error) { return l.latest.Get().authorities, nil }
	}
	if certificate != nil || authorities != nil {
		options = append(options, nats.ClientTLSConfig(certificate, authorities))
	}
	return options
}

func (l *natsLogin) presentJWT() (string, error) {
	latest := l.latest.Get()
	l.presented.Store(latest)
	return latest.jwt, nil
}

func (l *natsLogin) sign(nonce []byte) ([]byte, error) { return l.presented.Load().user.Sign(nonce) }

// Dial also presents the latest NKey. The client has no callback for that, but it holds its own lock while it dials.
func (l *natsLogin) Dial(network, address string) (net.Conn, error) {
	if conn := l.conn.Load(); conn != nil {
		latest := l.latest.Get()
		l.presented.Store(latest)
		conn.Opts.Nkey = latest.publicKey
	}
	return net.DialTimeout(network, address, connectTimeout)
}
