package encryption_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
)

// keysOf returns a codec whose secrets follow from their one-letter ids.
func keysOf(t *testing.T, ids ...string) *encryption.AESGCM {
	var keys []encryption.Key
	for _, id := range ids {
		keys = append(keys, encryption.Key{ID: id, Secret: bytes.Repeat([]byte(id), 32)})
	}
	return testkit.Must(encryption.NewAESGCM(keys...))(t)
}

func TestCiphertextOpensOnlyAsItsOwnKindKeyAndPart(t *testing.T) {
	codec, plain := keysOf(t, "a"), encryption.Input{Kind: "ab", Key: "c", Data: []byte("secret")}
	sealed := testkit.Must(codec.Encode(t.Context(), plain))(t)
	if again := testkit.Must(codec.Encode(t.Context(), plain))(t); bytes.Equal(again, sealed) {
		t.Error("the same payload gave the same bytes twice")
	}
	opened := testkit.Must(keysOf(t, "b", "a").Decode(t.Context(), encryption.Input{Kind: "ab", Key: "c", Data: sealed}))(t)
	equal(t, string(opened), "secret")

	wrong := []encryption.Input{
		{Kind: "x", Key: "c", Data: sealed}, {Kind: "ab", Key: "x", Data: sealed},
		{Kind: "a", Key: "bc", Data: sealed}, {Kind: "ab", Key: "c", Progress: true, Data: sealed},
	}
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		wrong = append(wrong, encryption.Input{Kind: "ab", Key: "c", Data: flipped}, encryption.Input{Kind: "ab", Key: "c", Data: sealed[:i]})
	}
	for _, in := range wrong {
		if _, err := codec.Decode(t.Context(), in); err == nil {
			t.Errorf("%+v was decoded", in)
		}
	}
}

// Stored data must keep opening, so the layout and the additional data cannot change.
func TestCiphertextOfAnEarlierReleaseOpens(t *testing.T) {
	sealed := testkit.Must(base64.StdEncoding.DecodeString("YTp0d2VsdmUgYnl0ZXNGb8J6Ni2/HunXNE5CkNR6ilkTgx771ig="))(t)
	opened := testkit.Must(keysOf(t, "a").Decode(t.Context(), encryption.Input{Kind: "remind", Key: "k", Data: sealed}))(t)
	equal(t, string(opened), `"secret"`)
}

func TestKeysAreParsedAndNeverQuoted(t *testing.T) {
	secret := base64.StdEncoding.EncodeToString([]byte("0123456789abcdef"))
	keys := testkit.Must(encryption.ParseKeys("# new, then old\r\nc:" + secret + "\r\n\n b:" + secret + " , a:" + secret))(t)
	equal(t, fmt.Sprint(keys), "[c:<secret> b:<secret> a:<secret>]")
	equal(t, string(keys[2].Secret), "0123456789abcdef")
	for text, want := range map[string]string{
		" \n":                           "no encryption key",
		secret:                          "key 1 must be an id, a colon",
		"a:" + secret + ",b:!" + secret: "key 2 must be an id, a colon",
		secret + ":" + secret:           "the id of encryption key 1",
		"a:c2hvcnQ=":                    "16, 24 or 32 bytes, not 5",
		"a:" + secret + "\na:" + secret: "keys 1 and 2 have the same id",
	} {
		if _, err := encryption.ParseKeys(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q gave %v, want %q and no secret", text, err, want)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
