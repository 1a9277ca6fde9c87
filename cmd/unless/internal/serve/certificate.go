package serve

import (
	"crypto/tls"
	"fmt"
	"time"

	"github.com/unless/unless/cmd/unless/internal/reload"
)

// loadCertificate returns nil if the server is not to serve HTTPS.
func (f httpFlags) loadCertificate(read reload.Read) (*tls.Certificate, error) {
	if f.certFile == "" {
		return nil, nil
	}
	certificate, err := readKeyPair(read, f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return certificate, nil
}

func readKeyPair(read reload.Read, certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := read(certFile)
	if err != nil {
		return nil, err
	}
	key, err := read(keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	return &pair, err
}

// checkRenewal refuses to replace a certificate that is good by one that has expired. Both may be nil.
func checkRenewal(flag string, present, next *tls.Certificate) error {
	expired := func(c *tls.Certificate) bool { return c != nil && c.Leaf != nil && time.Now().After(c.Leaf.NotAfter) }
	if expired(next) && !expired(present) {
		return fmt.Errorf("%s: the certificate expired at %s", flag, next.Leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	return nil
}
