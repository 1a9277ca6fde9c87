package record

import (
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// maxListed is far more than the longest list in a record. It bounds what a damaged one can make a reader allocate.
const maxListed = 8192

var encoder = sync.OnceValues(func() (cbor.EncMode, error) {
	return cbor.EncOptions{
		// The library's other forms of a time lose its nanoseconds.
		Time: cbor.TimeRFC3339Nano,
	}.EncMode()
})

var decoder = sync.OnceValues(func() (cbor.DecMode, error) {
	return cbor.DecOptions{
		// The next write would drop a field that is not known.
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
		MaxArrayElements:  maxListed,
		IndefLength:       cbor.IndefLengthForbidden,
		// Whatever was written must be readable, and not every text is checked on its way in.
		UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
})

func marshal(d *Document) ([]byte, error) {
	mode, err := encoder()
	if err != nil {
		return nil, err
	}
	return mode.Marshal(d)
}

func unmarshal(plain []byte, d *Document) error {
	mode, err := decoder()
	if err != nil {
		return err
	}
	return mode.Unmarshal(plain, d)
}
