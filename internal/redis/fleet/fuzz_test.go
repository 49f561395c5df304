package fleet

import (
	"bytes"
	"cmp"
	"fmt"
	"testing"
)

var fuzzKey = Key{func() []byte { return []byte("fuzz") }}

// sealPlain seals any bytes, as a faulty watcher that has the key could.
func sealPlain(l label, plain []byte) string {
	prefix := make([]byte, prefixSize)
	prefix[0] = format
	return string(fuzzKey.cipher(prefix).Seal(prefix, make([]byte, nonceSize), plain, l.bytes()))
}

func FuzzUnseal(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x0e{\"method\":\"m\"}body"))
	f.Add([]byte("\x00\x00\x00\x1b{\"status\":\"lost\",\"heard\":1}"))
	f.Add([]byte("\x00\x00\x00\x0d{\"number\":-1}"))
	f.Add([]byte("\xff\xff\xff\xff{}"))
	f.Add([]byte("\x01 is the format, and no seal follows it"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		checkUnseal[registration](t, data)
		checkUnseal[stateHeader](t, data)
		checkUnseal[postingHeader](t, data)
		checkUnseal[message](t, data)
	})
}

func checkUnseal[H interface {
	header
	comparable
}](t *testing.T, data []byte) {
	l := label{"fuzz", "a", "b"}
	if _, _, ok := unseal[H](fuzzKey, l, string(data)); ok {
		t.Fatal("it opens without a seal")
	}
	h, body, ok := unseal[H](fuzzKey, l, sealPlain(l, data))
	if !ok {
		return
	}
	// A watcher seals the registrations of others again.
	again, bodyAgain, ok := unseal[H](fuzzKey, l, string(seal(fuzzKey, l, h, body)))
	if !ok || again != h || !bytes.Equal(bodyAgain, body) || !bytes.HasSuffix(data, body) {
		t.Fatalf("%+v with %q comes back as %+v with %q (%v)", h, body, again, bodyAgain, ok)
	}
}

func FuzzCompareEntries(f *testing.F) {
	f.Add(uint64(9), uint64(10), uint64(10), uint64(9))
	f.Add(uint64(7), uint64(9), uint64(7), uint64(10))
	f.Add(uint64(1<<64-1), uint64(0), uint64(0), uint64(1<<64-1))
	f.Fuzz(func(t *testing.T, aTime, aNumber, bTime, bNumber uint64) {
		a, b := fmt.Sprint(aTime, "-", aNumber), fmt.Sprint(bTime, "-", bNumber)
		if got, want := compareEntries(a, b), cmp.Or(cmp.Compare(aTime, bTime), cmp.Compare(aNumber, bNumber)); got != want {
			t.Fatalf("%s against %s is %d, want %d", a, b, got, want)
		}
	})
}
