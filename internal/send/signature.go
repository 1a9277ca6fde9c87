package send

import (
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unless/unless/internal/input"
)

const maxSecrets = 8

// signers has one signer for each secret.
type signers []*standardwebhooks.Webhook

// newSigners does not split at a line break, as base64 tools wrap one long secret over several lines.
func newSigners(list string) (all signers, err error) {
	if list == "" {
		return nil, nil
	}
	secrets := strings.FieldsFunc(list, func(c rune) bool { return c == ' ' || c == ',' })
	if len(secrets) == 0 || len(secrets) > maxSecrets {
		return nil, input.Refuse("secret", "must have 1 to %d secrets, with spaces or commas between them", maxSecrets)
	}
	for _, secret := range secrets {
		signer, err := standardwebhooks.NewWebhook(secret)
		if err != nil || strings.TrimSpace(strings.TrimPrefix(secret, "whsec_")) == "" {
			return nil, input.Refuse("secret", `must be base64, with or without the prefix "whsec_"; "openssl rand -base64 32" makes one, and commas separate several`)
		}
		all = append(all, signer)
	}
	return all, nil
}

// sign returns the value of the signature header.
func (s signers) sign(id string, at time.Time, payload []byte) (_ string, err error) {
	signatures := make([]string, len(s))
	for i, signer := range s {
		if signatures[i], err = signer.Sign(id, at, payload); err != nil {
			return "", err
		}
	}
	return strings.Join(signatures, " "), nil
}
