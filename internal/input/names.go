package input

import (
	"strings"
	"unicode/utf8"

	"github.com/unless/unless/action"
)

const (
	maxNameBytes  = 64
	maxKeyBytes   = 512
	maxIDBytes    = 128
	maxLabelBytes = 128
	maxTags       = 8
	// maxEncodedLabelBytes bounds the tenant and the tags together, as JSON.
	maxEncodedLabelBytes = 1400
)

// ValidateName checks the name of a kind, a namespace or the like: 1 to 64
// letters, digits, '_' or '-'.
func ValidateName(field, name string) error {
	if name == "" || len(name) > maxNameBytes {
		return Refuse(field, "must be 1 to %d characters long, not %d", maxNameBytes, len(name))
	}
	for _, c := range name {
		letter := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
		digit := c >= '0' && c <= '9'
		if !letter && !digit && c != '_' && c != '-' {
			return Refuse(field, "may hold only A-Z, a-z, 0-9, '_' and '-', not %q", c)
		}
	}
	return nil
}

func validateText(field, text string, limit int) error {
	if text == "" || len(text) > limit {
		return Refuse(field, "must be 1 to %d bytes long, not %d", limit, len(text))
	}
	if !utf8.ValidString(text) {
		return Refuse(field, "is not valid UTF-8")
	}
	return nil
}

// ValidateKey checks a key on its own.
func ValidateKey(key string) error { return validateText("key", key, maxKeyBytes) }

// ValidateID checks an action's id: 1 to 128 bytes of text.
func ValidateID(id string) error { return validateText("id", id, maxIDBytes) }

// ValidateItem checks the id of a digest's item: 1 to 128 bytes of text.
func ValidateItem(id string) error { return validateText("item", id, maxIDBytes) }

// ValidateOptionalID checks an id that may be left out.
func ValidateOptionalID(id string) error {
	if id == "" {
		return nil
	}
	return ValidateID(id)
}

// ValidateClaim checks the name under which an attempt is claimed.
func ValidateClaim(claim string) error { return validateText("claim", claim, maxIDBytes) }

// ValidateLabel checks a tenant or a tag: 1 to 128 bytes of text.
func ValidateLabel(field, label string) error { return validateText(field, label, maxLabelBytes) }

// ValidateLabels checks the tenant and the tags of an action, any of which may be left out.
func ValidateLabels(tenant string, tags action.Tags) error {
	list := tags.List()
	if len(list) > maxTags {
		return Refuse("tags", "are %d; the limit is %d", len(list), maxTags)
	}
	for _, tag := range list {
		if err := ValidateLabel("tags", tag); err != nil {
			return err
		}
	}
	if tenant != "" {
		if err := ValidateLabel("tenant", tenant); err != nil {
			return err
		}
	}
	// Every action of a key stores its labels, and the fullest timeline must fit in a message.
	if size := encodedSize(tenant + strings.Join(list, "")); size > maxEncodedLabelBytes {
		return Refuse("tags",
			"and the tenant take %d bytes as JSON, in which a quote takes 2 and a control character 6; the limit is %d",
			size, maxEncodedLabelBytes)
	}
	return nil
}
